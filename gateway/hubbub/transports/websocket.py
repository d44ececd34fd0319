"""Hubbub's own protocol on a WebSocket."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import quart
import trio

from hubbub_protocols.codecs import JSON, MSGPACK, MSGPACK_SUBPROTOCOL
from hubbub_protocols.commands import Command, CommandParser
from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import Ping
from hubbub_protocols.wires import WEBSOCKET, Wire, deflating

from ..budget import tariff
from ..budget.meter import current_meter
from ..sessions.identities import Identities
from ..sessions.open_sessions import Sessions
from ..sessions.session import Channel, Session
from .commands import CommandQueue, Commands
from .connection import Connection
from .gate import Asking, Gate, Ticket
from .http import asking_of
from .sockets import MAX_FRAGMENTS, Conversation, Socket, Sockets, Upgrade

PATH = "/v1/ws"
SILENT_HEARTBEATS = 2.5  # checked at each heartbeat, so it is the third that finds it


@dataclass(eq=False)
class WebSockets:
    _gate: Gate
    _sockets: Sockets
    _sessions: Sessions
    _identities: Identities
    _commands: Commands
    _heartbeat: float

    async def admit_upgrade(self, connection: Connection, asking: Asking) -> Upgrade:
        """A refusal is the door's to answer."""
        response, msgpack, deflate = self._sockets.accept(asking.headers)
        conversation = await self._admit(asking, msgpack, response)
        return self._sockets.serve_direct(connection, conversation, deflate)

    async def serve_asgi(self) -> None:
        asking = asking_of(quart.websocket)
        self._gate.check_origin(asking)
        msgpack = MSGPACK_SUBPROTOCOL in quart.websocket.requested_subprotocols
        converse = await self._admit(asking, msgpack)
        await self._sockets.serve_asgi(converse, MSGPACK_SUBPROTOCOL if msgpack else None)

    async def _admit(self, asking: Asking, msgpack: bool, response: bytes = b"") -> Conversation:
        """The handshake's `response` will share a packet with the hello."""
        ticket = await self._gate.admit(asking)
        wire = WEBSOCKET[MSGPACK if msgpack else JSON]
        return _Conversation(self, ticket, wire, asking.query.get("beat") == "1", response)


class _Conversation:
    """One socket's session. What only its opening needs is dropped after that."""

    __slots__ = ("_opening", "_pings", "_session", "_socket", "_transport")

    def __init__(
        self, transport: WebSockets, ticket: Ticket, wire: Wire, pings: bool, response: bytes
    ) -> None:
        self._transport = transport
        self._pings = pings
        self._opening = ticket, wire, response

    async def __call__(self, socket: Socket) -> None:
        self._socket = socket
        with self._open() as self._session, self._session.scope:
            await self._session.join_all(self._opening[0].rooms)
            del self._opening
            # Nothing was read during the catch-up, however long it took.
            socket.connection.heard_at = trio.current_time()
            self._session.beat = self._beat
            commands = CommandQueue(self._transport._commands, self._session)
            parser = self._transport._commands.dispatch.parser
            while True:
                message = await socket.receive()
                await current_meter().pace(tariff.COMMAND)  # before decoding, which can cost the most
                # In no variable, or an idle socket would keep its last command, which can take megabytes.
                await commands.put(_command_of(parser, message), len(message))

    def _open(self) -> AbstractContextManager[Session, bool]:
        (ticket, wire, response), sink = self._opening, self._socket.sink
        sink.write(response + wire.pack(self._transport._identities.hello(ticket.identity)))
        channel = Channel("websocket", deflating(wire, self._socket.deflation), sink)
        return ticket.open(self._transport._sessions, channel)

    def _beat(self) -> None:
        """Browsers answer pings outside the page, so a tab whose timers are throttled stays connected."""
        socket, session = self._socket, self._session
        if trio.current_time() - socket.connection.heard_at > SILENT_HEARTBEATS * self._transport._heartbeat:
            return session.end("silent")
        if socket.is_shredded:
            refusal = Refusal("too_large", f"a message has at most {MAX_FRAGMENTS} fragments")
            session.tell(session.refused(refusal))
            return session.end()
        if socket.frames:
            socket.sink.write(session.channel.wire.heartbeat)
        if self._pings:
            session.tell(Ping())
        return None


def _command_of(parser: CommandParser, message: str | bytes) -> Command | Refusal:
    try:
        return parser.parse(message, JSON if isinstance(message, str) else MSGPACK)
    except Refusal as refusal:
        return refusal
