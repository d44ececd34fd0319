"""Hubbub's own protocol on a WebSocket."""

from dataclasses import dataclass
from functools import partial

import quart
import trio

from hubbub_protocols.codecs import JSON, MSGPACK, MSGPACK_SUBPROTOCOL
from hubbub_protocols.commands import Command, parse_command
from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import Ping
from hubbub_protocols.handshake import accept
from hubbub_protocols.wires import WEBSOCKET, Wire

from ..budget import tariff
from ..budget.meter import current_meter
from ..sessions.identities import Identities
from ..sessions.open_sessions import Sessions
from ..sessions.session import Channel, Session
from .commands import CommandQueue, Commands
from .connection import Connection
from .gate import Asking, Gate, Ticket
from .http import asking_of
from .sockets import MAX_FRAGMENTS, Conversation, Socket, Sockets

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

    async def serve_upgrade(self, connection: Connection, asking: Asking) -> None:
        """A refusal is the door's to answer."""
        response, msgpack = accept(asking.headers)
        converse = await self._admit(asking, msgpack, response)
        asking.forget()
        await self._sockets.serve_direct(connection, converse)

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
        return partial(self._converse, ticket, wire, asking.query.get("beat") == "1", response)

    async def _converse(
        self, ticket: Ticket, wire: Wire, pings: bool, response: bytes, socket: Socket
    ) -> None:
        channel = Channel("websocket", wire, socket.sink)
        socket.sink.write(response + wire.pack(self._identities.hello(ticket.identity)))
        with self._sessions.open(ticket.identity, ticket.address, channel, ticket.opened_at) as session:
            await session.join_all(ticket.rooms)
            # Nothing was read during the catch-up, however long it took.
            socket.connection.heard_at = trio.current_time()
            session.beat = partial(self._beat, socket, pings, session)
            commands = CommandQueue(self._commands, session)
            while True:
                message = await socket.receive()
                await current_meter().pace(tariff.COMMAND)  # before decoding, which can cost the most
                # In no variable, or an idle socket would keep its last command, which can take megabytes.
                await commands.put(_command_of(message), len(message))

    def _beat(self, socket: Socket, pings: bool, session: Session) -> None:
        """Browsers answer pings outside the page, so a tab whose timers are throttled stays connected."""
        if trio.current_time() - socket.connection.heard_at > SILENT_HEARTBEATS * self._heartbeat:
            return session.end("silent")
        if socket.is_shredded:
            refusal = Refusal("too_large", f"a message has at most {MAX_FRAGMENTS} fragments")
            session.tell(session.refused(refusal))
            return session.end()
        if socket.frames:
            socket.sink.write(session.channel.wire.heartbeat)
        if pings:
            session.tell(Ping())
        return None


def _command_of(message: str | bytes) -> Command | Refusal:
    try:
        return parse_command(message, JSON if isinstance(message, str) else MSGPACK)
    except Refusal as refusal:
        return refusal
