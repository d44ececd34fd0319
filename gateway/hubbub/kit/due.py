"""The rooms that a plugin has yet to read: a sorted set in the store, by when each was first noted.

A note is only a shortcut. One that a crash loses is made up for by a scan of all rooms.
"""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from itertools import islice
from typing import NoReturn

import trio

from hubbub_protocols.names import PRIVATE_PREFIX

from ..api.node import BackgroundNode, StoreError
from .keys import store_key
from .leases import Lease

FLUSH_SECONDS = 0.25
NOTED_AT_ONCE = 5000
SCANNED_AT_ONCE = 2000
SCAN_REST = 100
"""Scans are this many times as far apart as one takes, and no closer than the next rate allows."""
SCANNED_ROOMS_A_SECOND = 100
Visit = Callable[[dict[str, float]], Awaitable[object]]
# Notes are taken in a full store too, or a reader would go on serving what moderators delete there.
_PUT = """#!lua flags=allow-oom
for index = 1, #ARGV, 2 do
  redis.call('ZADD', KEYS[1], 'LT', ARGV[index], ARGV[index + 1])
end"""
_TAKE = """#!lua flags=allow-oom
local due = redis.call('ZPOPMIN', KEYS[1], ARGV[1])
if not due[1] then return false end
local turn = ARGV[2] .. ' ' .. #due / 2 .. ' ' .. due[2]
redis.call('ZADD', KEYS[2], ARGV[3], turn)
return {turn, table.concat(due, ' ')}"""
_BACKLOG = """
local first = redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2] or false
return {redis.call('ZCARD', KEYS[1]), first, redis.call('ZRANGE', KEYS[2], 0, -1)}"""


class DueRooms:
    """Serving processes note rooms, and readers with the same `tag` take them. Private rooms are left out.

    In the node, give `note` to `logs.watch`, and run `flush_notes` as a service. A crash can lose a note, so
    a reader should also give `scan_in_turn` to `repeat`.
    """

    def __init__(self, node: BackgroundNode, tag: str, scan_seconds: int = 15) -> None:
        self._node = node
        self._key = store_key(tag, "due")
        self._taken_key = store_key(tag, "taken")
        """The turns under way, by when each began. A member is `CONSUMER ROOMS SINCE`."""
        self._scan_key = store_key(tag, "scanned")
        self._scan_seconds = scan_seconds
        self._has_scanned = False
        self._noted: set[str] = set()
        self._any_noted = trio.Event()

    def note(self, room: str) -> None:
        """Note that a room's log has grown. This does no I/O."""
        if room not in self._noted and not room.startswith(PRIVATE_PREFIX):
            self._noted.add(room)
            self._any_noted.set()

    async def flush_notes(self) -> NoReturn:
        """Keep writing the noted rooms to the store. Run this as a service."""
        while True:
            if not self._noted:
                self._any_noted = trio.Event()
                await self._any_noted.wait()
            rooms = dict.fromkeys(islice(self._noted, NOTED_AT_ONCE), time.time())
            self._noted -= rooms.keys()
            try:
                await self.put(rooms)
            except StoreError:
                self._noted |= rooms.keys()
            await trio.sleep(FLUSH_SECONDS)

    async def put(self, rooms: Mapping[str, float]) -> None:
        """Mark these rooms as due."""
        if rooms:
            pairs: list[float | str] = [part for room, since in rooms.items() for part in (since, room)]
            await self._node.store.script(_PUT, [self._key], pairs)

    @asynccontextmanager
    async def take(self, count: int) -> AsyncIterator[dict[str, float]]:
        """Take the rooms that have waited longest, as a dict. Those that are left in it are put back."""
        store = self._node.store
        if not (
            reply := await store.script(
                _TAKE, [self._key, self._taken_key], [count, self._node.id, time.time()]
            )
        ):
            yield {}
            return
        words = reply[1].decode().split(" ")
        rooms = dict(zip(words[::2], map(float, words[1::2]), strict=True))
        try:
            yield rooms
        finally:
            await self.put(rooms)
            await store.call("ZREM", self._taken_key, reply[0])

    async def scan_in_turn(self, visit: Visit) -> float:
        """Scans at once, since this process may succeed one that was killed, and then in turns."""
        if await Lease(self._node.store, self._scan_key, self._scan_seconds).take() or not self._has_scanned:
            await self.scan(visit)
            self._has_scanned = True
        return self._scan_seconds / 3

    async def scan(self, visit: Visit) -> None:
        """Shows `visit` every room that has a log, in batches. Those that it leaves in one are due."""
        store, started, count, rooms = self._node.store, time.time(), 0, {}
        async for room in self._node.logs.rooms():
            if not room.startswith(PRIVATE_PREFIX):
                count, rooms[room] = count + 1, time.time()
            if len(rooms) == SCANNED_AT_ONCE:
                await visit(rooms)
                await self.put(rooms)
                await store.call("EXPIRE", self._scan_key, self._scan_seconds)
                rooms = {}
        await visit(rooms)
        await self.put(rooms)
        await self.forget_turns(started)
        rest = max(SCAN_REST * (time.time() - started), count / SCANNED_ROOMS_A_SECOND)
        await store.call("EXPIRE", self._scan_key, int(min(rest, self._node.logs.retention / 4)), "GT")

    async def forget_turns(self, before: float) -> None:
        """Forget what killed readers had taken, once a scan has made up for it."""
        await self._node.store.call("ZREMRANGEBYSCORE", self._taken_key, "-inf", before)

    async def backlog(self) -> tuple[int, float]:
        """Counts the rooms that wait or are being written, and the seconds for which the first has waited."""
        count, first, turns = await self._node.store.script(_BACKLOG, [self._key, self._taken_key], [])
        since = float(first or time.time())
        for _, rooms, noted in map(bytes.split, turns):
            count, since = count + int(rooms), min(since, float(noted))
        return count, round(max(0, time.time() - since), 3)
