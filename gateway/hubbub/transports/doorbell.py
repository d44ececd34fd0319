"""Says which viewers' sockets have something to read: at once on a quiet node, in groups on a busy one.

A trip to the store costs as much as several lines do. Lines that are read together share their trips.
"""

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

import trio
from trio.lowlevel import Abort, current_task, reschedule, wait_task_rescheduled

BUSY_SECONDS = 0.009
CROWDED_SECONDS = 0.015
AT_ONCE = 256


class Doorbell:
    def __init__(self, busy: Callable[[], bool]) -> None:
        self._busy = busy
        self._selector: selectors.BaseSelector
        self._waiting: dict[int, Callable[[], object] | None] = {}

    def ring_once(self, sock: socket.socket, callback: Callable[[], object]) -> None:
        """There may be nothing to read after all. `forget` the socket before it is closed."""
        if (descriptor := sock.fileno()) not in self._waiting:
            self._selector.register(descriptor, selectors.EVENT_READ)
        self._waiting[descriptor] = callback

    def forget(self, sock: socket.socket) -> None:
        self._drop(sock.fileno())

    async def wait(self, sock: socket.socket) -> None:
        def abort(_: object) -> Abort:
            self.forget(sock)
            return Abort.SUCCEEDED

        self.ring_once(sock, partial(reschedule, current_task()))
        await wait_task_rescheduled(abort)

    def _ring(self, descriptor: int) -> None:
        # It stays registered, since it is nearly always waited for again at once.
        if callback := self._waiting.get(descriptor):
            self._waiting[descriptor] = None
            callback()
        else:
            self._drop(descriptor)

    def _drop(self, descriptor: int) -> None:
        with suppress(KeyError):
            del self._waiting[descriptor]
            self._selector.unregister(descriptor)

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> NoReturn:
        self._selector = selector = selectors.DefaultSelector()
        task_status.started()
        last, last_at = -1, 0.0
        while True:
            await trio.lowlevel.wait_readable(selector)
            if not (ready := [key.fd for key, _ in selector.select(0)]):
                continue
            for count, descriptor in enumerate(ready, 1):
                self._ring(descriptor)
                if count % AT_ONCE == 0:
                    await trio.lowlevel.checkpoint()
            now = trio.current_time()
            crowded = len(ready) > 1 or (ready[0] != last and now - last_at < BUSY_SECONDS)
            last, last_at = ready[0], now
            # One client that waits for each answer would only be slowed down.
            pause = CROWDED_SECONDS if crowded else BUSY_SECONDS * self._busy()
            await trio.sleep(pause if len(ready) < AT_ONCE else 0)
