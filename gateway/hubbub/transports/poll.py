"""Long-polling. Each poll is a short session, so any node can serve the next."""

import random
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import quart
import trio

from hubbub_protocols.codecs import Codec
from hubbub_protocols.cursors import CursorCodec
from hubbub_protocols.errors import Refusal
from hubbub_protocols.wires import BARE

from ..budget.meter import current_meter
from ..rooms.batches import BATCH_BYTES, Batch
from ..rooms.sinks import send_nothing
from ..sessions.identities import Identities
from ..sessions.open_sessions import Sessions
from ..sessions.session import Channel, Session
from .connection import CHUNK, Connection, Patience
from .gate import Asking, Gate, Ticket
from .heads import response
from .http import accepted_codec, asking_of, only_get, respond

PATH = "/v1/poll"
MAX_WAIT = 25
# Answering a viewer only this often, for each open poll, keeps polling to a fraction of the loop's
# time, and makes each answer carry more.
PAUSE_PER_POLL = 0.002
MAX_PAUSE = 0.8


class _Answer:
    """A sink that collects encoded frames."""

    __slots__ = ("frames", "on_overflow", "ready", "size")
    context = b""
    send_now = staticmethod(send_nothing)

    def __init__(self) -> None:
        self.frames: list[bytes] = []
        self.size = 0
        self.ready = trio.Event()
        self.on_overflow: Callable[[], None] | None = None

    def write(self, data: bytes) -> None:
        self.frames.append(data)
        self.size += len(data)
        self.ready.set()

    def take(self) -> list[bytes]:
        """Removes the frames so far, which then do not count as news."""
        frames, self.frames, self.ready = self.frames, [], trio.Event()
        return frames

    async def drained(self) -> None:
        pass


@dataclass(eq=False)
class Polls:
    _gate: Gate
    _sessions: Sessions
    _identities: Identities
    _cursors: CursorCodec
    _patience: Patience
    _open: int = 0

    async def serve_direct(self, connection: Connection, asking: Asking, headers: dict[str, str]) -> None:
        """The usual path, at a quarter of the cost: a connection that Hypercorn has not been given."""
        codec = accepted_codec(asking)
        connection.write(
            response(200, await self._answer(asking, codec), {"Content-Type": codec.media_type, **headers})
        )

    async def view(self) -> quart.Response:
        only_get()
        asking = asking_of(quart.request)
        codec = accepted_codec(asking)
        return respond(await self._answer(asking, codec), codec)

    async def _answer(self, asking: Asking, codec: Codec) -> bytes:
        deadline = trio.current_time() + (wait := _wait_of(asking))
        ticket = await self._gate.admit(asking, polling=True, patient=wait > 0)
        answer = _Answer()
        channel = Channel("poll", BARE[codec], answer, brief=True)
        waits = ticket.returning and all(ticket.rooms.values())
        renewals: list[bytes] = []
        self._open += 1
        try:
            with ticket.open(self._sessions, channel) as session, session.scope:
                if ticket.returning and self._renew(session, asking, ticket):
                    renewals = answer.take()
                if waits and (pause := self._pause(ticket)) > 0:
                    await trio.sleep_until(min(deadline, trio.current_time() + pause))
                if not ticket.returning:
                    session.tell(self._identities.hello(ticket.identity))
                await self._join_while_there_is_room(session, ticket, answer)
                if ticket.returning:
                    await self._sessions.greetings.on_return(session)
                if waits and not (answer.frames or session.behind):
                    with trio.move_on_at(deadline):
                        await answer.ready.wait()
        finally:
            self._open -= 1
        return codec.array(renewals + answer.frames)

    def _renew(self, session: Session, asking: Asking, ticket: Ticket) -> bool:
        """Signs afresh what an extra secret has signed, since a poller would keep that past a rotation."""
        cursors = filter(None, asking.each("cursor"))
        if not (
            self._identities.is_outgoing(asking.session or "") or any(map(self._cursors.is_outgoing, cursors))
        ):
            return False
        session.tell(self._identities.hello(ticket.identity))
        for cursor in filter(None, ticket.rooms.values()):
            session.send(Batch(self._cursors, cursor, ()))
        return True

    async def _join_while_there_is_room(self, session: Session, ticket: Ticket, answer: _Answer) -> None:
        """The rooms that do not fit are left for the next poll, which begins with another of them."""
        meter, most = current_meter(), self._patience.backlog_bytes // 2
        rooms = deque(ticket.rooms.items())
        if ticket.returning and len(rooms) > 1:
            rooms.rotate(random.randrange(len(rooms)))
        holding = meter.holding(partial(_give_up, session, answer))
        try:
            for room, cursor in rooms:
                if not (answer.size > most or (answer.size > BATCH_BYTES and meter.owes)):
                    await session.join(room, cursor, answer=not ticket.returning)
                    if answer.size > CHUNK:
                        holding.resize(answer.size)
                elif cursor and not ticket.returning:
                    session.send(Batch(self._cursors, cursor, ()))
        finally:
            holding.resize(0)

    def _pause(self, ticket: Ticket) -> float:
        """Counted from the viewer's newest line, so one who is catching up, or in a quiet room, has none."""
        newest = max((cursor.position.stamp for cursor in ticket.rooms.values() if cursor), default=0)
        return pause_for(self._open) - max(0, time.time() - newest / 1e6)


def _give_up(session: Session, answer: _Answer) -> None:
    """The viewer's cursors have not moved, so it loses nothing."""
    answer.frames.clear()
    session.end("rate_limited", retry_after=1)


def pause_for(open_polls: int) -> float:
    return min((open_polls - 1) * PAUSE_PER_POLL, MAX_PAUSE)


def _wait_of(asking: Asking) -> float:
    with suppress(ValueError):
        if (wait := float(asking.query.get("wait", MAX_WAIT))) >= 0:
            return min(wait, MAX_WAIT)
    raise Refusal("bad_request", f"`wait` is a number of seconds, from 0 to {MAX_WAIT}")
