"""An Engine.IO session on one transport, as its application sees it."""

import math
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio

from hubbub_protocols import engineio
from hubbub_protocols.deflate import Deflation
from hubbub_protocols.engineio import Heartbeat, Packet, Polling, State, Timing

from ...budget.meter import Holding, Meter, current_meter
from ...rooms.sinks import Sink, send_nothing
from ...sessions.blame import Interruption
from ...sessions.identities import Arrival
from ...tasks import Nudge
from ..connection import CHUNK
from ..sockets import Socket

UPGRADE_SECONDS = 10
# The client may be about to say `5`, after which its polls are refused.
NOOP_SECONDS = 0.05


class Upgraded(Interruption):
    """All that came by polling has been received. The application now returns what it needs to go on."""


class Link:
    """Its application is cancelled when it closes."""

    __slots__ = ("address", "arrival", "deflation", "heartbeat", "scope", "sink")
    sink: Sink
    """Takes what `wrap` gives."""

    def __init__(self, arrival: Arrival, timing: Timing) -> None:
        self.arrival = arrival
        self.address = arrival.address
        self.deflation: Deflation | None = None
        self.heartbeat = Heartbeat(timing, trio.current_time())
        self.scope = trio.CancelScope()

    @staticmethod
    def wrap(packet: bytes) -> bytes:
        return packet

    def send(self, message: str | bytes) -> None:
        self.write(engineio.encode_message(message))

    def write(self, packet: bytes) -> None:
        self.sink.write(self.wrap(packet))

    async def receive(self) -> str | bytes:
        """Raises Upgraded or PeerError."""
        raise NotImplementedError

    def beat(self, now: float) -> None:
        if self.heartbeat.is_dead(now):
            self.scope.cancel()
        elif self.heartbeat.should_ping(now):
            self.write(engineio.PING.encode())

    def _is_message(self, packet: Packet) -> bool:
        """Any other packet is dealt with here."""
        if packet.kind == engineio.PONG:
            self.heartbeat.pong(trio.current_time())
        elif packet.kind == engineio.CLOSE:
            self.scope.cancel()
        return packet.kind == engineio.MESSAGE


Application = Callable[[Link, bytes | None], Awaitable[bytes | None]]
"""Is given what it returned on `Upgraded`, perhaps on another node. The session ends when it returns."""


class SocketLink(Link):
    __slots__ = ("_socket",)
    wrap = staticmethod(engineio.as_websocket_frame)

    def __init__(self, arrival: Arrival, timing: Timing, socket: Socket) -> None:
        super().__init__(arrival, timing)
        self._socket = socket
        self.sink = socket.sink
        self.deflation = socket.deflation

    async def receive(self) -> str | bytes:
        while not self._is_message(packet := engineio.parse_packet(await self._socket.receive())):
            pass
        return packet.data

    def beat(self, now: float) -> None:
        if self._socket.is_shredded:
            self.scope.cancel()
        super().beat(now)


class Mailbox:
    """A polling session's sink."""

    context = b""
    send_now = staticmethod(send_nothing)

    def __init__(self, backlog_bytes: int, hold: Callable[[], Holding]) -> None:
        self.machine = Polling(deque())
        self.on_overflow: Callable[[], None] | None = None
        self.urgent = False
        """Whether something waits that is not merely more of a room's chat."""
        self.changed = Nudge()
        self._backlog_bytes = backlog_bytes
        self._unremarkable = min(CHUNK, backlog_bytes)
        self._hold = hold
        self._holding: Holding | None = None
        self._taken = trio.Event()

    @property
    def state(self) -> State:
        return self.machine.state(trio.current_time())

    def write(self, data: bytes) -> None:
        if not self.machine.packets:
            self.changed()
        self.machine.push(data)
        if self.machine.size > self._unremarkable:
            self._note_backlog(self.machine.size - len(data))

    def _note_backlog(self, before: int) -> None:
        if before > self._backlog_bytes and (notify := self.on_overflow):
            self.on_overflow = None
            notify()
        self._holding = self._holding or self._hold()
        self._holding.resize(self.machine.size)

    def release(self) -> None:
        if self._holding:
            self._holding.resize(0)
            self._holding = None

    async def drained(self) -> None:
        while self.machine.size > CHUNK and self.state not in (State.UPGRADED, State.CLOSED):
            await self._taken.wait()

    def note_taken(self) -> None:
        self.release()
        if self.machine.size > self._unremarkable:
            self._note_backlog(0)
        self._taken.set()
        self._taken = trio.Event()


class PollingLink(Link):
    __slots__ = ("_answered_at", "_inbox", "_posts", "ended", "last_poll", "mailbox", "meter", "parting")

    def __init__(self, arrival: Arrival, timing: Timing, backlog_bytes: int) -> None:
        super().__init__(arrival, timing)
        self.meter: Meter = current_meter().fork(same_client=False)
        self.meter.on_exhausted = self.abort
        self.sink = self.mailbox = Mailbox(backlog_bytes, partial(self.meter.holding, self.abort))
        self._posts, self._inbox = trio.open_memory_channel[str | bytes](0)
        self._answered_at = -math.inf
        self.last_poll = "", ""
        """The node that it came through, and the client's mark on it."""
        self.ended = trio.Event()
        self.parting: bytes | None = None
        """What the application returned."""

    def write(self, packet: bytes) -> None:
        self.mailbox.write(packet)
        self.mailbox.urgent = True
        self.mailbox.changed()

    async def receive(self) -> str | bytes:
        try:
            return await self._inbox.receive()
        except trio.EndOfChannel:
            raise Upgraded from None

    async def poll(self, most: int, pause: float) -> bytes | None:
        """None if the session was upgraded meanwhile. Chat alone is sent only once in a `pause`."""
        mailbox, machine = self.mailbox, self.mailbox.machine
        machine.begin_poll()
        began_probed = mailbox.state is State.PROBED
        try:
            if began_probed and not machine.packets:
                await trio.sleep(NOOP_SECONDS)
            while mailbox.state in (State.POLLING, State.CLAIMED):
                left = self._answered_at + pause - trio.current_time() if machine.packets else math.inf
                if left <= 0 or mailbox.urgent or len(machine.packets) >= most or machine.size > CHUNK:
                    break
                await mailbox.changed.wait(left)
        except trio.Cancelled:
            self.abort()  # a client that has given up on a poll has given up on the session
            raise
        if mailbox.state is State.UPGRADED:
            return None
        payload = machine.end_poll(most)
        self._answered_at = -math.inf if mailbox.urgent else trio.current_time()
        mailbox.urgent = bool(machine.packets)
        mailbox.note_taken()
        return payload

    async def post(self, body: bytes) -> None:
        """Waits until the application has taken the messages."""
        machine = self.mailbox.machine
        machine.begin_post()
        try:
            with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
                for packet in engineio.parse_payload(body):
                    if self._is_message(packet):
                        await self._posts.send(packet.data)
        finally:
            machine.posted = False

    def claim(self) -> bool:
        return self.mailbox.machine.claim(trio.current_time(), UPGRADE_SECONDS)

    def probe(self) -> bool:
        self.mailbox.changed()
        return self.mailbox.machine.probe(trio.current_time())

    async def upgrade(self) -> bool:
        """Waits for the application to return."""
        if not self.mailbox.machine.upgrade(trio.current_time()):
            return False
        self.mailbox.note_taken()
        self._posts.close()
        await self.ended.wait()
        return True

    def abort(self, last_words: str = "") -> None:
        """`last_words` are for a poll that is open."""
        self.scope.cancel()
        self.end()
        machine = self.mailbox.machine
        machine.packets.clear()
        if last_words and machine.polled:
            machine.push(last_words.encode())

    def end(self) -> None:
        self.mailbox.machine.close()
        self.mailbox.changed()
        self._inbox.close()
        self.ended.set()
