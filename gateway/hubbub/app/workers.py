"""`--workers N`: processes that share one port, and the supervisor that keeps them running."""

import signal
import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack

import trio

from ..exposition import share_supervisor
from ..kit.children import read_orders, start_python
from ..live import Live
from ..logger import configure_logging, count_crash, crash_as_fault, logger
from ..tasks import Backoff, open_helpers
from ..transports.door import bind
from .gateway import Gateway

STOP_SECONDS = 10
_ENTRY = f"from {__name__} import work; work()"


class Supervisor:
    """Each worker has a socket of its own, among which the kernel spreads connections evenly.

    The supervisor keeps the sockets, so those who connect while a worker is replaced only wait.
    """

    def __init__(self, live: Live, store_url: str) -> None:
        self._live = live
        self._store_url = store_url
        self._running: set[trio.Process] = set()
        self._stopping = trio.Event()

    async def run(self, claim: socket.socket, signals: AsyncIterator[int]) -> None:
        """`claim` has shown that the port is free, which a shared bind would not."""
        host, port = claim.getsockname()[:2]
        claim.close()
        server = self._live.started.config.server.model_copy(update={"bind": f"{host}:{port}"})
        with ExitStack() as stack:
            listeners = [stack.enter_context(bind(server, shared=True)) for _ in range(server.workers)]
            async with open_helpers() as helpers, trio.open_nursery() as workers:
                helpers.start_soon(self._pass_on, signals)
                helpers.start_soon(share_supervisor, server)
                for number, listener in enumerate(listeners):
                    workers.start_soon(self._keep_running, number, listener)

    async def _pass_on(self, signals: AsyncIterator[int]) -> None:
        async for number in signals:
            self._stopping.set()
            for process in self._running:
                process.send_signal(number)

    async def _keep_running(self, number: int, listener: socket.socket) -> None:
        backoff = Backoff(first=0.2, longest=10)
        while not self._stopping.is_set():
            status = await self._run_once(number, listener)
            count_crash(status)
            if self._stopping.is_set():
                break
            logger.error("a worker ended; starting another", worker=number, status=status)
            with trio.move_on_after(backoff.next_delay()):
                await self._stopping.wait()
        listener.close()

    async def _run_once(self, number: int, listener: socket.socket) -> int:
        orders = self._live.started, self._store_url, number, listener.fileno()
        async with await start_python(
            _ENTRY, orders, grace=STOP_SECONDS, pass_fds=[listener.fileno()]
        ) as child:
            self._running.add(child.process)
            try:
                if self._stopping.is_set():
                    child.process.terminate()
                return await self._live.lead(child)
            finally:
                self._running.remove(child.process)


def work() -> None:
    """Serves as one worker, until it is told to stop or the supervisor dies."""
    started, store_url, number, descriptor = read_orders()
    configure_logging(started.config.server)
    listener = socket.socket(fileno=descriptor)
    listener.setblocking(False)

    async def follow_supervisor(live: Live) -> None:
        await live.follow_parent()
        signal.raise_signal(signal.SIGINT)

    async def main() -> None:
        # Every worker is built alike, and then takes what has been reloaded since, before it serves anyone.
        gateway = Gateway(started, store_url, number)
        if not gateway.parts.live.catch_up():
            return
        async with open_helpers() as nursery:
            nursery.start_soon(follow_supervisor, gateway.parts.live)
            await gateway.run(listener)

    with crash_as_fault(f"worker {number}"):
        trio.run(main)
