"""Plugins' view of rooms' logs. A position of format 1 is `1:OFFSET:STAMP`, and a mark `1 BIRTH LINEAGE…`."""

import secrets
from collections.abc import AsyncIterator, Callable, Mapping
from itertools import takewhile
from typing import Any

import msgspec
import trio

from hubbub_protocols.cursors import Position

from ..api.logs import LoggedEvent, LogPage
from ..api.node import StoreError
from .client import StoreClient
from .journal import JournalWriter
from .keys import lua, room_key, room_of, tagged, urgent
from .lease import KEY as LEASES
from .lineage import may_have_lost
from .log import RESTORED, Entry, Record, parse_entries
from .terms import JOURNALS_BIRTH_KEY

MAX_PAGE = 5000
# A random name for the store's data, which goes when the store is emptied.
_BIRTH_KEY = tagged("cluster", "all", "birth")
_BIRTH = urgent("redis.call('SET', KEYS[1], ARGV[1], 'NX') return redis.call('GET', KEYS[1])")


class LogReader:
    _part = "log"
    _birth_key = _BIRTH_KEY

    def __init__(self, store: StoreClient, retention: int) -> None:
        self.retention = retention
        self._store = store
        self._watchers: list[Callable[[str], None]] = []

    def watch(self, written: Callable[[str], None]) -> None:
        self._watchers.append(written)

    def note_written(self, room: str) -> None:
        for written in self._watchers:
            written(room)

    async def rooms(self) -> AsyncIterator[str]:
        async for key in self._store.scan(room_key("*", self._part)):
            yield room_of(key.decode())

    async def history_mark(self, earlier: str | None = None) -> tuple[str, bool]:
        birth = (await self._store.script(_BIRTH, [self._birth_key], [secrets.token_hex(8)])).decode()
        if "" in (lineages := self._store.lineages):
            raise StoreError("a shard of the store has not answered yet")
        mark = " ".join(["1", birth, *sorted(lineages)])
        version, birth_then, *lineages_then = (earlier or mark).split()
        if version != "1":
            raise ValueError("this mark of a store comes from a newer release")
        ended = (all(may_have_lost(then, now) for now in lineages) for then in lineages_then)
        return mark, birth_then != birth or any(ended)

    async def read(self, room: str, after: str | None = None, limit: int = 500) -> LogPage:
        return (await self.read_many({room: after}, limit))[room]

    async def read_many(self, positions: Mapping[str, str | None], limit: int = 500) -> dict[str, LogPage]:
        limit = min(limit, MAX_PAGE)
        replies = await self._ranges({room: _entry_id(after) for room, after in positions.items()}, limit + 1)
        return {
            room: _unbroken(positions[room], reply, limit)
            or await self._checked(room, positions[room], reply, limit)
            for room, reply in replies.items()
        }

    async def _ranges(self, starts: Mapping[str, str], count: int) -> dict[str, list[Any]]:
        """From the offset of each id on, whatever stamp it has now."""
        firsts = {room: start.partition("-")[0] + "-0" for room, start in starts.items()}
        if len(starts) > 1 and not self._store.is_sharded:
            keys = {room: room_key(room, self._part).encode() for room in starts}
            try:
                reply = await self._store.call(
                    "XREAD", "COUNT", count, "STREAMS", *keys.values(), *firsts.values()
                )
            except StoreError:
                if not self._store.is_sharded:
                    raise
            else:
                found = dict(reply or ())
                return {room: found.get(key, []) for room, key in keys.items()}
        replies: dict[str, list[Any]] = {}
        failures: list[StoreError] = []

        async def read_one(room: str, first: str) -> None:
            try:
                replies[room] = await self._store.call(
                    "XRANGE", room_key(room, self._part), first, "+", "COUNT", count
                )
            except StoreError as error:
                failures.append(error)

        async with trio.open_nursery() as nursery:
            for room, first in firsts.items():
                nursery.start_soon(read_one, room, first)
        if failures and not replies:
            raise failures[0]
        return replies

    async def _checked(self, room: str, after: str | None, reply: list[Any], limit: int) -> LogPage:
        last = Position(*map(int, _entry_id(after).split("-")))
        skipped = 0
        if after:
            # The log was trimmed, has expired or is of another history, where only stamps compare.
            reply = await self._range(room, "-", limit + 1)
            clock_went_back = await self._now(room) < last.stamp
            while (skipped := self._count_read(reply, last, clock_went_back)) > limit:
                reply = await self._range(room, reply[-1][0], limit + 1)
        if not (entries := parse_entries(reply)):
            return LogPage([], after, more=False, lost=False, absent=True)
        if not (unread := entries[skipped:]):
            return LogPage([], _position(entries[-1].position), more=False, lost=True)
        trimmed, reset = self._losses(last, entries[0].position)
        if trimmed:
            unread = await self._deletions(room, last.stamp, unread[0].position.stamp) + unread
        return _page(unread, _last_restored(reply), len(entries) > limit, bool(trimmed) or reset, trimmed)

    def _count_read(self, reply: list[Any], last: Position, clock_went_back: bool) -> int:
        """How many of the first entries were in the history that `last` belongs to."""
        lineages = {lineage.encode() for lineage in self._store.lineages} if clock_went_back else ()
        for count, (entry_id, fields) in enumerate(reply):
            offset, stamp = map(int, entry_id.split(b"-"))
            # The server that runs now has lost none of its own entries, so none of those was read.
            if stamp > last.stamp or offset > last.offset or fields[-1] in lineages:
                return count
        return len(reply)

    async def _now(self, room: str) -> int:
        seconds, microseconds = await self._store.script(
            "return redis.call('TIME')", [room_key(room, self._part)], []
        )
        return int(seconds) * 1_000_000 + int(microseconds)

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

    async def _range(self, room: str, first: str | bytes, count: int) -> list[Any]:
        return list(await self._store.call("XRANGE", room_key(room, self._part), first, "+", "COUNT", count))


class JournalReader(LogReader):
    _part = "journal"
    _birth_key = JOURNALS_BIRTH_KEY

    def __init__(self, store: StoreClient, retention: int, writer: JournalWriter) -> None:
        super().__init__(store, retention)
        self.keep = writer.terms.keep_journals
        writer.on_written = self.note_written

    async def viewers(self, room: str) -> set[str]:
        users: set[str] = set()
        key, start = room_key(room, "viewers"), b"-"
        while page := await self._store.call("ZRANGEBYLEX", key, start, "+", "LIMIT", 0, MAX_PAGE):
            users.update(map(bytes.decode, page))
            start = b"(" + page[-1]
        return users

    async def leases(self) -> set[int]:
        return set(map(int, (await self._store.script(urgent(lua("lease")), [LEASES], []))[::2]))

    async def _deletions(self, room: str, after: int, before: int) -> list[Entry]:
        return []


def _unbroken(after: str | None, reply: list[Any], limit: int) -> LogPage | None:
    """The usual case: the log still has the entry that was read last."""
    if not (reply and reply[0][0].decode() == _entry_id(after)):
        return None
    if len(reply) == 1:
        return LogPage([], after, more=False, lost=False)
    return _page(parse_entries(reply[1:]), _last_restored(reply), len(reply) > limit)


def _last_restored(reply: list[Any]) -> int:
    """Gives the stamp of the last entry that came from a backup, or 0. Such entries begin a log."""
    ids = [entry_id for entry_id, _ in takewhile(lambda entry: entry[1][-1] == RESTORED, reply)]
    return int(ids[-1].partition(b"-")[2]) if ids else 0


def _page(unread: list[Entry], restored: int, more: bool, lost: bool = False, trimmed: int = 0) -> LogPage:
    events = []
    for position, record in unread:
        lost = lost or record.gap
        if record.event:
            about = position.stamp, record.buckets, record.users, position.offset, position.stamp <= restored
            events.append(LoggedEvent(bytes(record.event), *about))
    return LogPage(events, _position(position), more, lost, trimmed)


def _position(position: Position) -> str:
    return f"1:{position.offset}:{position.stamp}"


def _entry_id(position: str | None) -> str:
    version, _, fields = (position or "1:0:0").partition(":")
    if version != "1":
        raise ValueError("this position in a log comes from a newer release")
    return fields.replace(":", "-")
