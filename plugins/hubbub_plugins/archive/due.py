"""The rooms that have lines to archive: a sorted set in the store, by when each was first noted.

A note is only a shortcut. One that a crash loses is made up for by the consumers' scan.
"""

import time
from collections.abc import Mapping
from itertools import islice
from typing import NoReturn

import trio

from hubbub import Node, StoreError

KEY = "hb1:{archive:all}:due"
FLUSH_SECONDS = 0.25
NOTED_AT_ONCE = 5000


def is_archived(room: str) -> bool:
    """What is said in a user's private room is no part of any show."""
    return not room.startswith("@")


class DueRooms:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._noted: set[str] = set()
        self._any_noted = trio.Event()

    def note(self, room: str) -> None:
        """All that a serving process does for the archive, once for each write to a log."""
        if room not in self._noted and is_archived(room):
            self._noted.add(room)
            self._any_noted.set()

    async def flush_notes(self) -> NoReturn:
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
        if rooms:
            pairs = (part for room, since in rooms.items() for part in (since, room))
            await self._node.store.call("ZADD", KEY, "LT", *pairs)

    async def take(self, count: int) -> dict[str, float]:
        """Those that have waited longest. No other consumer gets them."""
        reply = await self._node.store.call("ZPOPMIN", KEY, count)
        return {room.decode(): float(since) for room, since in zip(reply[::2], reply[1::2], strict=True)}

    async def backlog(self) -> tuple[int, float]:
        """How many rooms wait, and the seconds for which the first has."""
        first = await self._node.store.call("ZRANGE", KEY, 0, 0, "WITHSCORES")
        waited = max(0, time.time() - float(first[1])) if first else 0
        return await self._node.store.call("ZCARD", KEY), round(waited, 3)
