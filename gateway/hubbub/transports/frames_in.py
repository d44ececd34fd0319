"""What comes in on a WebSocket.

Most viewers only ever answer pings. trio-websocket's task and state would double what each of them
takes, so it is started by the first frame that is anything else.
"""

import trio
from trio_websocket import WebSocketConnection
from wsproto.connection import Connection, ConnectionType

from ..live.outbox import Outbox, TlsOutbox
from ..logs import log
from ..tasks import Boundary, Tasks

EMPTY_PONG = b"\x8a\x80"
EMPTY_PONG_BYTES = 6  # with its mask


class FramesIn:
    __slots__ = ("_limit", "_outbox", "_reading", "_socket", "_tasks")

    def __init__(self, outbox: Outbox, tasks: Tasks, limit: int) -> None:
        self._outbox = outbox
        self._tasks = tasks
        self._limit = limit
        self._socket: WebSocketConnection | None = None
        if isinstance(outbox, TlsOutbox):
            self._start()  # a read that the session's end cancelled would break the stream, and lose the bye

    @property
    def fragments(self) -> int:
        """Of the message that is coming in."""
        return len(self._socket._message_parts) if self._socket else 0

    async def get_message(self) -> str | bytes:
        """Raises ConnectionClosed, or one of Trio's errors for a stream that is gone."""
        while self._socket is None:
            data = await self._outbox.receive_some(4096)
            if not data:
                raise trio.BrokenResourceError
            if not (len(data) == EMPTY_PONG_BYTES and data.startswith(EMPTY_PONG)):
                self._outbox.unread(data)
                self._start()
        return await self._socket.get_message()

    async def close(self, code: int) -> None:
        await (self._socket or self._start()).aclose(code)

    def stop(self) -> None:
        if self._socket:
            self._reading.cancel()

    def _start(self) -> WebSocketConnection:
        protocol = Connection(ConnectionType.SERVER)  # which is past the handshake
        self._socket = WebSocketConnection(self._outbox, protocol, max_message_size=self._limit)  # type: ignore[arg-type]
        self._reading = trio.CancelScope()
        self._tasks.spawn(self._read, self._socket)
        return self._socket

    async def _read(self, socket: WebSocketConnection) -> None:
        with self._reading, Boundary() as boundary:
            await socket._reader_task()
        if boundary.error:
            log.debug("a socket failed", exc_info=boundary.error)
            self._outbox.abort()
