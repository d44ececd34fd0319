"""A bare epoll loop. A task for each viewer would cost the generator more than the viewer costs the node."""

import heapq
import itertools
import resource
import select
import time
from collections.abc import Callable

# Few enough that one reading of the clock does for all that a turn has received.
EVENTS_PER_TURN = 64
MAX_WAIT = 0.05


class Reactor:
    def __init__(self) -> None:
        self.epoll = select.epoll()
        self.after_turn: list[Callable[[], None]] = []
        self.idle_seconds = 0.0
        self._handlers: dict[int, Callable[[int], None]] = {}
        self._timers: list[tuple[float, int, Callable[[], None]]] = []
        self._order = itertools.count()

    def watch(self, descriptor: int, handler: Callable[[int], None]) -> None:
        self._handlers[descriptor] = handler
        self.epoll.register(descriptor, select.EPOLLIN)

    def forget(self, descriptor: int) -> None:
        if self._handlers.pop(descriptor, None):
            self.epoll.unregister(descriptor)

    def call_at(self, when: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._timers, (when, next(self._order), action))

    def run(self, seconds: float, until: Callable[[], object] = bool) -> None:
        deadline = time.monotonic() + seconds
        while not until() and time.monotonic() < deadline:
            self._turn()

    def _turn(self) -> None:
        timers, handlers = self._timers, self._handlers
        before = time.monotonic()
        wait = min(max(timers[0][0] - before, 0), MAX_WAIT) if timers else MAX_WAIT
        events = self.epoll.poll(wait, EVENTS_PER_TURN)
        now = time.monotonic()
        if wait and len(events) < EVENTS_PER_TURN:
            self.idle_seconds += now - before
        for descriptor, flags in events:
            if handler := handlers.get(descriptor):
                handler(flags)
        for action in self.after_turn:
            action()
        while timers and timers[0][0] <= now:
            heapq.heappop(timers)[2]()


def raise_file_limit() -> int:
    """How many files this process, and each that it starts, may now have open."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return most
