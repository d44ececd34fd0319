"""One viewer: an identity, its rooms, and somewhere to write."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import trio

from hubbub_protocols.cursors import Cursor
from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import Bye
from hubbub_protocols.wires import Wire

from ..api.identity import Identity
from ..budget import tariff
from ..budget.accounts import STRAIN_TO_CLOSE
from ..budget.meter import current_meter
from ..rooms.batches import Batch
from ..rooms.feed import FanOut, Member
from ..rooms.open_rooms import Rooms
from ..rooms.room import Room
from ..rooms.seating import ONLOOKER
from ..rooms.sinks import Sink
from .catch_up import Attach, CatchUp, Outlast, Read, Seat, Send, Step, Sync


class Channel(NamedTuple):
    """It is all that a transport tells a session. A `brief` one is a poll: one of many, and never long."""

    transport: str
    wire: Wire
    sink: Sink
    brief: bool = False
    onlooker: bool = False
    """It takes no seat, so it is not counted, and is sent no event that is only for its user."""


class Session:
    __slots__ = (
        "_greet",
        "_joined",
        "_rooms",
        "_shared",
        "address",
        "beat",
        "channel",
        "ended",
        "farewell",
        "identity",
        "meter",
        "moving",
        "opened_at",
        "scope",
    )

    def __init__(
        self,
        identity: Identity,
        address: str,
        channel: Channel,
        opened_at: float,
        rooms: Rooms,
        shared: FanOut,
        greet: "Callable[[Session, str], Awaitable[None]] | None" = None,
    ) -> None:
        self.identity = identity
        self.address = address
        self.opened_at = opened_at
        """This is when its session string was made, or else when it was let in."""
        self.channel = channel
        self.meter = current_meter()
        self.scope = trio.CancelScope()
        """It lies round the transport's work, and is cancelled when the session ends."""
        self.ended = False
        self.moving = False
        """It is true when the viewer is about to go on elsewhere, from its cursors."""
        self.farewell: Bye | None = None
        self.beat: Callable[[], None] | None = None
        """The transport does this at each heartbeat."""
        self._rooms = rooms
        self._shared = shared
        self._greet = greet
        self._joined: dict[str, tuple[Room, Member]] = {}

    @property
    def rooms(self) -> list[str]:
        return list(self._joined)

    @property
    def behind(self) -> bool:
        """Says whether some room has more to catch up on than has been sent."""
        return any(member.feed is None for _, member in self._joined.values())

    @property
    def _seated_as(self) -> str:
        return ONLOOKER if self.channel.onlooker else self.identity.user

    def tell(self, frame: object) -> None:
        if not self.ended:
            self.channel.sink.write(self.channel.wire.pack(frame))

    def refused(self, refusal: Refusal, **details: str) -> dict[str, Any]:
        """Counts a refusal, and gives its frame."""
        self._shared.metrics.refusals.labels(refusal.code).inc()
        return refusal.frame() | details

    def end(
        self, reason: str | None = None, *, reconnect: bool = True, retry_after: float | None = None
    ) -> None:
        """With a reason, the viewer is told it and whether to come back. Nothing is written after this."""
        if self.ended:
            return
        self.channel.sink.on_overflow = self.beat = None
        if reason:
            self._shared.metrics.byes.labels(reason).inc()
            self.farewell = Bye(reason, reconnect, retry_after)
            self.tell(self.farewell)
        self.ended = True
        for name in self.rooms:
            self.leave(name, linger=True)
        self.scope.cancel()

    def end_over_budget(self) -> None:
        self.end("rate_limited", retry_after=STRAIN_TO_CLOSE)

    def end_as_too_slow(self) -> None:
        self.end("slow_consumer")

    def leave(self, name: str, *, linger: bool = False) -> None:
        if joined := self._joined.pop(name, None):
            room, member = joined
            member.detach()
            self._rooms.leave(room, member.user, linger=linger)

    async def join_all(self, cursors: Mapping[str, Cursor | None], *, answer: bool = True) -> None:
        for name, cursor in cursors.items():
            await self.join(name, cursor, answer=answer)

    async def join(self, name: str, cursor: Cursor | None, *, answer: bool = True) -> None:
        """Access is the caller's to check."""
        if self.ended:
            return
        user, channel = self._seated_as, self.channel
        # It is entered before any earlier join is undone, so that the seat is not lost in between.
        room = self._rooms.enter(name, user)
        self.leave(name)
        member = Member(user, channel.wire, channel.sink, (user, self.opened_at) if channel.brief else None)
        self._joined[name] = room, member
        try:
            await self._pay_for(room, cursor)
            await self._catch_up(room, member, cursor, answer)
        except BaseException:
            self.leave(name, linger=True)
            raise
        if room.totals and not self.ended:
            room.totals.tell(member, None if answer else self.opened_at)
        if answer and self._greet:
            await self._greet(self, name)
        await channel.sink.drained()

    async def _catch_up(self, room: Room, member: Member, cursor: Cursor | None, answer: bool) -> None:
        for step in CatchUp(room, member.user, self._shared.viewer_rate(room.name)).steps(cursor, answer):
            if self.ended or not await self._take(step, room, member):
                return

    async def _take(self, step: Step, room: Room, member: Member) -> bool:
        """Returns whether the catch-up goes on."""
        match step:
            case Sync():
                await room.request_sync().result()
            case Seat(wanted):
                await room.seating.seat(member.user, wanted)
            case Attach(feed, batch, worth_sending):
                feed.attach(member, batch.end.offset)
                if worth_sending:
                    self.send(batch)
            case Read():
                step.lines = await room.read(step.offset, step.count)
            case Send(batch, page):
                self.send(batch)
                return not page or await self._may_go_on()
            case Outlast(position):
                await room.outlast(position)
        return True

    async def _pay_for(self, room: Room, cursor: Cursor | None) -> None:
        """This comes first, or a flood of joins would all be at the store before any had paid."""
        if (meter := current_meter()).payers:
            window = room.window
            opens = not window.lines and len(room.seating) == 1
            if opens or (cursor and window.lines and cursor.position.offset < window.first_offset):
                await meter.pace(tariff.LOG_PAGE, patient=True)
            meter.charge("work", tariff.JOIN)

    def send(self, batch: Batch) -> None:
        if not self.ended:
            self._shared.count(batch, 1)
            batch.send(self.channel.wire, [self.channel.sink], self._seated_as)

    async def _may_go_on(self) -> bool:
        """Wait for the viewer to read a page of catch-up. A poll takes one, and comes back for the next."""
        await trio.lowlevel.checkpoint()
        await self.channel.sink.drained()
        if not (self.channel.brief or self.ended or self.moving):
            await current_meter().pace(tariff.LOG_PAGE, patient=True)
        return not (self.channel.brief or self.ended or self.moving)
