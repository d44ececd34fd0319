"""`redis.asyncio` connections on Trio's streams.

The library signs in, parses and names errors, and needs asyncio only for its sockets. Running that loop
inside Trio took a dozen task switches for each round trip. This is the only module that uses the
library's internals, which is why its version is pinned.
"""

import select
import socket
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

import trio
from redis._parsers.hiredis import NOT_ENOUGH_DATA
from redis.asyncio import connection as base
from redis.exceptions import ConnectionError

READ_BYTES = 64 << 10
_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError)


class _Stream:
    """Stands in for asyncio's reader and writer. Each checkpoint here would be paid twice by every line."""

    def __init__(self, plain: trio.SocketStream) -> None:
        self.socket = socket.socket(fileno=plain.socket.detach())
        self.socket.setblocking(False)

    def is_readable(self) -> bool:
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        return bool(poller.poll(0))

    async def read(self, max_bytes: int) -> bytes:
        while True:
            await self._wait(trio.lowlevel.wait_readable)
            with suppress(BlockingIOError):
                return self.socket.recv(max_bytes)

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[self.socket.send(rest) :]
            except BlockingIOError:
                await self._wait(trio.lowlevel.wait_writable)

    async def _wait(self, until_ready: Callable[[socket.socket], Awaitable[None]]) -> None:
        try:
            await until_ready(self.socket)
        except (trio.ClosedResourceError, ValueError):
            raise OSError("the connection was closed") from None

    def close(self) -> None:
        if self.socket.fileno() >= 0:
            trio.lowlevel.notify_closing(self.socket)
            self.socket.close()


class _TlsStream:
    def __init__(self, plain: trio.SocketStream, secure: trio.abc.Stream) -> None:
        self.is_readable = plain.socket.is_readable
        self.close = plain.socket.close
        self._stream = secure

    async def read(self, max_bytes: int) -> bytes:
        try:
            return bytes(await self._stream.receive_some(max_bytes))
        except _BROKEN as error:
            raise OSError(str(error.__cause__ or error)) from None

    async def write(self, data: bytes) -> None:
        try:
            await self._stream.send_all(data)
        except _BROKEN as error:
            raise OSError(str(error.__cause__ or error)) from None


class Connection(base.AbstractConnection):
    _reader: Any
    _writer: Any

    @property
    def went_stale(self) -> bool:
        """Whether the server has hung up, or said something unasked, while no reply was due."""
        return bool(self._reader and self._reader.is_readable())

    async def exchange(self, packed: bytes, replies: list[Any], count: int) -> None:
        """Adds `count` replies to the list, errors too. It skips the library's layers, which are slow."""
        if not self.is_connected:
            await self.connect_check_health(check_health=False)
        stream, parser = self._reader, self._parser._reader  # type: ignore[attr-defined]
        try:
            await stream.write(packed)
            while len(replies) < count:
                if not (data := await stream.read(READ_BYTES)):
                    raise ConnectionError("Connection closed by server.")
                parser.feed(data)
                while len(replies) < count and (reply := parser.gets()) is not NOT_ENOUGH_DATA:
                    if isinstance(reply, ConnectionError):
                        raise reply
                    replies.append(reply)
        except OSError as error:
            raise ConnectionError(f"the connection to {self._host_error()} broke: {error}") from None

    async def _connect(self) -> None:
        self._reader = self._writer = await self._open()

    async def _open(self) -> _Stream | _TlsStream:
        raise NotImplementedError

    async def _send_packed_command(self, command: Iterable[bytes]) -> None:
        await self._writer.write(b"".join(command))

    async def disconnect(self, *_: object, **__: object) -> None:
        self.close()

    def close(self) -> None:
        self._parser.on_disconnect()  # type: ignore[no-untyped-call]
        self._close()  # type: ignore[no-untyped-call]


class _Tcp(Connection, base.Connection):
    async def _open(self) -> _Stream:
        return _Stream(await trio.open_tcp_stream(self.host, self.port))


class _Tls(Connection, base.SSLConnection):
    async def _open(self) -> _TlsStream:
        context = self._connection_arguments()["ssl"]
        plain = await trio.open_tcp_stream(self.host, self.port)
        return _TlsStream(
            plain, trio.SSLStream(plain, context, server_hostname=self.host, https_compatible=True)
        )


class _Unix(Connection, base.UnixDomainSocketConnection):
    async def _open(self) -> _Stream:
        return _Stream(await trio.open_unix_socket(self.path))


def make_connection(connection_class: type = base.Connection, **options: Any) -> Connection:
    """Not yet open. The arguments are those that the library finds in a URL."""
    ours: dict[type, type[Connection]] = {
        base.Connection: _Tcp,
        base.SSLConnection: _Tls,
        base.UnixDomainSocketConnection: _Unix,
    }
    return ours[connection_class](**options)
