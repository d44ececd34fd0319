"""Brings a viewer from its cursor, or from nothing, to its bucket's live feed."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Protocol

from hubbub_protocols.cursors import Cursor

from ..rooms.batches import Batch, Line, fitting
from ..rooms.feed import FanOut, Feed, Member
from ..rooms.pacing import catch_up_allowance, sample
from ..rooms.room import Room
from ..store.log import PAGE


class Viewer(Protocol):
    ended: bool

    def send(self, batch: Batch) -> None: ...

    async def may_go_on(self) -> bool: ...


class Entrance:
    """The log may move at any await, so each step starts again from the viewer's position and bucket."""

    def __init__(self, viewer: Viewer, room: Room, member: Member, shared: FanOut) -> None:
        self._viewer = viewer
        self._room = room
        self._member = member
        self._shared = shared

    async def run(self, cursor: Cursor | None, answer: bool) -> None:
        """Without `answer`, a cursor that is up to date gets no batch."""
        if not self._room.window.lines:
            await self._room.request_sync().result()
        lost = None
        if cursor:
            self._position, self._bucket = cursor.position, cursor.bucket
            if answer:
                self._room.recount()
            if await self._resume(answer):
                return
            lost = self._position
            await self._room.outlast(lost)
        if (bucket := await self._seat(self._bucket if cursor else None)) is not None:
            feed = self._room.feed(bucket)
            self._attach(feed, self._room.after_gap(feed, lost) if lost else self._room.opening(feed), True)

    async def _seat(self, resumed: int | None) -> int | None:
        """The user's bucket, or None if the viewer has gone meanwhile."""
        seating, user = self._room.seating, self._member.user
        if not self._viewer.ended and seating.bucket_of(user) is None:
            await seating.seat(user, resumed)
        return None if self._viewer.ended else seating.bucket_of(user)

    async def _resume(self, answer: bool) -> bool:
        """Send what was missed, as fast as the viewer reads. False if the log has no such position."""
        room, synced = self._room, False
        while not self._viewer.ended:
            position, feed = self._position, room.feed(self._bucket)
            seat = room.seating.bucket_of(self._member.user)
            if not (room.window.holds(position) and position.offset >= feed.start):
                if (lines := await room.lines_after(position)) is None:
                    return False
                if (page := self._page(feed, lines)) and not await self._send_page(page):
                    break
                continue
            behind = position.offset < feed.position.offset
            batch = feed.batch_after(position.offset) if behind else feed.batch(position, ())
            if batch.end.offset < feed.position.offset:
                if not await self._send_page(batch):
                    break
            elif seat is None:
                await self._seat(self._bucket)  # only now, since merges on the way change the bucket
            elif seat == self._bucket:
                self._attach(feed, batch, answer)
                break
            elif not synced:
                synced = True
                await room.request_sync().result()  # the store may be ahead of this node by a merge
            else:
                # The place was taken, or another tab has a different one. The old bucket is sent up to here.
                self._viewer.send(batch)
                self._position, self._bucket, answer = batch.end, seat, True
        return True

    def _page(self, feed: Feed, lines: Sequence[Line]) -> Batch | None:
        """Lines from before the feed's time, thinned as they would have been live, up to a merge."""
        if lines and (merge := lines[0].merge) and merge[0] == self._bucket:
            self._bucket = merge[1]
            return None
        lines = list(takewhile(lambda line: not line.merge or line.merge[0] != self._bucket, lines))
        if not lines:
            return None
        last = len(lines) < PAGE - 1 and fitting(lines, 0, len(lines)) == len(lines)
        lines = lines[: fitting(lines, 0, len(lines))]
        rate = self._shared.switches.viewer_rate
        kept = sample(lines, self._bucket, catch_up_allowance(lines, rate, last)) if rate else lines
        return feed.batch(lines[-1].position, kept, skipped=len(lines) - len(kept))

    async def _send_page(self, batch: Batch) -> bool:
        self._viewer.send(batch)
        self._position = batch.end
        return await self._viewer.may_go_on()

    def _attach(self, feed: Feed, batch: Batch, answer: bool) -> None:
        """Nothing may have awaited since the batch was made, or a line could slip in between."""
        feed.attach(self._member, batch.end.offset)
        if answer or batch.news or self._member.user in batch.named:
            self._viewer.send(batch)
