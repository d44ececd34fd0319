"""One viewer: an identity, its rooms, and somewhere to write."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import trio

from hubbub_protocols.cursors import Cursor, Position
from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import Bye
from hubbub_protocols.wires import Wire

from ..api.identity import Identity
from .batches import Batch, Line, fitting
from .feed import FanOut, Feed, Member
from .pacing import catch_up_allowance, sample
from .room import Room
from .rooms import Rooms


class Sink(Protocol):
    on_overflow: Callable[[], None] | None

    def write(self, data: bytes) -> None: ...

    async def drained(self) -> None:
        """Wait until more may be written."""


class Channel(NamedTuple):
    """All that a transport tells a session. A `brief` one is a poll: one of many, and never a long one."""

    transport: str
    wire: Wire
    sink: Sink
    brief: bool = False


class Session:
    __slots__ = ("_joined", "_rooms", "_shared", "address", "beat", "channel", "ended", "identity", "scope")

    def __init__(
        self, identity: Identity, address: str, channel: Channel, rooms: Rooms, shared: FanOut
    ) -> None:
        self.identity = identity
        self.address = address
        self.channel = channel
        self.scope = trio.CancelScope()
        """Round the transport's work; cancelled when the session ends."""
        self.ended = False
        self.beat: Callable[[], None] | None = None
        """What the transport does at each heartbeat."""
        self._rooms = rooms
        self._shared = shared
        self._joined: dict[str, tuple[Room, Member]] = {}

    @property
    def rooms(self) -> list[str]:
        return list(self._joined)

    @property
    def behind(self) -> bool:
        """Whether some room has more to catch up on than has been sent."""
        return any(member.feed is None for _, member in self._joined.values())

    def tell(self, frame: object) -> None:
        if not self.ended:
            self.channel.sink.write(self.channel.wire.pack(frame))

    def refuse(self, refusal: Refusal, **details: str) -> None:
        self._shared.metrics.refusals.labels(refusal.code).inc()
        self.tell(refusal.frame() | details)

    def end(self, reason: str | None = None) -> None:
        """With a reason, the viewer is told it and asked to come back. Nothing is written after this."""
        if self.ended:
            return
        self.channel.sink.on_overflow = self.beat = None
        if reason:
            self._shared.metrics.byes.labels(reason).inc()
            self.tell(Bye(reason, reconnect=True))
        self.ended = True
        for name in self.rooms:
            self.leave(name)
        self.scope.cancel()

    def leave(self, name: str) -> None:
        if joined := self._joined.pop(name, None):
            room, member = joined
            member.detach()
            self._rooms.let_go(room, self.identity.user, linger=self.channel.brief)

    async def join_all(self, cursors: Mapping[str, Cursor | None], *, answer: bool = True) -> None:
        for name, cursor in cursors.items():
            await self.join(name, cursor, answer=answer)

    async def join(self, name: str, cursor: Cursor | None, *, answer: bool = True) -> None:
        """Access is the caller's to check. Without `answer`, a cursor that is up to date gets no batch."""
        if self.ended:
            return
        user, channel = self.identity.user, self.channel
        # Held before any earlier join is undone, so that the seat is not lost in between.
        room = self._rooms.hold(name, user)
        self.leave(name)
        member = Member(user, channel.wire, channel.sink.write)
        self._joined[name] = room, member
        try:
            if not room.window.lines:
                await room.request_sync().result()
            bucket = (
                await room.seating.bucket_of(user, cursor.bucket if cursor else None) if not self.ended else 0
            )
            await self._enter(room, member, bucket, cursor, answer)
        except BaseException:
            self.leave(name)
            raise
        if not channel.brief:
            await channel.sink.drained()

    async def _enter(
        self, room: Room, member: Member, bucket: int, cursor: Cursor | None, answer: bool
    ) -> None:
        """Send what the viewer has missed, as fast as it reads, until the feed can take over."""
        position, lost = cursor.position if cursor else None, None
        while not self.ended:
            feed = room.feed(bucket)
            if position is None:
                batch = room.after_gap(feed, lost) if lost else room.opening(feed)
            elif room.window.holds(position) and position.offset >= feed.start:
                behind = position.offset < feed.position.offset
                batch = feed.batch_after(position.offset) if behind else feed.batch(position, ())
            else:
                lines = await room.lines_after(position)
                if lines:
                    position = self._send_page(feed, lines)
                    if not await self._may_go_on():
                        return
                elif lines is None:
                    position, lost = None, position
                continue
            if batch.end.offset >= feed.position.offset:
                # Nothing has awaited since the batch was made, so no line can slip in between.
                feed.attach(member, batch.end.offset)
                if answer or batch.news or batch.names(member.user):
                    self._send(batch)
                return
            self._send(batch)
            position = batch.end
            if not await self._may_go_on():
                return

    def _send_page(self, feed: Feed, lines: Sequence[Line]) -> Position:
        """Lines from before the feed's time, thinned as they would have been live."""
        lines = lines[: fitting(lines, 0, len(lines))]
        rate = self._shared.config.viewer_rate
        kept = sample(lines, feed.bucket, catch_up_allowance(lines, rate)) if rate else lines
        self._send(feed.batch(lines[-1].position, kept, skipped=len(lines) - len(kept)))
        return lines[-1].position

    async def _may_go_on(self) -> bool:
        """A poll takes one page, and comes back for the next."""
        await trio.lowlevel.checkpoint()
        await self.channel.sink.drained()
        return not self.channel.brief

    def _send(self, batch: Batch) -> None:
        if not self.ended:
            self.channel.sink.write(batch.pack(self.channel.wire, self.identity.user))
