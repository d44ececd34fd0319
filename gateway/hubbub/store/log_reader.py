"""Plugins' view of rooms' logs. A position of format 1 is `1:OFFSET:STAMP`."""

from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any
from urllib.parse import unquote

import msgspec
import trio

from hubbub_protocols.cursors import Position

from ..api.logs import LoggedEvent, LogPage
from ..api.node import StoreError
from .client import StoreClient
from .keys import room_key
from .log import Entry, Record, parse_entries

MAX_PAGE = 5000


class LogReader:
    def __init__(self, store: StoreClient, retention: int) -> None:
        self.retention = retention
        self._store = store
        self._sharded = False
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
        return (await self.read_many({room: after}, limit))[room]

    async def read_many(self, positions: Mapping[str, str | None], limit: int = 500) -> dict[str, LogPage]:
        limit = min(limit, MAX_PAGE)
        lasts = {room: _parse(after) if after else Position(0, 0) for room, after in positions.items()}
        replies = await self._ranges(lasts, limit + 1)
        return {
            room: await self._page(room, positions[room], lasts[room], parse_entries(reply), limit)
            for room, reply in replies.items()
        }

    async def _ranges(self, starts: Mapping[str, Position], count: int) -> dict[str, list[Any]]:
        if len(starts) > 1 and not self._sharded:
            keys = {room: room_key(room, "log").encode() for room in starts}
            ids = (f"{start.offset}-0" for start in starts.values())
            try:
                reply = await self._store.call("XREAD", "COUNT", count, "STREAMS", *keys.values(), *ids)
            except StoreError as error:
                if "slot" not in str(error):
                    raise
                self._sharded = True
            else:
                found = dict(reply or ())
                return {room: found.get(key, []) for room, key in keys.items()}
        replies: dict[str, list[Any]] = {}
        failures: list[StoreError] = []

        async def read_one(room: str, first: int) -> None:
            try:
                replies[room] = await self._store.call(
                    "XRANGE", room_key(room, "log"), first, "+", "COUNT", count
                )
            except StoreError as error:
                failures.append(error)

        async with trio.open_nursery() as nursery:
            for room, start in starts.items():
                nursery.start_soon(read_one, room, start.offset)
        if failures and not replies:
            raise failures[0]
        return replies

    async def _page(
        self, room: str, after: str | None, last: Position, entries: list[Entry], limit: int
    ) -> LogPage:
        """`entries` are those from the offset of `last` on."""
        if after and not (entries and entries[0].position == last):
            # The log was trimmed, has expired or is of another history, where only stamps compare.
            entries = await self._range(room, "-", limit + 1)
            while len(entries) > limit and entries[-1].position.stamp <= last.stamp:
                entries = await self._range(room, str(entries[-1].position.offset), limit + 1)
        unread = [entry for entry in entries if entry.position.stamp > last.stamp]
        if not unread:
            return LogPage([], after, more=False, lost=False)
        trimmed, reset = self._losses(last, entries[0].position)
        lost = bool(trimmed) or reset or any(entry.record.gap for entry in unread)
        if trimmed:
            unread = await self._deletions(room, last.stamp, unread[0].position.stamp) + unread
        events = [
            LoggedEvent(bytes(record.event), position.stamp, record.buckets, record.users)
            for position, record in unread
            if record.event
        ]
        end = "1:{}:{}".format(*unread[-1].position)
        return LogPage(events, end, len(entries) > limit, lost, trimmed)

    def _losses(self, last: Position, first: Position) -> tuple[int, bool]:
        """For a page that starts at `first`: the entries trimmed unread, and whether the store lost any."""
        if first.stamp <= last.stamp:
            return 0, first != last
        if first.offset > last.offset:
            return first.offset - last.offset - 1, False
        # A new log. The old one may have expired in the ordinary way, unless this is too soon for that.
        too_soon = first.stamp - last.stamp < self.retention * 1_000_000
        return max(0, first.offset - 1), too_soon and last.offset > 0

    async def _deletions(self, room: str, after: int, before: int) -> list[Entry]:
        key = room_key(room, "deletions")
        reply = await self._store.call("ZRANGE", key, f"({after}", f"({before}", "BYSCORE", "WITHSCORES")
        return [
            Entry(Position(0, int(float(stamp))), msgspec.json.decode(record, type=Record))
            for record, stamp in zip(reply[::2], reply[1::2], strict=True)
        ]

    async def _range(self, room: str, first: str, count: int) -> list[Entry]:
        return parse_entries(
            await self._store.call("XRANGE", room_key(room, "log"), first, "+", "COUNT", count)
        )


def _parse(position: str) -> Position:
    version, *fields = position.split(":")
    if version != "1":
        raise ValueError("this position in a log comes from a newer release")
    return Position(*map(int, fields))
