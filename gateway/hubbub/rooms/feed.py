"""One bucket of one room on this node: its viewers, and what they have yet to be sent."""

import sys
import time
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import attrgetter

import trio

from hubbub_protocols.cursors import Cursor, CursorCodec, Position
from hubbub_protocols.wires import Wire

from ..api.classes import SettingsFor
from ..cluster.switches import Switches
from ..config import RoomsConfig
from ..metrics import Metrics
from .batches import Batch, Line, fitting
from .pacing import Pacer
from .sinks import Sink, write_to_each
from .state_history import StateHistory
from .sweeper import Sweeper

LOST = -1
"""This is the offset of a member whose place in the log no longer exists."""
GONE = sys.maxsize
"""This is the offset of a member that has left, which a sweep under way may still come across."""

_offset = attrgetter("offset")
_sink = attrgetter("sink")
_wire = attrgetter("wire")
_standing = attrgetter("feed", "offset", "wire")


@dataclass(frozen=True, slots=True)
class FanOut:
    """Every feed on the node shares these."""

    config: RoomsConfig
    cursors: CursorCodec
    sweeper: Sweeper
    metrics: Metrics
    switches: Switches
    settings_for: SettingsFor
    now: Callable[[], float] = time.time
    """This is the clock by which session strings are dated."""

    def viewer_rate(self, room: str) -> float:
        return self.switches.viewer_rate(self.settings_for(room).viewer_rate)

    def count(self, batch: Batch, viewers: int) -> None:
        self.metrics.deliveries.inc(len(batch.lines) * viewers)
        if batch.skipped:
            self.metrics.drops.labels("sampled").inc(batch.skipped * viewers)
        if batch.gap:
            self.metrics.gaps.inc(viewers)


class Member:
    """One session in one room. It has been sent all that it should get up to `offset`."""

    __slots__ = ("feed", "offset", "poller", "sink", "user", "wire")

    def __init__(self, user: str, wire: Wire, sink: Sink, poller: Hashable = None) -> None:
        self.user = user
        self.poller = poller
        """For a poll, this is the same as in the viewer's other polls."""
        self.wire = wire
        self.sink = sink
        self.offset = GONE
        self.feed: Feed | None = None

    def detach(self) -> None:
        if self.feed:
            del self.feed.members[self]
        self.feed, self.offset = None, GONE


class Feed:
    def __init__(
        self,
        room: str,
        bucket: int,
        position: Position,
        shared: FanOut,
        state_history: StateHistory | None = None,
    ) -> None:
        self._state_history = state_history
        self.room = room
        self.bucket = bucket
        self.members: dict[Member, None] = {}
        self.visited = True
        """It is true if anyone has come since the last round of upkeep."""
        self._shared = shared
        self._begin_at(position)

    def _begin_at(self, position: Position) -> None:
        self.start = position.offset
        """Any member at or after this offset can be served."""
        self.position = self._head = position
        """The pacer has let the log through this far."""
        self._pacer = Pacer(self.bucket)
        self._offered: list[int] = []
        self._released: list[Line] = []
        self._told_all = self._tell_all = position.offset
        self._batches: dict[int, Batch] = {}
        self.opening: tuple[int, Batch] | None = None
        """The room keeps the current batch for newcomers here, with the count of viewers that it states."""

    def restart(self, position: Position) -> None:
        """The log was replaced: everyone is told of a gap, and goes on from `position`."""
        self._begin_at(position)
        for member in self.members:
            member.offset = LOST
        self._shared.sweeper.sweep(self)

    def attach(self, member: Member, offset: int) -> None:
        self.members[member] = None
        member.feed, member.offset = self, offset

    def offer(self, lines: Sequence[Line]) -> None:
        bucket = self.bucket
        mine = [line for line in lines if line.reaches(bucket) or line.users or line.gap]
        self._offered += map(_offset, mine)
        self._head = lines[-1].position
        was_waiting = self._pacer.waiting
        self._pacer.add(mine)
        if not was_waiting and self.release():
            self._shared.sweeper.pace(self)

    def hand_over(self, target: "Feed") -> None:
        """Send all that this bucket is owed at once, and move its members to the one it has merged into."""
        self.release(paced=False)
        while behind := [member for member in self.members if member.offset < self.position.offset]:
            self.serve(behind)
        for member in list(self.members):
            offset = member.offset
            member.detach()
            target.attach(member, offset)

    def release(self, paced: bool = True) -> bool:
        """Let through what is due, and say whether more is waiting."""
        config = self._shared.config
        due = self._pacer.release(trio.current_time(), self._shared.viewer_rate(self.room) if paced else 0)
        waiting = self._pacer.waiting
        if waiting and not due:
            return True
        self._released += (
            line for line in due if line.json or line.gap
        )  # one deleted in the queue is skipped
        self.position = due[-1].position if waiting else self._head
        self.drop_batches()
        if any(line.reaches(self.bucket) for line in due):
            self._told_all = self.position.offset
        elif self.position.offset - self._told_all > config.log_size // 4:
            # A quiet bucket's cursors would be trimmed from a busy log, and a resume would say `gap`.
            self._told_all = self._tell_all = self.position.offset
        elif not due:
            return waiting
        self._shared.sweeper.sweep(self)
        return waiting

    def drop_batches(self) -> None:
        self._batches, self.opening = {}, None

    def forget(self, offset: int) -> None:
        """Drop what was let through up to `offset`."""
        offset = min(offset, self.position.offset)
        if count := bisect_right(self._offered, offset):
            self.start = self._offered[count - 1]
            del self._offered[:count]
            del self._released[: bisect_right(self._released, offset, key=_offset)]
            self._batches = {}

    def batch(self, end: Position, lines: Sequence[Line], **notes: int) -> Batch:
        return Batch(
            self._shared.cursors, Cursor(self.room, end, self.bucket), lines, self._state_history, **notes
        )

    def batch_after(self, offset: int) -> Batch:
        """Returns the next batch for a member at `offset`, which is before `position`."""
        if (batch := self._batches.get(offset)) is None:
            released, offered = self._released, self._offered
            first = bisect_right(released, offset, key=_offset)
            stop = fitting(released, first, len(released))
            end = self.position if stop == len(released) else released[stop - 1].position
            skipped = bisect_right(offered, end.offset) - bisect_right(offered, offset) - (stop - first)
            batch = self.batch(end, released[first:stop], skipped=skipped, gap=offset < self.start)
            batch.news |= offset < self._tell_all
            self._batches[offset] = batch
        return batch

    def serve(self, members: Iterable[Member]) -> None:
        """This is the hot path. Neighbours are nearly always at one offset and wire, and share bytes."""
        groups: dict[tuple[Feed | None, int, Wire], list[Member]] = {}
        for standing, neighbours in groupby(members, _standing):
            groups.setdefault(standing, []).extend(neighbours)
        for (feed, offset, wire), group in groups.items():
            if feed is self and offset < self.position.offset:
                self._send(self.batch_after(offset), wire, group)

    def _send(self, batch: Batch, wire: Wire, members: list[Member]) -> None:
        end = batch.end.offset
        if end < self.position.offset:
            # Megabytes at once would make a healthy viewer look like one that has stopped reading.
            self._shared.sweeper.sweep_later(self)
        for member in members:
            member.offset = end
        # Each member's user is one more read from cold memory, so it is left alone if it can be.
        named = [member for member in members if member.user in batch.named] if batch.named else []
        for member in named:
            batch.send(wire, [member.sink], member.user)
        if named:
            members = [member for member in members if member.user not in batch.named]
        others = list(map(_sink, members)) if batch.news else []
        if others:
            batch.send(wire, others)
        if viewers := len(named) + len(others):
            self._shared.count(batch, viewers)
            if batch.lines:
                self._shared.metrics.latency.observe(
                    max(0, time.time() - batch.lines[0].position.stamp / 1e6)
                )


class Announcement:
    """One frame for some members, which the sweeper spreads out like any batch."""

    def __init__(self, frame: object, members: list[Member]) -> None:
        self.members = members
        self._pack = cache(lambda wire: wire.pack(frame))

    def serve(self, members: Iterable[Member]) -> None:
        for wire, neighbours in groupby(members, _wire):
            write_to_each([member.sink for member in neighbours if member.feed], self._pack(wire))
