"""One worker process, as the node sees it."""

import pickle
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import msgspec
import trio

from ..kit.children import python_command, start_child
from .worker_wire import MAX_ANSWER_BYTES, Failure, Orders, Ready, Reply, decode_reply

START_SECONDS = 60
EXIT_SECONDS = 1
_ENTRY = f"from {__package__}.worker_main import main; main()"
_STDERR = 2


class WorkerLost(Exception):
    """The process is of no more use. The message says what it did."""


class WorkerRefused(WorkerLost):
    """The plugin could not be made. The message is a ConfigError's."""


class Worker:
    def __init__(self, process: trio.Process, channel: trio.SocketStream) -> None:
        self._process = process
        self._channel = channel
        self.last_reload = b""

    async def begin(self, orders: Orders) -> None:
        match await self.ask(pickle.dumps(orders), START_SECONDS):
            case Ready() as ready:
                self.ready = ready
            case Failure(problem):
                raise WorkerRefused(problem)
            case _:
                raise WorkerLost("answered out of turn")

    async def ask(self, request: bytes, deadline: float) -> Reply:
        reply = b""
        try:
            with trio.fail_after(deadline):
                await self._channel.send_all(request)
                while not reply.endswith(b"\n"):
                    if not (more := await self._channel.receive_some()):
                        raise trio.BrokenResourceError
                    if len(reply := reply + more) > MAX_ANSWER_BYTES:
                        raise WorkerLost(f"answered with more than {MAX_ANSWER_BYTES} bytes")
            decoded: Reply = decode_reply(reply)
            return decoded
        except trio.TooSlowError:
            raise WorkerLost(f"gave no answer within {deadline:g} s") from None
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise WorkerLost("gave a garbled answer") from None
        except trio.BrokenResourceError:
            with trio.move_on_after(EXIT_SECONDS):
                raise await self.ended() from None
            raise WorkerLost("closed its channel") from None

    @property
    def has_ended(self) -> bool:
        return self._process.returncode is not None

    async def ended(self) -> WorkerLost:
        status = await self._process.wait()
        return WorkerLost(
            f"ended by signal {-status} ({signal.strsignal(-status)})"
            if status < 0
            else f"ended with status {status}"
        )


@asynccontextmanager
async def open_worker(orders: Orders) -> AsyncIterator[Worker]:
    """Enters once the filter is made. Leaving kills the process, and any that it started."""
    async with AsyncExitStack() as stack:
        try:
            near, far = socket.socketpair()
            channel = stack.enter_context(trio.socket.from_stdlib_socket(near))
            with far:
                # The channel is not stdout, so that print() is harmless.
                command = python_command(_ENTRY, str(far.fileno()))
                child = await start_child(command, stdout=_STDERR, pass_fds=[far.fileno()])
        except OSError as error:
            raise WorkerLost(f"could not be started: {error.strerror}") from None
        await stack.enter_async_context(child)
        worker = Worker(child.process, trio.SocketStream(channel))
        await worker.begin(orders)
        yield worker
