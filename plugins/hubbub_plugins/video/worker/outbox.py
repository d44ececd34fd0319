"""Segments on their way to a node."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, NoReturn

import trio

from ..link import Link, Refused
from ..programs import Failure
from ..wire import Upload
from .moderation import Moderator
from .status import Status
from .transcoder import Segment

BACKLOG_SECONDS = 20
RETRY_SECONDS = 0.5
FIRST_ATTEMPTS = 4
DRAIN_SECONDS = 15


class Billing(NamedTuple):
    room: str
    key: str | None = None
    title: str | None = None


class Outbox:
    def __init__(
        self,
        link: Link,
        billing: Billing,
        status: Status,
        moderator: Moderator | None,
        published: Callable[[Segment], None],
    ) -> None:
        self._link = link
        self._billing = billing
        self._status = status
        self._moderator = moderator
        self._published = published
        self._waiting = deque[Segment]()
        self._failures = 0
        self._sent_at = 0.0
        self._added = trio.Event()
        self.claimed = False

    def add(self, segment: Segment) -> None:
        """When the way out is blocked the oldest go, since viewers want the present."""
        self._waiting.append(segment)
        while len(self._waiting) * segment.take.seconds > BACKLOG_SECONDS:
            self._waiting.popleft()
            self._status.counts.dropped_segments += 1
        if self._moderator:
            self._moderator.offer(segment)
        self._added.set()

    async def send(self) -> NoReturn:
        """Raises Failure if the node will not have this broadcast."""
        while True:
            while not self._waiting:
                self._added = trio.Event()
                await self._added.wait()
            segment = self._waiting[0]
            if self._moderator:
                await self._moderator.release(segment)
            if self._is_next(segment) and await self._upload(segment):
                if self._is_next(segment):
                    self._waiting.popleft()
                self._published(segment)

    async def keep_reporting(self, interval: float) -> NoReturn:
        """Each segment carries a report. This is for when there are none, which is when one matters most."""
        while True:
            await trio.sleep(interval / 2)
            if trio.current_time() - self._sent_at > interval:
                await self.report()

    async def report(self) -> None:
        try:
            if self.claimed:
                await self._link.upload(self._billing.room, "report", self._status.report())
        except Refused as refusal:
            if not refusal.is_passing:
                raise
        self._sent_at = trio.current_time()

    async def drain(self) -> None:
        with trio.move_on_after(DRAIN_SECONDS):
            while self._waiting or (self._moderator and self._moderator.is_busy):
                await trio.sleep(0.05)
        if self._waiting:
            why = self._status.fault("storage") or self._status.fault("moderation") or "it took too long"
            raise Failure(f"the last segments were not published: {why}")

    def _is_next(self, segment: Segment) -> bool:
        return bool(self._waiting) and self._waiting[0] is segment

    async def _upload(self, segment: Segment) -> bool:
        room, key, title = self._billing
        self._status.picture = segment.picture
        age = trio.current_time() - segment.taken_at
        content = segment.take, segment.index, segment.seconds, age, segment.files
        try:
            await self._link.upload(
                room, "segment", Upload(self._status.report(), *content, not self.claimed, key, title)
            )
        except Refused as refusal:
            self._failures += 1
            # A show on air rides out any outage, but one that cannot begin says so.
            if not refusal.is_passing or (not self.claimed and self._failures >= FIRST_ATTEMPTS):
                raise
            if self.claimed:
                self._status.fail("storage", refusal.message)
            await trio.sleep(RETRY_SECONDS)
            return False
        self._status.works("storage")
        self.claimed, self._sent_at = True, trio.current_time()
        return True
