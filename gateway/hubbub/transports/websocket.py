"""WebSocket. The libraries read and close; frames going down are written past them."""

from collections.abc import Awaitable, Callable, Collection
from functools import partial

import quart
import trio
from trio_websocket import ConnectionClosed

from hubbub_protocols.codecs import JSON, MSGPACK, MSGPACK_SUBPROTOCOL
from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import Ping
from hubbub_protocols.handshake import accept
from hubbub_protocols.wires import BARE, WEBSOCKET, websocket_close

from ..live.hub import Hub
from ..live.outbox import Outbox, Spool
from ..live.session import Channel, Session
from .commands import CommandQueue
from .doorbell import Doorbell
from .frames_in import FramesIn
from .gate import Asking, Gate, Ticket
from .http import asking_of, outbox_of, state_of

PATH = "/v1/ws"
SILENT_HEARTBEATS = 2.5  # checked at each heartbeat, so it is the third that finds it
MAX_FRAGMENTS = 1024
CLOSE_SECONDS = 5
GOING_AWAY = 1001
BROKEN_FRAME_CODES = (1002, 1007)


class WebSockets:
    def __init__(self, hub: Hub, gate: Gate, doorbell: Doorbell) -> None:
        self._doorbell = doorbell
        self._hub = hub
        self._gate = gate

    async def serve_upgrade(self, outbox: Outbox, asking: Asking) -> None:
        """The usual path: the first request on its connection. A refusal is the door's to answer."""
        response, msgpack = accept(asking.headers)
        self._gate.check_origin(asking)
        ticket = await self._gate.admit(asking)
        frames = FramesIn(outbox, self._doorbell, self._hub.tasks, self._hub.config.limits.frame_bytes)
        beat = partial(self._beat, outbox, asking.query.get("beat") == "1", frames)
        channel = Channel("websocket", WEBSOCKET[MSGPACK if msgpack else JSON], outbox)
        outbox.spoken = True
        outbox.write(response)
        asking.forget()
        del response
        try:
            await self._converse(ticket, channel, frames.get_message, beat, outbox)
            await outbox.drained(down_to=0)
            with trio.move_on_after(CLOSE_SECONDS):
                await frames.close(GOING_AWAY)
        except ConnectionClosed as closed:
            # The library hangs up on a broken frame without saying why.
            if closed.reason and closed.reason.code in BROKEN_FRAME_CODES:
                outbox.write(websocket_close(closed.reason.code))
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            pass
        finally:
            frames.stop()

    async def serve_asgi(self) -> None:
        """Quart's view, for HTTP/2 and for an upgrade on a connection that a proxy has used before."""
        socket = quart.websocket
        asking, outbox = asking_of(socket), outbox_of(socket)
        self._gate.check_origin(asking)
        ticket = await self._gate.admit(asking)
        subprotocol = _choose(socket.requested_subprotocols)
        await socket.accept(subprotocol=subprotocol)
        codec = MSGPACK if subprotocol else JSON
        sink: Spool = outbox
        wire = WEBSOCKET[codec]
        if socket.http_version == "2":
            send_event = state_of(socket)["send_event"]

            async def send(payload: bytes) -> None:
                """Past Quart, which from 0.23 on raises an error of its own once the peer has gone."""
                body = {"bytes": payload} if subprotocol else {"text": payload.decode()}
                await send_event({"type": "websocket.send", **body})

            sink, wire = Spool(send, outbox.abort, self._hub.tasks, self._hub.patience), BARE[codec]
        beat = partial(self._beat, outbox, asking.query.get("beat") == "1", None)
        await self._converse(
            ticket, Channel("websocket", wire, sink), state_of(socket)["receive_message"], beat, outbox
        )
        await sink.drained(down_to=0)
        await socket.close(GOING_AWAY)
        if sink is outbox:
            await trio.sleep(CLOSE_SECONDS)  # cut short by the peer's answer

    async def _converse(
        self,
        ticket: Ticket,
        channel: Channel,
        receive: Callable[[], Awaitable[str | bytes]],
        beat: Callable[[Session], None],
        outbox: Outbox,
    ) -> None:
        hub = self._hub
        with hub.sessions.open(ticket.identity, ticket.address, channel, ticket.opened_at) as session:
            session.tell(hub.identities.hello(ticket.identity))
            await session.join_all(ticket.rooms)
            # Nothing was read during the catch-up, however long it took.
            outbox.heard_at = trio.current_time()
            session.beat = partial(beat, session)
            commands = CommandQueue(hub, self._gate, session)
            while True:
                message = await receive()
                await commands.put(message, JSON if isinstance(message, str) else MSGPACK)

    def _beat(self, outbox: Outbox, visible: bool, frames: FramesIn | None, session: Session) -> None:
        """Browsers answer pings outside the page, so a tab whose timers are throttled stays connected."""
        if trio.current_time() - outbox.heard_at > SILENT_HEARTBEATS * self._hub.config.server.heartbeat:
            return session.end("silent")
        # Empty fragments add nothing to a message's size, so the size limit would never stop them.
        if frames and frames.fragments > MAX_FRAGMENTS:
            session.refuse(Refusal("too_large", f"a message has at most {MAX_FRAGMENTS} fragments"))
            return session.end()
        if frames:  # Hypercorn pings its own
            outbox.write(session.channel.wire.heartbeat)
        if visible:
            session.tell(Ping())
        return None


def _choose(subprotocols: Collection[str]) -> str | None:
    return MSGPACK_SUBPROTOCOL if MSGPACK_SUBPROTOCOL in subprotocols else None
