"""A viewer's connection, with its ordered and bounded way out."""

import socket
import ssl
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from types import MethodType

import trio

from ..budget.meter import Holding, current_meter
from ..rooms.sinks import send_nothing
from ..tasks import Tasks

CHUNK = 64 << 10
# The libraries parse all that they are given in one step, and a few bytes can be a whole frame.
METERED_READ = 4096
READ_IN_DEBT = 1024
TLS_RECORD = 16 << 10
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_GONE = (trio.BrokenResourceError, trio.ClosedResourceError, trio.TooSlowError)


@dataclass(slots=True)
class Patience:
    """How far a reader may fall behind, and how long it may take nothing at all."""

    backlog_bytes: int
    stall_seconds: float


class Spool:
    """Gives an async `send` a `write` that never waits. It has a task only while it has a backlog.

    Nothing written is dropped. Past the limit, `on_overflow` is called once and must stop the writing.
    """

    __slots__ = (
        "_backlog",
        "_ended",
        "_holding",
        "_on_broken",
        "_patience",
        "_progress",
        "_send",
        "_size",
        "_tasks",
        "_unremarkable",
        "broken",
        "context",
        "meter",
        "on_overflow",
        "send_now",
    )
    joins_writes = False

    def __init__(
        self,
        send: Callable[[bytes], Awaitable[None]],
        on_broken: Callable[[], None],
        tasks: Tasks,
        patience: Patience,
    ) -> None:
        self._send = send
        self._on_broken = on_broken
        self._tasks = tasks
        self._patience = patience
        self._backlog: deque[bytes] | None = None
        self._size = 0
        self._ended = False
        self._unremarkable = min(CHUNK, patience.backlog_bytes)
        self._progress: trio.Event | None = None
        self._holding: Holding | None = None
        self.meter = current_meter()
        self.broken = False
        self.context = b""
        self.on_overflow: Callable[[], None] | None = None
        self.send_now: Callable[[bytes], int] = send_nothing

    def write(self, data: bytes) -> None:
        if self.broken or self._ended:
            return
        if self._backlog is None:
            self._backlog = deque()
            self._tasks.spawn(self._drain, self._backlog, self.send_now)
            self.send_now = send_nothing
        self._backlog.append(data)
        self._size += len(data)
        if self._size > self._unremarkable:
            self._note_backlog(self._size - len(data))

    def write_last(self, data: bytes) -> None:
        """Whatever is written later is ignored."""
        self.write(data)
        self._stop_writing()

    def _stop_writing(self) -> None:
        self._ended, self.send_now = True, send_nothing

    def _note_backlog(self, before: int) -> None:
        if before > self._patience.backlog_bytes and (notify := self.on_overflow):
            self.on_overflow = None
            notify()
        self._holding = self._holding or self.meter.holding(self.abort)
        self._holding.resize(self._size)

    async def drained(self, down_to: int = CHUNK) -> None:
        while self._size > down_to and not self.broken:
            if self._progress is None:
                self._progress = trio.Event()
            await self._progress.wait()

    def abort(self) -> None:
        if not self.broken:
            self.broken = True
            self._report_progress()
            self._on_broken()

    async def _drain(self, backlog: deque[bytes], send_now: Callable[[bytes], int]) -> None:
        try:
            while backlog and not self.broken:
                parts = [backlog.popleft()]
                size = len(parts[0])
                while self.joins_writes and backlog and size < CHUNK:
                    parts.append(backlog.popleft())
                    size += len(parts[-1])
                with trio.fail_after(self._patience.stall_seconds):
                    await self._send(b"".join(parts))
                self._size -= size
                if self._holding:
                    self._holding.resize(self._size)
                self._report_progress()
        except _GONE:
            pass
        finally:
            if self._holding:
                self._holding.resize(0)
            self._backlog = self._holding = None
            if self._size:
                self.abort()
            elif not self._ended:
                self.send_now = send_now

    def _report_progress(self) -> None:
        if self._progress is not None:
            self._progress.set()
            self._progress = None


class Connection(Spool, trio.abc.Stream):
    """A socket as a stream for the protocol libraries, with `write` as a way past them.

    Each write is one whole frame or chunk, so theirs and ours never interleave. The door closes the socket.
    """

    __slots__ = ("_closed", "_unread", "heard_at", "scope", "socket", "spoken")
    joins_writes = True

    def __init__(self, raw: socket.socket, tasks: Tasks, patience: Patience) -> None:
        self.scope = trio.CancelScope()
        """Round the connection's handler; cancelled when the peer is gone or has stalled."""
        super().__init__(MethodType(_send_all, raw), self.scope.cancel, tasks, patience)
        self.send_now = raw.send
        self._unread = b""
        self._closed = False
        self.socket = raw
        self.heard_at = trio.current_time()
        self.spoken = False

    def write(self, data: bytes) -> None:
        try:
            sent = self.send_now(data)
        except _NOT_YET:
            sent = 0
        except OSError:
            return self.abort()
        return Spool.write(self, data[sent:]) if sent < len(data) else None

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        if self._closed:
            raise trio.ClosedResourceError
        self.spoken = True
        self.write(bytes(data))
        await trio.lowlevel.checkpoint()
        await self.drained()
        if self.broken:
            raise trio.BrokenResourceError

    async def wait_send_all_might_not_block(self) -> None:
        await self.drained()

    def unread(self, data: bytes) -> None:
        self._unread = data + self._unread

    @property
    def unread_bytes(self) -> bytes:
        return self._unread

    def take_unread(self) -> bytes:
        data, self._unread = self._unread, b""
        return data

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        if self._closed:
            raise trio.ClosedResourceError
        most = max_bytes or CHUNK
        if self.meter.payers:
            most = min(most, READ_IN_DEBT if self.meter.owes else METERED_READ)
        if self._unread:
            await trio.lowlevel.checkpoint_if_cancelled()
            if len(self._unread) > most:
                await self.meter.pace()
        elif data := await self._receive(most):
            self._unread += data  # so that a cancelled wait loses nothing
            await self.meter.pace()
        data, self._unread = self._unread[:most], self._unread[most:]
        return data

    async def _receive(self, max_bytes: int) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self.socket)
            if (data := self.receive_nowait(max_bytes)) is not None:
                return data

    def receive_nowait(self, max_bytes: int) -> bytes | None:
        """Returns None if nothing has come."""
        try:
            data = self.socket.recv(max_bytes)
        except _NOT_YET:
            return None
        except OSError as error:
            raise trio.BrokenResourceError from error
        self.heard_at = trio.current_time()
        return data

    def has_hung_up(self) -> bool:
        """Looks at a socket that is readable. Raises BlockingIOError if it is not after all."""
        return not self.socket.recv(1, socket.MSG_PEEK)

    def shut_down(self) -> None:
        """Tells the peer that nothing more will come. Raises OSError if it has gone."""
        self.socket.shutdown(socket.SHUT_WR)

    async def aclose(self) -> None:
        """Send the backlog, and wake whoever is receiving."""
        if self._closed:
            return
        self._closed = True
        await self.drained(down_to=0)
        if not self.broken:
            trio.lowlevel.notify_closing(self.socket)


async def _send_all(raw: socket.socket, data: bytes) -> None:
    rest = memoryview(data)
    try:
        while rest:
            await trio.lowlevel.wait_writable(raw)
            try:
                rest = rest[raw.send(rest) :]
            except ssl.SSLWantReadError:  # a refusal can come before the handshake
                await trio.lowlevel.wait_readable(raw)
            except _NOT_YET:
                pass
    except (OSError, ValueError) as error:  # the second, if the door has closed it
        raise trio.BrokenResourceError from error


class TlsConnection(Connection):
    """OpenSSL reads and writes the socket itself, so a batch needs no task and no copy here either.

    After a write that found no room, it must be offered the same bytes again, as the backlog does.
    """

    __slots__ = ("_shaken",)
    socket: ssl.SSLSocket

    def __init__(self, raw: ssl.SSLSocket, tasks: Tasks, patience: Patience) -> None:
        super().__init__(raw, tasks, patience)
        self._shaken = False

    async def do_handshake(self) -> None:
        while not self._shaken:
            try:
                self.socket.do_handshake()
                self._shaken = True
            except ssl.SSLWantReadError:
                await trio.lowlevel.wait_readable(self.socket)
                await self.meter.pace()
            except ssl.SSLWantWriteError:
                await trio.lowlevel.wait_writable(self.socket)
            except OSError as error:
                raise trio.BrokenResourceError from error

    def receive_nowait(self, max_bytes: int) -> bytes | None:
        """Gives a whole record, since the kernel would not say that the rest of one is waiting."""
        return super().receive_nowait(max(max_bytes, TLS_RECORD))

    def has_hung_up(self) -> bool:
        """OpenSSL's socket cannot be peeked at, so what has come is kept for the next read."""
        try:
            data = self.receive_nowait(TLS_RECORD)
        except trio.BrokenResourceError:
            return True
        if data is None:
            raise BlockingIOError
        self._unread += data
        return not data

    def shut_down(self) -> None:
        """Without `close_notify`, a strict client takes the end for a cut. Its answer is not waited for."""
        self._stop_writing()  # from here on the socket would send in the clear
        with suppress(OSError):
            self.socket.unwrap()
        super().shut_down()

    # Hypercorn looks for these on a TLS stream.
    @property
    def transport_stream(self) -> Connection:
        return self

    def selected_alpn_protocol(self) -> str | None:
        return self.socket.selected_alpn_protocol()
