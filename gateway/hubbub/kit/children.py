"""Child processes that end with their parent, however the parent ends."""

import fcntl
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any

import trio

REAP_SECONDS = 1
_LENGTH_BYTES = 4
# The program waits until its tether is tied, and never starts if the parent dies before that.
_GATE = ["/bin/sh", "-c", 'read _ && exec "$@" </dev/null', "hubbub"]


class Child(trio.abc.AsyncResource):
    """Closing it tells the process to stop, as the parent's death would, and kills it after its `grace`."""

    def __init__(self, process: trio.Process, grace: float, tether: ExitStack) -> None:
        self.process = process
        self._grace = grace
        self._tether = tether

    async def aclose(self) -> None:
        """Tell the process to stop, and kill it if it has not after its `grace`."""
        process = self.process
        assert process.stdin
        self._tether.close()
        with trio.move_on_after(self._grace, shield=True):
            await process.stdin.aclose()
            await process.wait()
        process.kill()
        with trio.move_on_after(REAP_SECONDS, shield=True):
            for pipe in filter(None, (process.stdout, process.stderr)):
                await pipe.aclose()
            await process.wait()


async def start_child(
    command: Sequence[str], *, stop_signal: int = signal.SIGKILL, grace: float = 0, **options: Any
) -> Child:
    """Starts any program. The kernel sends its group `stop_signal` once the parent's end of a pipe closes.

    That needs nothing of the child, which may be spinning in C. The caller closes the `Child`.
    """
    with ExitStack() as tether:
        far, near = os.pipe()
        tether.callback(os.close, far)
        tether.callback(os.close, near)
        options["pass_fds"] = [far, *options.get("pass_fds", ())]
        process = await _launch([*_GATE, *command], options)
        fcntl.fcntl(far, fcntl.F_SETSIG, stop_signal)
        fcntl.fcntl(far, fcntl.F_SETOWN, -process.pid)
        fcntl.fcntl(far, fcntl.F_SETFL, os.O_ASYNC)
        return await _begin(Child(process, grace, tether.pop_all()), b"\n")


async def start_python(code: str, orders: object, *arguments: str, grace: float, **options: Any) -> Child:
    """Starts Python code that calls `read_orders`, and stops by itself once `wait_for_parent` returns.

    The caller closes the `Child`.
    """
    process = await _launch(python_command(code, *arguments), options)
    return await _begin(Child(process, grace, ExitStack()), _pack(orders))


async def send_orders(child: Child, orders: object) -> None:
    """Gives a child more orders, for which its `wait_for_parent` returns. One that has ended is no error."""
    assert child.process.stdin
    with suppress(trio.BrokenResourceError):
        await child.process.stdin.send_all(_pack(orders))


def _pack(orders: object) -> bytes:
    pickled = pickle.dumps(orders)
    return len(pickled).to_bytes(_LENGTH_BYTES) + pickled


def python_command(code: str, *arguments: str) -> list[str]:
    """`-P` keeps the working directory off the child's path."""
    return [sys.executable, "-P", "-u", "-c", code, *arguments]


def read_orders() -> Any:
    """Give a child of `start_python` the `orders` that its parent has sent, or raise EOFError."""
    return pickle.loads(_read_exactly(int.from_bytes(_read_exactly(_LENGTH_BYTES))))


def _read_exactly(size: int) -> bytes:
    """A buffered read could take later orders too, and `wait_for_parent` would never see them."""
    data = b""
    while len(data) < size:
        if not (more := os.read(sys.stdin.fileno(), size - len(data))):
            raise EOFError
        data += more
    return data


async def wait_for_parent() -> None:
    """Returns once the parent has closed its `Child`, or died."""
    await trio.lowlevel.wait_readable(sys.stdin)


def stop_signals() -> list[int]:
    """Lists what should stop a long command in good order: SIGTERM, and SIGHUP except under `nohup`."""
    ignores_hangups = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGTERM] if ignores_hangups else [signal.SIGTERM, signal.SIGHUP]


async def _launch(command: Sequence[str], options: dict[str, Any]) -> trio.Process:
    # In the parent's group, Ctrl-C would reach the child before the parent has finished with it.
    options.setdefault("start_new_session", "process_group" not in options)
    return await trio.lowlevel.open_process(command, stdin=subprocess.PIPE, **options)


async def _begin(child: Child, orders: bytes) -> Child:
    assert child.process.stdin
    try:
        with suppress(trio.BrokenResourceError):  # the caller learns that it has ended by waiting for it
            await child.process.stdin.send_all(orders)
    except BaseException:
        await child.aclose()
        raise
    return child
