"""Hubbub's own protocol on a WebSocket."""

from functools import partial

import quart
import trio

from hubbub_protocols.codecs import JSON, MSGPACK, MSGPACK_SUBPROTOCOL
from hubbub_protocols.commands import parse_command
from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import Ping
from hubbub_protocols.handshake import accept
from hubbub_protocols.wires import WEBSOCKET

from ..live.hub import Hub
from ..live.outbox import Outbox
from ..live.session import Channel, Session
from .commands import CommandQueue
from .gate import Asking, Gate, Ticket
from .http import asking_of
from .sockets import MAX_FRAGMENTS, Socket, Sockets

PATH = "/v1/ws"
SILENT_HEARTBEATS = 2.5  # checked at each heartbeat, so it is the third that finds it


class WebSockets:
    def __init__(self, hub: Hub, gate: Gate, sockets: Sockets) -> None:
        self._hub = hub
        self._gate = gate
        self._sockets = sockets

    async def serve_upgrade(self, outbox: Outbox, asking: Asking) -> None:
        """A refusal is the door's to answer."""
        response, msgpack = accept(asking.headers)
        self._gate.check_origin(asking)
        converse = partial(self._converse, await self._gate.admit(asking), msgpack, _wants_pings(asking))
        outbox.write(response)
        asking.forget()
        del response
        await self._sockets.serve_direct(outbox, converse)

    async def serve_asgi(self) -> None:
        asking = asking_of(quart.websocket)
        self._gate.check_origin(asking)
        msgpack = MSGPACK_SUBPROTOCOL in quart.websocket.requested_subprotocols
        converse = partial(self._converse, await self._gate.admit(asking), msgpack, _wants_pings(asking))
        await self._sockets.serve_asgi(converse, MSGPACK_SUBPROTOCOL if msgpack else None)

    async def _converse(self, ticket: Ticket, msgpack: bool, pings: bool, socket: Socket) -> None:
        hub = self._hub
        channel = Channel("websocket", WEBSOCKET[MSGPACK if msgpack else JSON], socket.sink)
        with hub.sessions.open(ticket.identity, ticket.address, channel, ticket.opened_at) as session:
            session.tell(hub.identities.hello(ticket.identity))
            await session.join_all(ticket.rooms)
            # Nothing was read during the catch-up, however long it took.
            socket.outbox.heard_at = trio.current_time()
            session.beat = partial(self._beat, socket, pings, session)
            commands = CommandQueue(hub, self._gate, session)
            while True:
                message = await socket.receive()
                try:
                    command = parse_command(message, JSON if isinstance(message, str) else MSGPACK)
                except Refusal as refusal:
                    await commands.put(refusal, len(message))
                else:
                    await commands.put(command, len(message))

    def _beat(self, socket: Socket, pings: bool, session: Session) -> None:
        """Browsers answer pings outside the page, so a tab whose timers are throttled stays connected."""
        if (
            trio.current_time() - socket.outbox.heard_at
            > SILENT_HEARTBEATS * self._hub.config.server.heartbeat
        ):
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


def _wants_pings(asking: Asking) -> bool:
    return asking.query.get("beat") == "1"
