"""What a site's answer means for a URL's row, and for what is remembered of its page."""

import msgspec
import pluggy
import sqlalchemy as sa

from ..records import Write
from ..sql import crawls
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
        self._was_video = last is not None and last.fields is not None
        # Under new rules, an unchanged page may give something else.
        self._cached = last if last and last.revision == revision else None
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
            self._remove_row()
            return "gone"
        if answer.status in REDIRECTS:
            self._redirect(answer)
            return "redirected"
        if not 200 <= answer.status < 300:
            raise ValueError(f"it answered {answer.status}")
        if answer.body is None:
            self._remove_row()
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
        if self._write.record or self._write.removed:
            rows.write(connection, self._write)
        elif self.visit.fields:
            confirm(connection, self._write.key, self._write.version)
        crawls.save_visit(connection, self._site.name, self._url, self.visit)

    def _redirect(self, answer: Answer) -> None:
        target = judge_link(self._site, answer.headers.get("location", ""), self._url, "redirect")
        if target.refusal:
            self.visit.problem = f"it leads to {target.url}, but {target.refusal}"
        elif target.url == self._url or not self._turn.job.follow(target.url, target.step, self._site):
            self.visit.problem = "its redirects do not end"
        else:
            self._follow([target])
        if answer.status in PERMANENT:
            self._remove_row()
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
            self._remove_row()

    def _follow(self, links: list[Link]) -> None:
        self.visit.links = [(link.url, link.step) for link in links if not link.refusal]

    def _remove_row(self) -> None:
        self._write = self._write._replace(removed=self._was_video)
