"""Opens and closes WebSockets. The libraries read and close; frames going down are written past them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import quart
import trio
from trio_websocket import ConnectionClosed

from hubbub_protocols.deflate import Agreement, Deflation, Inflater
from hubbub_protocols.handshake import Accepted, accept
from hubbub_protocols.wires import unframe, websocket_close

from ..api.following import Followed
from ..tasks import Tasks
from .connection import Connection, Patience, Spool
from .doorbell import Doorbell
from .frames_in import FramesIn
from .http import connection_of, state_of

MAX_FRAGMENTS = 1024
CLOSE_SECONDS = 5
GOING_AWAY = 1001


class Socket(NamedTuple):
    """`sink` takes whole frames. There are no `frames` if Hypercorn reads them, and then it pings too."""

    sink: Spool
    receive: Callable[[], Awaitable[str | bytes]]
    connection: Connection
    frames: FramesIn | None = None
    deflation: Deflation | None = None

    @property
    def is_shredded(self) -> bool:
        """Empty fragments add nothing to a message's size, so the size limit would never stop them."""
        return bool(self.frames and self.frames.fragments > MAX_FRAGMENTS)


Conversation = Callable[[Socket], Awaitable[None]]
Upgrade = Awaitable[None]
"""The rest of an admitted socket's life. The door awaits it, so that the request is not kept meanwhile."""


@dataclass(eq=False)
class Sockets:
    _doorbell: Doorbell
    _tasks: Tasks
    _patience: Patience
    _frame_bytes: Followed[int]
    _compression: bool

    def accept(self, headers: Mapping[str, str]) -> Accepted:
        return accept(headers, may_deflate=self._compression)

    async def serve_direct(
        self, connection: Connection, converse: Conversation, deflate: Agreement | None
    ) -> None:
        """The usual path, on a connection that Hypercorn has not been given. The 101 is not its job."""
        inflater = Inflater(deflate.client_window) if deflate else None
        frames = FramesIn(connection, self._doorbell, self._tasks, self._frame_bytes, inflater)
        connection.spoken = True
        try:
            await converse(
                Socket(connection, frames.get_message, connection, frames, deflate and deflate.deflation)
            )
            await connection.drained(down_to=0)
            with trio.move_on_after(CLOSE_SECONDS):
                await frames.close(GOING_AWAY)
        except ConnectionClosed:
            if frames.fault:
                connection.write_last(websocket_close(frames.fault))
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            pass
        finally:
            frames.stop()

    async def serve_asgi(self, converse: Conversation, subprotocol: str | None = None) -> None:
        """In a Quart view: for HTTP/2."""
        socket = quart.websocket
        connection, state = connection_of(socket), state_of(socket)
        await socket.accept(subprotocol=subprotocol)

        async def send(frame: bytes) -> None:
            """Past Quart, which from 0.23 on raises an error of its own once the peer has gone."""
            message = unframe(frame)
            await state["send_event"](
                {"type": "websocket.send", "text" if isinstance(message, str) else "bytes": message}
            )

        sink = Spool(send, connection.abort, self._tasks, self._patience)
        await converse(Socket(sink, state["receive_message"], connection))
        await sink.drained(down_to=0)
        await socket.close(GOING_AWAY)
