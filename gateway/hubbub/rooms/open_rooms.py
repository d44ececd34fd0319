"""The rooms that are open on this node, and their upkeep."""

import random
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import NoReturn

import trio

from hubbub_protocols.errors import Refusal

from ..api.node import StoreError
from ..host.policies import BucketPolicy
from ..store.log import channel_of
from ..store.restoring import RestoringLogs
from ..store.seats import Seats
from ..store.states import States
from ..store.subscriptions import Subscriber, Subscriptions
from ..tasks import Tasks
from .feed import FanOut
from .room import Room
from .seating import Seating

TICK = 0.25
ROOMS_AT_ONCE = 100
ROUNDS_PER_LEASE = 3
SILENT_ROOMS_A_SECOND = 5
"""The store is asked about this many rooms that give no cause, in case it has evicted their keys."""


class OpenRooms(Mapping[str, int]):
    """To plugins, which exist before any room does, it is each room's viewers on this node."""

    def __init__(self) -> None:
        self.by_name: dict[str, Room] = {}
        self.watchers: list[Callable[[str, bool], None]] = []

    def __getitem__(self, name: str) -> int:
        return len(self.by_name[name].seating)

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_name)

    def __len__(self) -> int:
        return len(self.by_name)

    def tell(self, name: str) -> None:
        for changed in self.watchers:
            changed(name, name in self.by_name)


class Rooms:
    def __init__(
        self,
        open_rooms: OpenRooms,
        logs: RestoringLogs,
        states: States,
        seats: Seats,
        subscriptions: Subscriptions,
        bucketer: BucketPolicy,
        shared: FanOut,
        tasks: Tasks,
        limit: int,
    ) -> None:
        self._logs = logs
        self._states = states
        self._seats = seats
        self._subscriptions = subscriptions
        self._bucketer = bucketer
        self._shared = shared
        self._tasks = tasks
        self.limit = limit
        self._open = open_rooms.by_name
        self._tell = open_rooms.tell
        self._syncs = Room.coalescer(tasks)
        self._period = shared.config.lease / ROUNDS_PER_LEASE
        # Every wait is as long as the others, so these stay sorted, and no room needs a task or a timer.
        self._rounds: deque[tuple[float, Room]] = deque()
        self._lingering: deque[tuple[float, Room, str]] = deque()
        self._at_once = trio.Semaphore(ROOMS_AT_ONCE)
        shared.metrics.rooms.set_function(self.__len__)

    def __len__(self) -> int:
        return len(self._open)

    def __iter__(self) -> Iterator[Room]:
        return iter(self._open.values())

    def drop_batches(self) -> None:
        """Batches that are kept for newcomers rest on the secret and on `rooms.history_on_join`."""
        for room in self:
            for feed in room.feeds.values():
                feed.drop_batches()

    def enter(self, name: str, user: str) -> Room:
        """Gives the room, which stays open until `leave`. It has no window before its first sync."""
        if (room := self._open.get(name)) is None:
            if len(self._open) >= self.limit:
                raise Refusal("overloaded", "this node has too many rooms open", room=name, retry_after=5)
            room = self._open[name] = Room(
                name, self._logs, self._states, self.seating(name), self._shared, self._syncs
            )
            self._subscriptions.add(channel_of(name), Subscriber(room.on_message, room.on_subscribed))
            self._rounds.append((trio.current_time() + self._period, room))
            self._tell(name)
        room.visited = True
        room.seating.enter(user)
        return room

    def leave(self, room: Room, user: str, *, linger: bool) -> None:
        """With `linger`, the place is kept for a while: for the next poll, or for a reconnect."""
        if linger:
            self._lingering.append((trio.current_time() + self._period / 2, room, user))
        else:
            room.seating.leave(user)

    def get(self, name: str) -> Room | None:
        return self._open.get(name)

    def compare_states(self, names: list[str]) -> None:
        for room in filter(None, map(self._open.get, names)):
            room.compare_state()

    def seating(self, name: str) -> Seating:
        room = self._open.get(name)
        return room.seating if room else Seating(name, self._seats, self._bucketer)

    async def release_all(self) -> None:
        """A node that stops does this, or its viewers could be counted for a lease after they have left."""

        async def release(room: Room) -> None:
            with suppress(StoreError):
                await room.seating.release_all()

        async with trio.open_nursery() as nursery:
            for room in self._open.values():
                nursery.start_soon(release, room)

    async def run_upkeep(self) -> NoReturn:
        lease = self._seats.lease
        term = lease.term
        while True:
            await trio.sleep(TICK)
            now = trio.current_time()
            while self._lingering and self._lingering[0][0] <= now:
                _, room, user = self._lingering.popleft()
                room.seating.leave(user)
            if term != (term := lease.term):
                for room in list(self):
                    await self._start_watching(room)
            while self._rounds and self._rounds[0][0] <= now:
                if self._visit(room := self._rounds.popleft()[1], now):
                    await self._start_watching(room)

    def _visit(self, room: Room, now: float) -> bool:
        """Closes or tidies the room, and says whether the store is to be asked about it."""
        seating = room.seating
        if not (seating or room.visited):
            del self._open[room.name]
            self._subscriptions.remove(channel_of(room.name))
            self._tell(room.name)
            return False
        room.visited = False
        room.tidy()
        self._rounds.append((now + self._period, room))
        silence = min(len(self._open) / SILENT_ROOMS_A_SECOND, self._seats.longest_unwatched)
        # The store tells of a changed count once in half a round, so a look must come later than that.
        wanted_after = max(now - silence * random.uniform(0.5, 1), seating.changed_at) + self._period / 2
        if seating.watched_at < wanted_after or not room.window.lines or seating.needs_watching:
            return True
        room.announce_viewers()
        return False

    async def _start_watching(self, room: Room) -> None:
        await self._at_once.acquire()
        self._tasks.spawn(self._watch, room)

    async def _watch(self, room: Room) -> None:
        try:
            with suppress(StoreError):
                stamp = await room.seating.watch()
                # A quiet room would never notice that its last message was lost, or its log replaced.
                if not (room.window.lines and stamp == room.window.head.stamp):
                    await room.request_sync().result()
                await room.seating.merge_thin_buckets()
                room.move_onlookers()
                room.announce_viewers()
        finally:
            self._at_once.release()
