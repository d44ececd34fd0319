"""One turn: ask robots.txt, fetch a URL, store what it gave and queue its links."""

from collections.abc import Awaitable
from typing import NamedTuple

import httpx
import trio

from ..context import Catalog
from ..sql import crawls
from ..sql.crawls import Visit
from ..store.frontier import Frontier, Job, Turn
from .answers import Fetched
from .fetching import MAX_PAGE, MAX_SITEMAP, Answer, Unanswered, fetch
from .links import judge_link
from .robots import Robots, fetch_robots, robots_url, rules_in

TRIES = 4
PATIENT_TRIES = 10
"""For a site that says to come back later, and for a URL whose workers keep dying."""
PUSHBACK = (403, 429, 502, 503, 504)
ROBOTS_MEMORY = 3_600_000
RECHECKED_AT_ONCE = 5000


class Result(NamedTuple):
    outcome: str
    problem: str = ""
    fields: list[str] | None = None


class TryLater(Exception):
    def __init__(self, problem: str, tries: int) -> None:
        super().__init__(problem)
        self.tries = tries


class Visitor:
    def __init__(self, catalog: Catalog, client: httpx.AsyncClient, frontier: Frontier) -> None:
        self._catalog = catalog
        self._client = client
        self._frontier = frontier
        self._site = frontier.site
        self._robots: dict[str, tuple[tuple[int, int], Robots]] = {}

    async def visit(self, turn: Turn) -> Result:
        """The outcome is `again` if robots.txt took the turn. Raises TryLater, or ValueError for good."""
        job = turn.job
        if job.kind == "recheck":
            await self._frontier.release(turn)
            return await self._queue_known_videos(turn)
        if (robots := await self._known_robots(turn)) is None:
            return await self._read_robots(turn)
        if not robots.allows(job.url):
            await self._frontier.release(turn)
            return Result("disallowed")
        last = await self._catalog.database.read(crawls.read_visit, self._site.name, job.url)
        if last and last.crawl == turn.crawl:
            await self._frontier.release(turn)
            return await self._go_on(turn, "read", last)
        return await self._fetch(turn, last)

    async def _known_robots(self, turn: Turn) -> Robots | None:
        url, period = robots_url(turn.job.url), (turn.crawl, turn.at // ROBOTS_MEMORY)
        if url not in self._robots or self._robots[url][0] != period:
            if (text := await self._frontier.robots(url)) is None:
                return None
            self._robots[url] = period, Robots(text)
        return self._robots[url][1]

    async def _read_robots(self, turn: Turn) -> Result:
        url, site = robots_url(turn.job.url), self._site

        async def read() -> Answer:
            answer = await fetch_robots(self._client, site, url)
            # Before the turn ends, so that the next one knows the rules and keeps their delay.
            if robots := rules_in(answer):
                listed = robots.sitemaps if site.read_sitemaps else []
                links = (judge_link(site, link, url, "sitemap") for link in listed)
                jobs = [Job("sitemap", url=link.url) for link in links if not link.refusal]
                await self._frontier.add(turn, jobs)
                await self._frontier.keep_robots(turn, url, robots.text, robots.delay)
            elif answer.status < 400:
                raise ValueError(f"it answered {answer.status}")
            return answer

        try:
            await self._request(turn, read())
        except (TryLater, ValueError) as error:
            error.args = (f"robots.txt: {error}",)
            raise
        return Result("again")

    async def _request(self, turn: Turn, asking: Awaitable[Answer]) -> Answer:
        """Ends the turn, slowing the whole site if it pushed back."""
        # One broken page's retries should not slow the site more each time.
        harder = 2 if turn.tries == 1 else 1
        try:
            answer = await asking
        except Unanswered as error:
            await self._frontier.release(turn, harder)
            raise TryLater(str(error), TRIES) from None
        except ValueError:
            await self._frontier.release(turn, 1)
            raise
        says_later = answer.status == 429 or answer.retry_after > 0
        factor = 0.5 if answer.status not in PUSHBACK else 2 if says_later else harder
        await self._frontier.release(turn, factor, answer.retry_after)
        if answer.status == 429 or answer.status >= 500:
            raise TryLater(f"it answered {answer.status}", PATIENT_TRIES if says_later else TRIES)
        return answer

    async def _fetch(self, turn: Turn, last: Visit | None) -> Result:
        fetched = Fetched(self._site, self._frontier.revision, turn, last)
        is_sitemap = turn.job.kind == "sitemap"
        limit = MAX_SITEMAP if is_sitemap else MAX_PAGE
        asking = fetch(self._client, turn.job.url, fetched.conditions, limit=limit, any_type=is_sitemap)
        answer = await self._request(turn, asking)
        outcome = await trio.to_thread.run_sync(fetched.take, answer, self._catalog.hooks)
        await self._catalog.database.write(fetched.save, self._catalog.rows)
        return await self._go_on(turn, outcome, fetched.visit)

    async def _go_on(self, turn: Turn, outcome: str, visit: Visit) -> Result:
        jobs = (turn.job.follow(url, step, self._site) for url, step in visit.links)
        await self._frontier.add(turn, list(filter(None, jobs)))
        return Result(outcome, visit.problem, visit.fields)

    async def _queue_known_videos(self, turn: Turn) -> Result:
        site, database, after = self._site, self._catalog.database, ""
        while urls := await database.read(crawls.known_videos, site.name, after, RECHECKED_AT_ONCE):
            jobs = [Job("page", site.depth, url=url) for url in urls if not site.refuses(url)]
            await self._frontier.add(turn, jobs)
            after = urls[-1]
        return Result("read")
