"""Says which viewers' sockets have something to read: at once, or in groups if the node is short of time.

A trip to the store costs as much as several lines do. Lines that are read together share their trips.
"""

import selectors
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from types import MethodType
from typing import NoReturn

import trio
from trio.lowlevel import Abort, current_task, reschedule, wait_task_rescheduled

LONGEST_PAUSE = 0.015
AT_ONCE = 256


class Doorbell:
    def __init__(self, pressure: Callable[[], float]) -> None:
        self._pressure = pressure
        self._give_up = self._forget_waiter
        self._selector: selectors.BaseSelector
        self._waiting: dict[int, Callable[[], object] | None] = {}

    def ring_once(self, sock: socket.socket, callback: Callable[[], object]) -> None:
        """There may be nothing to read after all. `forget` the socket before it is closed."""
        if (descriptor := sock.fileno()) not in self._waiting:
            self._selector.register(descriptor, selectors.EVENT_READ)
        self._waiting[descriptor] = callback

    def forget(self, sock: socket.socket) -> None:
        self._drop(sock.fileno())

    def wait(self, sock: socket.socket) -> Awaitable[object]:
        """Each idle viewer waits here, so it adds no frame and no closure."""
        self.ring_once(sock, MethodType(reschedule, current_task()))
        return wait_task_rescheduled(MethodType(self._give_up, sock))  # noqa: ASYNC105

    def _forget_waiter(self, sock: socket.socket, _: object) -> Abort:
        self.forget(sock)
        return Abort.SUCCEEDED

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
        last = -1
        while True:
            await trio.lowlevel.wait_readable(selector)
            if not (ready := [key.fd for key, _ in selector.select(0)]):
                continue
            for count, descriptor in enumerate(ready, 1):
                self._ring(descriptor)
                if count % AT_ONCE == 0:
                    await trio.lowlevel.checkpoint()
            # One client that waits for each answer would only be slowed down.
            crowded, last = ready != [last], ready[0]
            if crowded and len(ready) < AT_ONCE and (pressure := self._pressure()):
                await trio.sleep(pressure * LONGEST_PAUSE)
