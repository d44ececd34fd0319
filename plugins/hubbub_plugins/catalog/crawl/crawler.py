"""A worker's loop for each site."""

import traceback
from functools import partial

import httpx
import msgspec
import trio

from hubbub import DatabaseError, Refusal, StoreError, log_fault
from hubbub.kit import counted, one_line, repeat, while_held

from ..context import Catalog
from ..sql import crawls, losses
from ..store.frontier import Drained, Frontier, Turn
from .fetching import open_client
from .reports import find_alerts, make_report
from .sites import Site
from .visits import PATIENT_TRIES, Result, TryLater, Visitor

PAGES_AT_ONCE = 16
POLL_SECONDS = 1
PAGES_BETWEEN_CHECKS = 10
ALERTS = "catalog.alert"


async def open_frontier(catalog: Catalog, name: str) -> Frontier:
    """Refuses a site that is not known."""
    revision, definition = await catalog.database.read(crawls.read_site, name)
    return Frontier(
        catalog.node.store, Site.model_validate_json(definition), revision, catalog.settings.lease
    )


async def crawl_sites(catalog: Catalog) -> None:
    """Keeps a crawler going for each site's latest definition."""
    running: dict[tuple[str, int], trio.CancelScope] = {}
    slots = trio.Semaphore(PAGES_AT_ONCE)

    async def crawl(site: tuple[str, int], scope: trio.CancelScope) -> None:
        with scope:
            try:
                frontier = await open_frontier(catalog, site[0])
            except (Refusal, DatabaseError):
                running.pop(site, None)
            else:
                await repeat(catalog.node.log, "a crawl", Crawler(catalog, client, frontier, slots).step)

    async def follow_definitions() -> float:
        sites = (await catalog.database.read(crawls.revisions)).items()
        for site in running.keys() - sites:
            running.pop(site).cancel()
        for site in sites - running.keys():
            running[site] = trio.CancelScope()
            nursery.start_soon(crawl, site, running[site])
        return POLL_SECONDS

    async with open_client(catalog.settings.contact) as client, trio.open_nursery() as nursery:
        await repeat(catalog.node.log, "the crawler", follow_definitions)


def _is_an_extensions(error: Exception) -> bool:
    """Extensions, and nothing else here, are called through pluggy."""
    frames = traceback.walk_tb(error.__traceback__)
    return any(frame.f_globals.get("__package__") == "pluggy" for frame, _ in frames)


class Crawler:
    def __init__(
        self, catalog: Catalog, client: httpx.AsyncClient, frontier: Frontier, slots: trio.Semaphore
    ) -> None:
        self._catalog = catalog
        self._frontier = frontier
        self._name = frontier.site.name
        self._visitor = Visitor(catalog, client, frontier)
        self._slots = slots

    async def step(self) -> float:
        """Returns the seconds to wait."""
        async with self._slots:
            claimed = await self._frontier.claim()
            if isinstance(claimed, Turn):
                await self._take(claimed)
            elif isinstance(claimed, Drained):
                await self._close(claimed.crawl)
            else:
                return claimed
        return 0

    async def _take(self, turn: Turn) -> None:
        frontier = self._frontier
        try:
            if turn.tries > PATIENT_TRIES:
                raise ValueError(f"no worker got through it in {PATIENT_TRIES} tries")
            result = await while_held(
                partial(frontier.renew, turn),
                self._catalog.settings.lease,
                partial(self._visitor.visit, turn),
            )
        except TryLater as error:
            if turn.tries < error.tries:
                await frontier.put_back(turn, min(2 ** (turn.tries - 1), 60))
                return
            result = Result("failed", str(error))
        except (StoreError, DatabaseError):
            raise  # the lease runs out, and the URL is tried again
        except Exception as error:
            if not isinstance(error, ValueError) and not _is_an_extensions(error):
                log_fault("a page could not be read", error, plugin="catalog", site=self._name)
            await frontier.release(turn, backoff_factor=1)
            result = Result("failed", str(error) if type(error) is ValueError else repr(error))
        if result is None:
            return
        if result.outcome == "again":
            await frontier.put_back(turn)
            return
        problem = one_line(result.problem[:500])
        videos = await frontier.finish(turn, result.outcome, problem, result.fields)
        if result.outcome == "failed" or (videos and videos % PAGES_BETWEEN_CHECKS == 0):
            await self._check(turn.crawl, at_end=False)

    async def _check(self, crawl: int, *, at_end: bool) -> None:
        earlier = await self._catalog.database.read(crawls.reports_before, self._name, crawl)
        for subject, message in find_alerts(await self._frontier.look(), earlier, at_end=at_end):
            await self._alert(crawl, subject, message)

    async def _alert(self, crawl: int, subject: str, message: str) -> None:
        node = self._catalog.node
        if await self._frontier.alert(crawl, subject, message):
            node.log.warning("a crawl needs attention", site=self._name, alert=message)
            await node.audit(ALERTS, site=self._name, message=message)
            await node.announce(ALERTS, msgspec.json.encode({"site": self._name, "message": message}))

    async def _settle_losses(self, crawl: int) -> None:
        database = self._catalog.database
        held, rows = await database.write(losses.weigh, self._name, crawl)
        if held:
            message = f"the crawl would have removed or emptied {held:,} of {counted(rows, 'row')}"
            await self._alert(crawl, "losses", f"{message}, so that was held back")
        while await database.write(losses.carry_out, self._catalog.rows, self._name, crawl):
            pass

    async def _close(self, crawl: int) -> None:
        await self._settle_losses(crawl)
        await self._check(crawl, at_end=True)
        snapshot = await self._frontier.look()
        if snapshot.state.get("crawl") != crawl:
            return
        report = make_report(self._name, snapshot) | {
            "state": "finished",
            "finished": snapshot.now,
            "errors": [],
        }
        await self._catalog.database.write(crawls.save_report, self._name, report)
        if await self._frontier.close(crawl):
            self._catalog.node.log.info(
                "a crawl has finished", site=self._name, pages=report["done"], records=report["records"]
            )
