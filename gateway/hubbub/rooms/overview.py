"""The rooms that most need a moderator's eye, over all nodes."""

import heapq
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

import trio

from ..api.node import StoreError
from ..store.held import HoldQueues
from ..store.registry import Reports
from ..store.seats import Seats
from .open_rooms import Rooms

REPORTED_ROOMS = 200
LISTED_ROOMS = 100
REPORT_INTERVAL = 2
SLOW_REPORT_INTERVAL = 8
MANY_ROOMS = 10_000


class Overview:
    def __init__(self, rooms: Rooms, seats: Seats, queues: HoldQueues, reports: Reports) -> None:
        self._rooms = rooms
        self._seats = seats
        self._queues = queues
        self._reports = reports

    def _largest_here(self) -> dict[str, int]:
        largest = heapq.nlargest(REPORTED_ROOMS, self._rooms, key=lambda room: len(room.seating))
        return {room.name: here for room in largest if (here := room.seating.viewers_here)}

    async def report(self) -> NoReturn:
        while True:
            with suppress(StoreError):
                await self._reports.report({"node": self._reports.node_id, "rooms": self._largest_here()})
            await trio.sleep(REPORT_INTERVAL if len(self._rooms) < MANY_ROOMS else SLOW_REPORT_INTERVAL)

    async def listing(self, visible: Callable[[str], bool]) -> list[dict[str, Any]]:
        """Lists the largest rooms, and those with lines that wait."""
        sizes = Counter(self._largest_here() if len(self._rooms) < MANY_ROOMS else {})
        for report in await self._reports.nodes():
            sizes.update(report["rooms"])
        largest = [name for name, _ in sizes.most_common() if visible(name)]
        holding = list(filter(visible, await self._queues.rooms()))
        listed: list[dict[str, Any]] = []

        async def describe(room: str) -> None:
            with suppress(StoreError):
                listed.append({"room": room, **await self.state(room), "held": await self._queues.size(room)})

        async with trio.open_nursery() as nursery:
            for name in {*largest[:LISTED_ROOMS], *holding[:LISTED_ROOMS]}:
                nursery.start_soon(describe, name)
        busy = (room for room in listed if room["viewers"] or room["held"])
        return sorted(busy, key=lambda room: (-room["viewers"], room["room"]))

    async def state(self, room: str) -> dict[str, Any]:
        sizes = (await self._seats.buckets(room)).sizes
        return {
            "viewers": sum(sizes.values()),
            "buckets": [{"id": bucket, "viewers": viewers} for bucket, viewers in sizes.items()],
        }
