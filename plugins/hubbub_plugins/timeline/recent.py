"""The latest changes, in each node's memory. A read lays them over an inbox, and so waits for no worker."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from typing import Generic, NoReturn, TypeVar

import trio

from hubbub import Database, DatabaseError, Node, StoreError

from .sql import changes

TOPIC = "timeline.changes"
POLL_SECONDS = 1
WINDOWS = {"pushed": 10_000, "pulled": 50_000, "deleted": 50_000, "changed": 20_000}
Subject = TypeVar("Subject")


class Window(Generic[Subject]):
    """The last changes of one kind, by their subjects. It has all that come after `floor`."""

    def __init__(self, size: int) -> None:
        self.floor = 0
        self.by_subject: dict[Subject, list[int]] = {}
        self._size = size
        self._order: deque[tuple[int, Subject]] = deque()

    def extend(self, changes: Iterable[tuple[int, Subject]]) -> None:
        for seq, subject in changes:
            self._order.append((seq, subject))
            self.by_subject.setdefault(subject, []).append(seq)
        while len(self._order) > self._size:
            self.floor, subject = self._order.popleft()
            del self.by_subject[subject][0]
            if not self.by_subject[subject]:
                del self.by_subject[subject]

    def of(self, subjects: Iterable[Subject], after: int) -> list[int]:
        if not self._order or self._order[-1][0] <= after:
            return []
        lists = map(self.by_subject.__getitem__, self.by_subject.keys() & subjects)
        return [seq for each in lists if each[-1] > after for seq in each[bisect_right(each, after) :]]

    def subjects(self, after: int) -> list[Subject]:
        return [subject for _, subject in takewhile(lambda change: change[0] > after, reversed(self._order))]


class Recent:
    def __init__(self, node: Node, database: Database) -> None:
        self._node = node
        self._database = database
        self.origin = b""
        self.head = 0
        self.first_head: int | None = None
        self.pushed = Window[str](WINDOWS["pushed"])
        """Posts by author, which the fan-out may not have delivered yet."""
        self.pulled = Window[str](WINDOWS["pulled"])
        """Posts by author, which it never will."""
        self.deleted = Window[int](WINDOWS["deleted"])
        self.changed = Window[str](WINDOWS["changed"])
        """Follows and unfollows, by follower."""
        self._asked, self._answered = 1, 0
        self._lock = trio.Lock()
        self._news, self._moved = trio.Event(), trio.Event()

    def hear(self, seq: int) -> None:
        """There is said to be a change with this number."""
        if seq > self.head:
            self._asked += 1
            self._news.set()

    async def announce(self, seq: int) -> None:
        """Call it before acknowledging a change, so that the next read has it. Other nodes poll as well."""
        self.hear(seq)
        with suppress(StoreError), trio.move_on_after(POLL_SECONDS):
            await self._node.announce(TOPIC, b"%d" % seq)

    async def settle(self) -> None:
        """Catches up with all that has been heard of. Those who wait at once share one query."""
        if self._answered >= (asked := self._asked):
            return
        async with self._lock:
            if self._answered >= asked:
                return
            asked = self._asked
            # With one more than fits, a window learns its floor.
            limits = {kind: size + 1 for kind, size in WINDOWS.items()}
            origin, head, found = await self._database.read(changes.since, self.head, limits)
            if self.origin not in (b"", origin):  # a backup has been restored
                origin, head, found = await self._database.read(changes.since, 0, limits)
                for kind, size in WINDOWS.items():
                    setattr(self, kind, Window(size))
            self.origin = origin
            for kind, rows in found.items():
                getattr(self, kind).extend(rows)
            self.head, self._answered = head, asked
            if self.first_head is None:
                self.first_head = head
            self._moved.set()
            self._moved = trio.Event()

    async def wait_past(self, seq: int) -> None:
        while self.head <= seq:
            await self._moved.wait()

    async def listen(self) -> None:
        with self._node.listen(TOPIC) as numbers:
            async for number in numbers:
                self.hear(int(number))

    async def follow(self) -> NoReturn:
        while True:
            with suppress(DatabaseError):
                await self.settle()
            with trio.move_on_after(POLL_SECONDS):
                await self._news.wait()
            self._news = trio.Event()
            self._asked += 1
