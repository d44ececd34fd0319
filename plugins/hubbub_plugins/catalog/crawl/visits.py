"""One turn: ask robots.txt, fetch a URL, store what it gave and queue its links."""

from collections.abc import Awaitable
from functools import partial
from typing import NamedTuple

import httpx
import msgspec
import sqlalchemy as sa
import trio

from ..context import Catalog
from ..records import Write
from ..store import crawls
from ..store.crawls import Visit
from ..store.rows import confirm
from .fetching import MAX_PAGE, MAX_SITEMAP, REDIRECTS, Answer, Unanswered, fetch
from .frontier import Frontier, Job, Turn
from .links import Link, judge_link, read_sitemap
from .reading import read_page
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
    def __init__(self, problem: str, tries: int = TRIES) -> None:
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
                links = (
                    judge_link(site, link, url, "sitemap") for link in robots.sitemaps if site.read_sitemaps
                )
                await self._frontier.add(
                    turn, [Job("sitemap", url=link.url) for link in links if not link.refusal]
                )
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
            raise TryLater(str(error)) from None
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
        url, is_sitemap = turn.job.url, turn.job.kind == "sitemap"
        visit = Visit(revision=self._frontier.revision, crawl=turn.crawl)
        # Under new rules, an unchanged page may give something else.
        same = last if last and last.revision == visit.revision else visit
        conditions = {"If-None-Match": same.etag, "If-Modified-Since": same.modified}
        headers = {name: value for name, value in conditions.items() if value and value.isascii()}
        limit = MAX_SITEMAP if is_sitemap else MAX_PAGE
        answer = await self._request(
            turn, fetch(self._client, url, headers, limit=limit, any_type=is_sitemap)
        )
        was_video = bool(last and last.fields is not None)
        write = Write((self._site.name, url), turn.at, removed=was_video)
        if answer.status == 304 and headers:
            outcome, visit, write = (
                "not_modified",
                msgspec.structs.replace(same, crawl=turn.crawl),
                write._replace(removed=False),
            )
        elif answer.status in (404, 410):
            outcome, visit.problem = "gone", f"it answered {answer.status}"
        elif answer.status in REDIRECTS:
            outcome, target = (
                "redirected",
                judge_link(self._site, answer.headers.get("location", ""), url, "redirect"),
            )
            refusal = target.refusal or (
                None
                if target.url != url and turn.job.follow(target.url, "redirect", self._site)
                else "it is one redirect too many"
            )
            visit.links, visit.problem = (
                ([], f"it leads to {target.url}, but {refusal}") if refusal else (_followed([target]), "")
            )
            if answer.status not in (301, 308) and last and was_video:
                visit.fields, write = [], write._replace(removed=False)
        elif answer.body is not None:
            outcome, write = "read", await trio.to_thread.run_sync(self._read, turn.job, answer, visit, write)
        elif 200 <= answer.status < 300:
            return Result("skipped")
        else:
            raise ValueError(f"it answered {answer.status}")
        await self._catalog.database.write(
            partial(self._save, is_current=outcome == "not_modified"), visit, write
        )
        return await self._go_on(turn, outcome, visit)

    def _read(self, job: Job, answer: Answer, visit: Visit, write: Write) -> Write:
        """Fills in `visit`."""
        body, headers = answer.body or b"", answer.headers
        visit.etag, visit.modified = headers.get("etag", ""), headers.get("last-modified", "")
        if job.kind == "sitemap":
            links, visit.problem = read_sitemap(self._site, job.url, body)
            visit.links = _followed(links)
            return write
        directives = headers.get("x-robots-tag", "")
        reading = read_page(
            self._site,
            job.url,
            body,
            self._catalog.hooks,
            answer.charset,
            directives,
            was_video=write.removed,
        )
        visit.links = _followed(reading.links)
        if not reading.is_video:
            return write
        visit.problem = "; ".join(reading.problems)
        visit.fields = [*msgspec.to_builtins(reading.record or {}), *reading.statistics]
        # A page that can no longer be read leaves its row as it was.
        return Write(write.key, write.version, reading.record, reading.statistics)

    def _save(self, connection: sa.Connection, visit: Visit, write: Write, *, is_current: bool) -> None:
        if is_current and visit.fields:
            confirm(connection, write.key, write.version)
        elif write.record or write.removed:
            self._catalog.rows.write(connection, write)
        crawls.save_visit(connection, *write.key, visit)

    async def _go_on(self, turn: Turn, outcome: str, visit: Visit) -> Result:
        jobs = (turn.job.follow(url, step, self._site) for url, step in visit.links)
        await self._frontier.add(turn, list(filter(None, jobs)))
        return Result(outcome, visit.problem, visit.fields)

    async def _queue_known_videos(self, turn: Turn) -> Result:
        site, after = self._site, ""
        while urls := await self._catalog.database.read(
            crawls.known_videos, site.name, after, RECHECKED_AT_ONCE
        ):
            await self._frontier.add(
                turn, [Job("page", site.depth, url=url) for url in urls if not site.refuses(url)]
            )
            after = urls[-1]
        return Result("read")


def _followed(links: list[Link]) -> list[tuple[str, str]]:
    return [(link.url, link.step) for link in links if not link.refusal]
