"""Plugins' view of rooms' logs. A position of format 1 is `1:OFFSET:STAMP`."""

from collections.abc import AsyncIterator, Callable
from urllib.parse import unquote

from hubbub_protocols.cursors import Position

from ..api.logs import LoggedEvent, LogPage
from .client import StoreClient
from .keys import room_key
from .log import Entry, parse_entries

MAX_PAGE = 5000


class LogReader:
    def __init__(self, store: StoreClient) -> None:
        self._store = store
        self._watchers: list[Callable[[str], None]] = []

    def watch(self, written: Callable[[str], None]) -> None:
        self._watchers.append(written)

    def note_written(self, room: str) -> None:
        for written in self._watchers:
            written(room)

    async def rooms(self) -> AsyncIterator[str]:
        pattern = room_key("*", "log")
        before, after = pattern.split("*")
        async for key in self._store.scan(pattern):
            yield unquote(key.decode()[len(before) : -len(after)])

    async def read(self, room: str, after: str | None = None, limit: int = 500) -> LogPage:
        limit = min(limit, MAX_PAGE)
        last = _parse(after) if after else None
        entries = await self._range(room, str(last.offset) if last else "-", limit + 1)
        lost = bool(entries and entries[0].position.offset)
        if last and entries and entries[0].position == last:
            lost = False
        elif last:
            # The log was trimmed, has expired or is of another history, where only stamps compare.
            entries = await self._range(room, "-", limit + 1)
            lost = bool(entries and entries[0].position.offset)
            while len(entries) > limit and entries[-1].position.stamp <= last.stamp:
                entries = await self._range(room, str(entries[-1].position.offset), limit + 1)
        more = len(entries) > limit
        entries = [entry for entry in entries if not last or entry.position.stamp > last.stamp]
        events = [
            LoggedEvent(bytes(record.event), position.stamp, record.buckets, record.users)
            for position, record in entries
            if record.event
        ]
        end = "1:{}:{}".format(*entries[-1].position) if entries else after
        return LogPage(events, end, more, lost or any(entry.record.gap for entry in entries))

    async def _range(self, room: str, first: str, count: int) -> list[Entry]:
        return parse_entries(
            await self._store.call("XRANGE", room_key(room, "log"), first, "+", "COUNT", count)
        )


def _parse(position: str) -> Position:
    version, *fields = position.split(":")
    if version != "1":
        raise ValueError("this position in a log comes from a newer release")
    return Position(*map(int, fields))
