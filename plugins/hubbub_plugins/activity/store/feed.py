"""Reads the feed, which `feed.lua` describes."""

import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hubbub import Refusal, Store
from hubbub.kit import store_key

from ..items import EVERY_ROOM, GAP, Row, subjects_covering, without_text

KEY = store_key("activity:all", "feed.v1")
TOPIC = "activity"
"""The writer announces here that the feed has grown."""
MAX_BYTES = 4 << 20
READS_AT_ONCE = 20
_SCRIPT = Path(__file__).with_suffix(".lua").read_text()
_CURSOR = re.compile(r"1-([0-9]{1,13})-([0-9]{1,16})-([0-9]{1,6})")


class Cursor(NamedTuple):
    """It is behind some `rows` of a chunk, or with 0 behind all. The stamp tells histories apart."""

    chunk: int
    stamp: int
    rows: int = 0

    def __str__(self) -> str:
        return f"1-{self.chunk}-{self.stamp}-{self.rows}"

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        if not (match := _CURSOR.fullmatch(text)):
            raise Refusal("bad_request", "`after` must be the `next` of an earlier answer")
        return cls(*map(int, match.groups()))


OLDEST = Cursor(-1, 0)


class Chunk(NamedTuple):
    number: int
    stamp: int
    rows: list[bytes]
    """An erased row is empty, so that cursors keep their meaning."""


class _Stretch(NamedTuple):
    gap: bool
    start: Cursor
    last: int
    deleted: int
    chunks: list[Chunk]


@dataclass(frozen=True, slots=True)
class Selection:
    """What a reader wants, and may have. It is told of a gap if that can be in one of its rooms."""

    reaches: Callable[[str | None], bool]
    types: tuple[str, ...] | None = None

    def has(self, row: Row) -> bool:
        if row.type == GAP:
            return row.room == EVERY_ROOM or self.reaches(row.room)
        if self.types is not None and row.type not in self.types:
            return False
        return self.reaches(None if row.room == EVERY_ROOM else row.room)


@dataclass(slots=True)
class Page:
    next: Cursor
    rows: list[Row] = field(default_factory=list)
    gap: bool = False
    more: bool = True
    size: int = 0

    def body(self) -> dict[str, Any]:
        return {"items": [msgspec.Raw(row.json) for row in self.rows]} | ({"gap": True} if self.gap else {})

    def take(self, stretch: _Stretch, wanted: Selection, limit: int, max_bytes: int) -> bool:
        """Returns False once the page has ended. It ends before a gap, which thus comes before its items."""
        if stretch.gap and self.rows:
            return False
        self.next, self.gap = stretch.start, self.gap or stretch.gap
        for number, stamp, rows in stretch.chunks:
            skipped = self.next.rows if number == self.next.chunk else 0
            for index, stored in enumerate(rows[skipped:], skipped):
                if stored and wanted.has(row := Row.parse(stored)):
                    self.size += len(row.json) + 1
                    if self.rows and (row.type == GAP or len(self.rows) >= limit or self.size > max_bytes):
                        self.next = Cursor(number, stamp, index) if index else self.next
                        return False
                    if row.type == GAP:
                        self.gap = True
                    else:
                        self.rows.append(row)
            self.next = Cursor(number, stamp)
        self.more = self.next.chunk < stretch.last
        return self.more and len(self.rows) < limit


class Feed:
    def __init__(self, store: Store) -> None:
        self.store = store

    async def run(self, action: str, *arguments: bytes | str | float) -> Any:
        return await self.store.script(_SCRIPT, [KEY], [action, *arguments])

    async def page(self, after: Cursor, wanted: Selection, limit: int, max_bytes: int = MAX_BYTES) -> Page:
        page, first_chunk = Page(after), None
        for reads in range(READS_AT_ONCE):
            # Most rows may be for others, so a reader that comes back takes all that one read can give.
            stretch = await self._read(page.next, max_bytes if reads else limit)
            first_chunk = first_chunk or stretch.start.chunk + (not stretch.start.rows)
            if not page.take(stretch, wanted, limit, max_bytes):
                break
        if first_chunk and stretch.deleted >= first_chunk:
            page.rows = await self._without_deleted(page.rows)
        return page

    async def oldest(self) -> Cursor:
        return (await self._read(OLDEST, 0)).start

    async def chunks(self) -> AsyncIterator[Chunk]:
        """Yields those that there are now, with deleted lines whole."""
        stretch = await self._read(OLDEST, MAX_BYTES)
        last = stretch.last
        while stretch.chunks and stretch.chunks[0].number <= last:
            for chunk in stretch.chunks:
                yield chunk
            stretch = await self._read(Cursor(chunk.number, chunk.stamp), MAX_BYTES)

    async def _read(self, after: Cursor, rows: int) -> _Stretch:
        gap, start, last, deleted, found = await self.run("read", *after, rows)
        chunks = [Chunk(number, stamp, stored.split(b"\n")) for number, stamp, stored in found]
        return _Stretch(bool(gap), Cursor(*start), last, deleted, chunks)

    async def _without_deleted(self, rows: list[Row]) -> list[Row]:
        subjects = {index: subjects_covering(row) for index, row in enumerate(rows) if row.type == "line"}
        names = list({name for each in subjects.values() for name in each})
        found = await self.store.call("HMGET", KEY, *(f"d {name}" for name in names)) if names else []
        stamps = {name: int(value.split()[1]) for name, value in zip(names, found, strict=True) if value}
        for index, (own, *purges) in subjects.items():
            if own in stamps or any(rows[index].stamp < stamps.get(purge, 0) for purge in purges):
                rows[index] = without_text(rows[index])
        return rows
