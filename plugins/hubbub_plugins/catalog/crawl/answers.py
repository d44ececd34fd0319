"""What a site's answer means for a URL's row, and for what is remembered of its page."""

import msgspec
import pluggy
import sqlalchemy as sa

from hubbub.kit import one_line

from ..records import Write
from ..sql import crawls, losses
from ..sql.crawls import Visit
from ..sql.rows import Rows, confirm
from ..store.frontier import Turn
from .fetching import REDIRECTS, Answer
from .links import Link, judge_link, read_sitemap
from .reading import read_page
from .sites import Site

PERMANENT = (301, 308)


class Fetched:
    """One URL in one turn. `last` is what it gave before."""

    def __init__(self, site: Site, revision: int, turn: Turn, last: Visit | None) -> None:
        self._site = site
        self._turn = turn
        self._url = turn.job.url
        self._was_video = last is not None and last.is_video
        self._was_doubted = last is not None and last.is_doubted
        # Under new rules, an unchanged page may give something else.
        self._cached = last if last and last.revision == revision and not last.is_doubted else None
        self._why_removed = ""
        self._write = Write((site.name, self._url), turn.at)
        self.visit = Visit(revision=revision, crawl=turn.crawl)

    @property
    def conditions(self) -> dict[str, str]:
        known = self._cached or self.visit
        headers = {"If-None-Match": known.etag, "If-Modified-Since": known.modified}
        return {name: value for name, value in headers.items() if value and value.isascii()}

    def take(self, answer: Answer, hooks: pluggy.HookRelay) -> str:
        """Returns the outcome, or raises ValueError. Parsing is slow, so call it in a thread."""
        if answer.status == 304 and self._cached:
            self.visit = msgspec.structs.replace(self._cached, crawl=self._turn.crawl)
            return "not_modified"
        if answer.status in (404, 410):
            self.visit.problem = f"it answered {answer.status}"
            self._remove_row(self.visit.problem)
            return "gone"
        if answer.status in REDIRECTS:
            self._redirect(answer)
            return "redirected"
        if not 200 <= answer.status < 300:
            raise ValueError(f"it answered {answer.status}")
        if answer.body is None:
            self._remove_row("it is no longer a page")
            return "skipped"
        self.visit.etag = answer.headers.get("etag", "")
        self.visit.modified = answer.headers.get("last-modified", "")
        if self._turn.job.kind == "sitemap":
            links, self.visit.problem = read_sitemap(self._site, self._url, answer.body)
            self._follow(links)
        else:
            self._read(answer, hooks)
        return "read"

    def save(self, connection: sa.Connection, rows: Rows) -> None:
        write, visit = self._write, self.visit
        if write.record or write.removed:
            visit.is_doubted = losses.defer(connection, write, self._turn.crawl, self._why_removed)
            if not visit.is_doubted:
                rows.write(connection, write)
        elif visit.fields:
            confirm(connection, write.key, write.version)
        if self._was_doubted and not visit.is_doubted:
            losses.drop(connection, write.key)
        crawls.save_visit(connection, self._site.name, self._url, visit)

    def _redirect(self, answer: Answer) -> None:
        target = judge_link(self._site, answer.headers.get("location", ""), self._url, "redirect")
        if target.refusal:
            self.visit.problem = f"it leads to {target.url}, but {target.refusal}"
        elif target.url == self._url or not self._turn.job.follow(target.url, target.step, self._site):
            self.visit.problem = "its redirects do not end"
        else:
            self._follow([target])
        if answer.status in PERMANENT:
            self._remove_row(f"it has moved to {target.url[:200]}")
        elif self._was_video:
            self.visit.fields = []

    def _read(self, answer: Answer, hooks: pluggy.HookRelay) -> None:
        reading = read_page(self._site, self._url, answer, hooks, self._was_video)
        self._follow(reading.links)
        if reading.is_video:
            self.visit.problem = "; ".join(reading.problems)
            self.visit.fields = [*msgspec.to_builtins(reading.record or {}), *reading.statistics]
            self._write = self._write._replace(record=reading.record, statistics=reading.statistics)
        else:
            self._remove_row(reading.verdict)

    def _follow(self, links: list[Link]) -> None:
        self.visit.links = [(link.url, link.step) for link in links if not link.refusal]

    def _remove_row(self, why: str) -> None:
        self._why_removed = one_line(why)
        self._write = self._write._replace(removed=self._was_video)
