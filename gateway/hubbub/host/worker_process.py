"""One worker process, as the node sees it."""

import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress

import msgspec
import trio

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
    with ExitStack() as ours:
        with ExitStack() as theirs:
            try:
                near, far = socket.socketpair()
                channel = ours.enter_context(trio.socket.from_stdlib_socket(near))
                theirs.enter_context(far)
                tether, anchor = os.pipe()
                theirs.callback(os.close, tether)
                ours.callback(os.close, anchor)
                process = await _launch(far.fileno(), tether)
            except OSError as error:
                raise WorkerLost(f"could not be started: {error.strerror}") from None
        try:
            worker = Worker(process, trio.SocketStream(channel))
            await worker.begin(orders)
            yield worker
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with trio.move_on_after(EXIT_SECONDS, shield=True):
                await process.wait()


async def _launch(*descriptors: int) -> trio.Process:
    # The channel is not stdout, so that print() is harmless. -P keeps the working directory off the path.
    return await trio.lowlevel.open_process(
        [sys.executable, "-P", "-u", "-c", _ENTRY, *map(str, descriptors)],
        stdin=subprocess.DEVNULL,
        stdout=_STDERR,
        pass_fds=descriptors,
        start_new_session=True,
    )
