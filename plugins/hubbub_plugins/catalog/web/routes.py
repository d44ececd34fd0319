"""`/v1/catalog`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Required, get_args

import msgspec
import quart
import sqlalchemy as sa
import trio

from hubbub import (
    PAGED,
    Caller,
    Next,
    Refusal,
    Route,
    documented,
    read_body,
    read_limit,
)
from hubbub.kit import one_line

from ..context import Catalog
from ..crawl.crawler import open_frontier
from ..crawl.reports import make_report
from ..crawl.sites import check_site
from ..records import MAX_TEXT, Key, to_key, to_write
from ..sql import crawls, losses, marks, rows, works
from . import shapes

MAX_AT_ONCE = 1000
MAX_WORKS = 100
MAX_DEFINITION = 1_000_000
MAX_ID = 2**63 - 1
CONSOLE_PAGE = Path(__file__).parent.with_name("static")

Json = dict[str, Any]
_ROW = {"site": Required[str], "url": Required[str]}
_NO_SITE, _NO_ROW, _NO_WORK, _NO_ACTION = (
    {404: f"`not_found`: there is no such {thing}."} for thing in ("site", "row", "work", "action")
)


@dataclass
class Merge:
    work: int


def all_routes(catalog: Catalog) -> list[Route]:
    sites, records, actions = _Sites(catalog), _Records(catalog), _Actions(catalog)
    return [
        Route("GET", "/v1/catalog", sites.overview, console_page=CONSOLE_PAGE),
        Route("PUT", "/v1/catalog/sites/<site>", sites.define, "staff"),
        Route("GET", "/v1/catalog/sites/<site>", sites.report),
        Route("DELETE", "/v1/catalog/sites/<site>", sites.forget),
        Route("POST", "/v1/catalog/sites/<site>/crawl", sites.start),
        Route("DELETE", "/v1/catalog/sites/<site>/crawl", sites.stop),
        Route("POST", "/v1/catalog/sites/<site>/accept", sites.accept),
        Route("POST", "/v1/catalog/rows", records.write),
        Route("GET", "/v1/catalog/rows", records.scan),
        Route("GET", "/v1/catalog/row", records.row),
        Route("POST", "/v1/catalog/split", records.split),
        Route("GET", "/v1/catalog/explain", records.explain),
        Route("GET", "/v1/catalog/works", records.find),
        Route("GET", "/v1/catalog/works/<int:work>", records.work),
        Route("POST", "/v1/catalog/works/<int:work>/merge", records.merge),
        Route("POST", "/v1/catalog/actions/<action>/retry", actions.retry),
        Route("POST", "/v1/catalog/actions/<action>/rerun", actions.rerun),
        Route("DELETE", "/v1/catalog/actions/<action>/marks", actions.discard),
    ]


class _Routes:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._database = catalog.database
        self._audit = catalog.node.audit


class _Sites(_Routes):
    @documented(
        "getCatalog", answer={"sites": list[shapes.CatalogSite], "actions": list[shapes.CatalogAction]}
    )
    async def overview(self) -> Json:
        """List the sites and the actions."""
        counts = await self._database.read(rows.count_by_site)
        reports: Json = {
            name: await self.report(name) | {"errors": [], "held_rows": []}
            for name in await self._database.read(crawls.revisions)
        }
        return {
            "sites": [
                {"name": name, "rows": counts.get(name, 0), "crawl": reports.get(name)}
                for name in sorted(counts | reports)
            ],
            "actions": await self._database.read(marks.backlog, self._catalog.actions),
        }

    @documented("putCatalogSite", callers="key", body=Json, answer=shapes.CatalogReport)
    async def define(self, site: str, caller: Caller) -> Json:
        """Add or change a site, and start crawling it.

        Only the API key may. The body has the keys of a site's TOML file.
        """
        if caller.identity:
            raise Refusal("forbidden", "only the API key may say which hosts are crawled")
        try:
            checked = await trio.to_thread.run_sync(check_site, await read_body(Json) | {"name": site})
        except ValueError as error:
            raise Refusal("bad_request", str(error)) from None
        if len(definition := checked.model_dump_json(exclude_defaults=True)) > MAX_DEFINITION:
            raise Refusal("too_large", f"a site's definition has at most {MAX_DEFINITION:,} characters")
        await self._database.write(crawls.save_site, site, definition)
        await self._audit("catalog.define", site=site, start=checked.start[0])
        return await self.start(site)

    @documented("getCatalogReport", answer=shapes.CatalogReport, errors=_NO_SITE)
    async def report(self, site: str) -> Json:
        """Report on a site's latest crawl."""
        snapshot = await (await open_frontier(self._catalog, _named(site))).look()
        return make_report(site, snapshot) | await self._database.read(losses.describe_held, site)

    @documented("startCatalogCrawl", answer=shapes.CatalogReport, errors=_NO_SITE)
    async def start(self, site: str) -> Json:
        """Start a crawl, unless one is under way."""
        await (await open_frontier(self._catalog, _named(site))).start()
        await self._audit("catalog.crawl", site=site)
        return await self.report(site)

    @documented("stopCatalogCrawl", answer=shapes.CatalogReport, errors=_NO_SITE)
    async def stop(self, site: str) -> Json:
        """End the present crawl."""
        if await (await open_frontier(self._catalog, _named(site))).close():
            await self._audit("catalog.stop", site=site)
        return await self.report(site)

    @documented("acceptCatalogLosses", answer={"rows": int, "held": int}, errors=_NO_SITE)
    async def accept(self, site: str) -> Json:
        """Remove or change up to 500 of the rows that a crawl held back. Repeat it until none is `held`."""
        await self._database.read(crawls.read_site, _named(site))
        if count := await self._database.write(losses.carry_out, self._catalog.rows, site, None):
            await self._audit("catalog.accept", site=site, rows=count)
        return {"rows": count, "held": (await self.report(site))["held"]}

    @documented("forgetCatalogSite", answer=shapes.CatalogReport, errors=_NO_SITE)
    async def forget(self, site: str) -> Json:
        """Stop crawling a site for good, and keep its rows."""
        report = await self.stop(site)
        await self._database.write(crawls.forget_site, site)
        await self._audit("catalog.forget", site=site)
        return report


class _Records(_Routes):
    @documented("writeCatalogRows", body=list[shapes.CatalogWrite], answer=shapes.CatalogEffects)
    async def write(self) -> Json:
        """Write up to 1,000 rows, except where one is newer."""
        items = await read_body(list[Any])
        if len(items) > MAX_AT_ONCE:
            raise Refusal("too_large", f"send at most {MAX_AT_ONCE:,} rows at once")
        return await self._database.write(self._write, items, marks.now())

    def _write(self, connection: sa.Connection, items: list[Any], now: int) -> Json:
        writes, errors = [], []
        for index, item in enumerate(items):
            try:
                if not isinstance(item, dict):
                    raise ValueError("it is not a JSON object")
                writes.append(to_write(item, now))
            except ValueError as error:
                errors.append({"index": index, "problem": str(error)})
        effects = self._catalog.rows.write_all(connection, writes)
        return {effect: effects[effect] for effect in get_args(rows.Effect)} | {"errors": errors}

    @documented(
        "scanCatalogRows",
        query={"site": Required[str], **PAGED},
        answer={"rows": list[shapes.CatalogRow], "next": Next},
    )
    async def scan(self) -> Json:
        """List a site's rows by URL."""
        site, after = (quart.request.args.get(name, "") for name in ("site", "after"))
        if not site or "\0" in site + after:
            raise Refusal("bad_request", "give the `site` to scan, and as `after` only an earlier `next`")
        limit = read_limit()
        page = await self._database.read(rows.scan, site, after, limit)
        return {"rows": list(map(_show_row, page)), "next": page[-1].url if len(page) == limit else None}

    @documented("getCatalogRow", query=_ROW, answer=shapes.CatalogRow, errors=_NO_ROW)
    async def row(self) -> Json:
        """Get one row."""
        return _show_row(await self._database.read(works.require_row, _key(quart.request.args)))

    @documented(
        "explainCatalogMatch",
        query=_ROW | {"other_site": Required[str], "other_url": Required[str]},
        answer=shapes.CatalogExplanation,
        errors=_NO_ROW,
    )
    async def explain(self) -> Json:
        """Explain why two rows are, or are not, one work."""
        query = quart.request.args
        other = _key({"site": query.get("other_site"), "url": query.get("other_url")})
        return await self._database.read(self._catalog.works.explain, _key(query), other)

    @documented(
        "findCatalogWorks",
        query={"title": str, **PAGED},
        answer={"works": list[shapes.CatalogWork], "next": Next},
    )
    async def find(self) -> Json:
        """List works by title, or find those whose words begin as those of `title` do.

        If none does, it gives up to ten that are called something like it.
        """
        query = quart.request.args
        title, after = one_line(query.get("title", "")[:MAX_TEXT]).strip(), query.get("after", "")
        found, following = await self._database.read(works.find_works, title, after, read_limit(MAX_WORKS))
        return {"works": [_show_work(*work) for work in found.items()], "next": following}

    @documented("getCatalogWork", answer=shapes.CatalogWork, errors=_NO_WORK)
    async def work(self, work: int) -> Json:
        """Get a work, or the one that it was merged into."""
        return _show_work(*await self._database.read(works.read_work, _id(work)))

    @documented("mergeCatalogWorks", body=Merge, answer=shapes.CatalogWork, errors=_NO_WORK)
    async def merge(self, work: int) -> Json:
        """Make two works one for good."""
        other = (await read_body(Merge)).work
        merged = await self._database.write(self._catalog.works.merge, _id(work), _id(other))
        await self._audit("catalog.merge", works=[work, other])
        return await self.work(merged)

    @documented("splitCatalogRow", body={"site": str, "url": str}, answer=shapes.CatalogWork, errors=_NO_ROW)
    async def split(self) -> Json:
        """Take a row out of its work for good."""
        site, url = _key(await read_body(Json))
        work = await self._database.write(self._catalog.works.split, (site, url))
        await self._audit("catalog.split", site=site, url=url)
        return await self.work(work)


class _Actions(_Routes):
    @documented("retryCatalogAction", answer={"marks": int}, errors=_NO_ACTION)
    async def retry(self, action: str) -> Json:
        """Retry an action's failures now."""
        return {"marks": await self._database.write(marks.retry_now, self._known(action))}

    @documented("rerunCatalogAction", query=PAGED, answer={"rows": int, "next": Next}, errors=_NO_ACTION)
    async def rerun(self, action: str) -> Json:
        """Give an action a page of rows as if they were new."""
        after, limit = _id(quart.request.args.get("after", 0, type=int)), read_limit()
        page = await self._database.write(self._catalog.rows.mark_again, self._known(action), after, limit)
        return {"rows": len(page), "next": str(page[-1]) if len(page) == limit else None}

    @documented("discardCatalogMarks", answer={"marks": int})
    async def discard(self, action: str) -> Json:
        """Discard the changes that wait for an action."""
        count = await self._database.write(marks.discard, _named(action))
        await self._audit("catalog.discard", name=action, marks=count)
        return {"marks": count}

    def _known(self, action: str) -> str:
        if action not in self._catalog.actions:
            raise Refusal("not_found", f"the actions are {', '.join(self._catalog.actions)}")
        return action


def _key(fields: Any) -> Key:
    try:
        return to_key(fields, "url")
    except ValueError as error:
        raise Refusal("bad_request", f"a row is named by its site and url, and {error}") from None


def _named(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", name):
        raise Refusal("not_found", "nothing has such a name")
    return name


def _id(number: int) -> int:
    if not 0 <= number <= MAX_ID:
        raise Refusal("not_found", "no id is that large")
    return number


def _show_row(row: rows.Row) -> Json:
    shown: Json = msgspec.to_builtins(row)
    del shown["id"]
    return shown


def _show_work(work: int, members: list[rows.Row]) -> Json:
    """Its record takes each field from the earliest row that has it."""
    shown = list(map(_show_row, members))
    record = {name: value for row in reversed(shown) for name, value in row["record"].items()}
    return {"id": work, "record": record, "rows": shown}
