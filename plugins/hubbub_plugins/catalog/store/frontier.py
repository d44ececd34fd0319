"""One site's queue of URLs and its rate limit, which all workers share. `frontier.lua` has the rules."""

import math
import secrets
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from hubbub import Store
from hubbub.kit import store_key

from ..crawl.sites import Site

MAX_REDIRECTS = 10
MAX_SITEMAP_DEPTH = 5
ADDED_AT_ONCE = 500
MAX_WAIT = 1

_SCRIPT = Path(__file__).with_suffix(".lua").read_text()
_KEYS = (
    "state",
    "queue",
    "leases",
    "seen",
    "done",
    "tries",
    "counts",
    "errors",
    "recent",
    "robots",
    "alerts",
)


class Job(NamedTuple):
    kind: str
    """`page`, `sitemap`, or `recheck`: once all else is done, queue the known videos that were not found."""
    depth: int = 0
    chain: int = 0
    """How many next pages, or sitemaps, led here."""
    redirects: int = 0
    url: str = ""

    def __str__(self) -> str:
        return " ".join(map(str, self))

    @classmethod
    def parse(cls, text: str) -> Self:
        kind, depth, chain, redirects, url = text.split(" ", 4)
        return cls(kind, int(depth), int(chain), int(redirects), url)

    def follow(self, url: str, step: str, site: Site) -> "Job | None":
        """The job for one of its links, unless that is too far."""
        match step:
            case "link" if self.depth < site.depth:
                return Job("page", self.depth + 1, url=url)
            case "listed":
                return Job("page", self.depth, url=url)
            case "next" if self.chain < site.max_next_pages:
                return Job("page", self.depth, self.chain + 1, url=url)
            case "sitemap" if self.chain < MAX_SITEMAP_DEPTH:
                return Job("sitemap", 0, self.chain + 1, url=url)
            case "redirect" if self.redirects < MAX_REDIRECTS:
                return self._replace(redirects=self.redirects + 1, url=url)
        return None


class Turn(NamedTuple):
    """The right to send the site one request, and a lease on the job that it is for."""

    crawl: int
    job: Job
    tries: int
    at: int
    token: str


class Drained(NamedTuple):
    crawl: int


class Snapshot(NamedTuple):
    now: int
    found: int
    state: dict[str, int]
    counts: dict[str, int]
    alerts: dict[str, str]
    errors: list[str]
    recent: list[str]


class Frontier:
    def __init__(self, store: Store, site: Site, revision: int, lease: float) -> None:
        self.site = site
        self.revision = revision
        self._store = store
        self._keys = {key: store_key(f"catalog:site:{site.name}", key) for key in _KEYS}
        self._lease = _milliseconds(lease)
        self._interval = _milliseconds(1 / site.rate)

    async def _run(self, *arguments: str | float) -> Any:
        return await self._store.script(_SCRIPT, list(self._keys.values()), arguments)

    async def start(self, *, if_due: bool = False) -> int:
        """Unless a crawl is under way. Returns the crawl's id, which is the time at which it started."""
        site = self.site
        rest = (_milliseconds(site.recrawl_hours * 3600) or -1) if if_due else 0
        jobs = [Job("page", url=site.resolve(url)) for url in site.start]
        jobs += [*(Job("sitemap", url=url) for url in site.sitemaps), Job("recheck")]
        return int(await self._run("start", self.revision, rest, site.max_pages, *map(str, jobs)))

    async def claim(self) -> Turn | Drained | float:
        """A number is the seconds to wait. It starts the next crawl when that is due."""
        token = secrets.token_hex(8)
        match await self._run("claim", self.revision, token, self._lease, self._interval):
            case [b"turn", crawl, job, tries, at]:
                return Turn(crawl, Job.parse(job.decode()), tries, at, token)
            case [b"drained", crawl]:
                return Drained(crawl)
            case [b"wait", wait]:
                return min(float(wait) / 1000, MAX_WAIT)
        await self.start(if_due=True)
        return MAX_WAIT / 2

    async def renew(self, turn: Turn) -> bool:
        return bool(await self._run("renew", turn.token, str(turn.job), self._lease, self._interval))

    async def release(self, turn: Turn, backoff_factor: float = 0, retry_after: float = 0) -> None:
        """Ends the turn, and keeps the job. With no factor, no request was sent."""
        await self._run("release", turn.token, self._interval, backoff_factor, _milliseconds(retry_after))

    async def add(self, turn: Turn, jobs: Sequence[Job]) -> None:
        for start in range(0, len(jobs), ADDED_AT_ONCE):
            await self._run(
                "add", turn.crawl, self.site.max_pages, *map(str, jobs[start : start + ADDED_AT_ONCE])
            )

    async def put_back(self, turn: Turn, wait: float = 0) -> None:
        """With no `wait`, it does not count as a try."""
        await self._run("put_back", turn.crawl, str(turn.job), _milliseconds(wait), int(not wait))

    async def finish(self, turn: Turn, outcome: str, problem: str, fields: Iterable[str] | None) -> int:
        """If it was a video's page, returns how many there have been."""
        filled = "-" if fields is None else " ".join(fields)
        return int(await self._run("finish", turn.crawl, str(turn.job), outcome, problem, filled))

    async def robots(self, url: str) -> str | None:
        text: bytes | None = await self._store.call("HGET", self._keys["robots"], url)
        return None if text is None else text.decode()

    async def keep_robots(self, turn: Turn, url: str, text: str, delay: float) -> None:
        await self._run("keep_robots", turn.crawl, url, text, _milliseconds(delay))

    async def alert(self, crawl: int, subject: str, message: str) -> bool:
        """Says whether the alert is new."""
        return bool(await self._run("alert", crawl, subject, message))

    async def close(self, crawl: int | None = None) -> bool:
        """Says whether a crawl was under way. With no `crawl`, it is cut short."""
        return bool(await self._run("close", *filter(None, [crawl])))

    async def look(self) -> Snapshot:
        now, found, *hashes, errors, recent = await self._run("look")
        state, counts, alerts = (
            {key.decode(): value.decode() for key, value in zip(flat[::2], flat[1::2], strict=True)}
            for flat in hashes
        )
        state.pop("holder", None)
        state, counts = ({key: int(value) for key, value in numbers.items()} for numbers in (state, counts))
        return Snapshot(
            now,
            found,
            state,
            counts,
            alerts,
            *([item.decode() for item in each] for each in (errors, recent)),
        )


def _milliseconds(seconds: float) -> int:
    return math.ceil(seconds * 1000)
