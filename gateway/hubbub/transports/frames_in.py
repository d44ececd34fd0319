"""What comes in on a WebSocket.

trio-websocket's task and state would double what each viewer takes, and a line's cost on its way in.
So it is started by the first frame that is not a plain one: a fragment, a ping, a close or a fault.
"""

import sys

import trio
from trio_websocket import WebSocketConnection

from hubbub_protocols.deflate import Inflater
from hubbub_protocols.plain_frames import Stop, take_message

from ..api.following import Followed
from ..budget.meter import Charging
from ..sessions.blame import report_from_library
from ..tasks import Boundary, Tasks
from .connection import Connection
from .doorbell import Doorbell
from .full_frames import FullReader

READ_BYTES = 16 << 10


class FramesIn:
    __slots__ = (
        "_buffer",
        "_connection",
        "_doorbell",
        "_inflater",
        "_limit",
        "_reader",
        "_reading",
        "_socket",
        "_tasks",
    )

    def __init__(
        self,
        connection: Connection,
        doorbell: Doorbell,
        tasks: Tasks,
        limit: Followed[int],
        inflater: Inflater | None,
    ) -> None:
        self._connection = connection
        self._doorbell = doorbell
        self._tasks = tasks
        self._limit = limit
        self._inflater = inflater
        self._buffer = bytearray(connection.take_unread())
        self._socket: WebSocketConnection | None = None

    @property
    def fragments(self) -> int:
        """Of the message that is coming in."""
        return len(self._socket._message_parts) if self._socket else 0

    @property
    def fault(self) -> int | None:
        """This is the code to close with, if a frame was broken."""
        return self._reader.fault if self._socket else None

    async def get_message(self) -> str | bytes:
        """Raises ConnectionClosed, or one of Trio's errors for a stream that is gone."""
        while self._socket is None:
            message = take_message(self._buffer, self._limit.now, self._inflater)
            if message is Stop.NEED_DATA:
                await self._doorbell.wait(self._connection.socket)
                if (data := self._connection.receive_nowait(READ_BYTES)) == b"":
                    raise trio.BrokenResourceError
                self._buffer += data or b""
                await self._connection.meter.pace()
            elif message is Stop.NOT_PLAIN:
                self._start()
            else:
                return message
        return await self._socket.get_message()

    async def close(self, code: int) -> None:
        await (self._socket or self._start()).aclose(code)

    def stop(self) -> None:
        if self._socket:
            self._reading.cancel()

    def _start(self) -> WebSocketConnection:
        self._doorbell.forget(self._connection.socket)
        self._connection.unread(bytes(self._buffer))
        self._buffer.clear()
        self._reader = FullReader(self._limit, self._inflater, self._connection.write_last)
        # The reader keeps the limit, which a reload can raise.
        self._socket = WebSocketConnection(self._connection, self._reader, max_message_size=sys.maxsize)  # type: ignore[arg-type]
        self._reading = trio.CancelScope()
        self._tasks.spawn(self._read, self._socket)
        return self._socket

    async def _read(self, socket: WebSocketConnection) -> None:
        with self._reading, Charging(self._connection.meter), Boundary() as boundary:
            await socket._reader_task()
        if boundary.error:
            report_from_library(boundary.error, "a socket failed")
            self._connection.abort()
