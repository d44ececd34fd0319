"""Decides how a viewer gets from its cursor, or from nothing, to its bucket's live feed. It does no I/O.

A `CatchUp` looks at the room as this node has it, and yields steps for the session to take. The room may
move on during any of them, so each decision starts again from the viewer's position and bucket.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from hubbub_protocols.cursors import Cursor, Position

from ..rooms.batches import Batch, Line, fitting
from ..rooms.feed import Feed
from ..rooms.pacing import catch_up_allowance, sample
from ..rooms.room import Room
from ..store.log import PAGE


class Sync(NamedTuple):
    """Bring the room's window level with the store."""


@dataclass(slots=True)
class Read:
    """Read `count` entries of the log, from `offset` on, into `lines`."""

    offset: int
    count: int
    lines: Sequence[Line] = ()


class Outlast(NamedTuple):
    """See that the log has an entry later than this position."""

    position: Position


class Seat(NamedTuple):
    """Seat the user, in the bucket `wanted` if that has space."""

    wanted: int | None


class Send(NamedTuple):
    """Send the batch. After a `page`, wait until the viewer has read it, or stop if it is a poll."""

    batch: Batch
    page: bool = True


class Attach(NamedTuple):
    """Join the feed at the batch's end with no await first, or a line could slip in between."""

    feed: Feed
    batch: Batch
    worth_sending: bool = True


Step = Sync | Read | Outlast | Seat | Send | Attach


class CatchUp:
    def __init__(self, room: Room, user: str, viewer_rate: float) -> None:
        self._room = room
        self._user = user
        self._rate = viewer_rate

    def steps(self, cursor: Cursor | None, answer: bool) -> Iterator[Step]:
        """The last step is an `Attach`. Without `answer`, a cursor that is up to date gets no batch."""
        room = self._room
        if not room.window.lines:
            yield Sync()
        if cursor is None:
            feed = yield from self._feed_of_seat(None)
            yield Attach(feed, room.opening(feed))
            return
        self._position, self._bucket = cursor.position, cursor.bucket
        if answer:
            room.recount()
        if not (yield from self._resume(answer)):
            yield from self._start_again()

    def _feed_of_seat(self, wanted: int | None) -> Generator[Step, None, Feed]:
        while (bucket := self._room.seating.bucket_of(self._user)) is None:
            yield Seat(wanted)
        return self._room.feed(bucket)

    def _resume(self, answer: bool) -> Generator[Step, None, bool]:
        """Sends what was missed. It returns False if the log has no such position."""
        room, synced = self._room, False
        while True:
            position, feed = self._position, room.feed(self._bucket)
            seat = room.seating.bucket_of(self._user)
            if not (room.window.has(position) and position.offset >= feed.start):
                if (lines := (yield from self._lines_after(position))) is None:
                    return False
                if page := self._page(feed, lines):
                    yield self._send(page)
                continue
            behind = position.offset < feed.position.offset
            batch = feed.batch_after(position.offset) if behind else feed.batch(position, ())
            if batch.end.offset < feed.position.offset:
                yield self._send(batch)
            elif seat is None:
                yield Seat(self._bucket)  # only now, since merges on the way change the bucket
            elif seat == self._bucket:
                yield Attach(feed, batch, answer or batch.news or self._user in batch.named)
                return True
            elif not synced:
                synced = True
                yield Sync()  # the store may be ahead of this node by a merge
            else:
                # The place was taken, or another tab has a different one. The old bucket is sent up to here.
                yield self._send(batch, page=False)
                self._bucket, answer = seat, True

    def _send(self, batch: Batch, *, page: bool = True) -> Send:
        self._position = batch.end
        return Send(batch, page)

    def _lines_after(self, position: Position) -> Generator[Step, None, Sequence[Line] | None]:
        """Finds some of the lines that follow. It returns None if the log has no such position."""
        room = self._room
        for _ in range(2):
            window = room.window
            if window.has(position):
                return window.between(position.offset, position.offset + PAGE)
            if position.offset < window.first_offset:
                yield (read := Read(position.offset, min(PAGE, window.first_offset - position.offset + 1)))
                if read.lines[1:] and read.lines[0].position == position and window is room.window:
                    return read.lines[1:]
            yield Sync()  # the cursor may come from a node that has heard more than this one
        return () if room.window.has(position) else None

    def _page(self, feed: Feed, lines: Sequence[Line]) -> Batch | None:
        """Thins lines from before the feed's time as they would have been live, and stops at a merge."""
        if lines and (merge := lines[0].merge) and merge[0] == self._bucket:
            self._bucket = merge[1]
            return None
        lines = list(takewhile(lambda line: not line.merge or line.merge[0] != self._bucket, lines))
        if not lines:
            return None
        last = len(lines) < PAGE - 1 and fitting(lines, 0, len(lines)) == len(lines)
        lines = lines[: fitting(lines, 0, len(lines))]
        rate = self._rate
        kept = sample(lines, self._bucket, catch_up_allowance(lines, rate, last)) if rate else lines
        return feed.batch(lines[-1].position, kept, skipped=len(lines) - len(kept))

    def _start_again(self) -> Iterator[Step]:
        """Tells of a gap, with the recent lines that the viewer cannot have seen.

        A cursor's stamp must never go back. A poller may be passed to and fro between nodes that
        follow different histories, and only that stamp says what it has already seen.
        """
        room, lost = self._room, self._position
        if room.window.head.stamp <= lost.stamp:
            yield Outlast(lost)
            yield Sync()
        feed = yield from self._feed_of_seat(self._bucket)
        if feed.position.stamp <= lost.stamp:
            waiting = room.window.between(feed.position.offset, room.window.head.offset)
            if first := next((line for line in waiting if line.position.stamp > lost.stamp), None):
                yield Attach(feed, feed.batch(first.position, [first], gap=True))
                return
        unseen = [line for line in room.recent(feed) if line.position.stamp > lost.stamp]
        yield Attach(feed, feed.batch(feed.position, unseen, gap=True))
