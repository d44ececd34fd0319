"""Lets viewers in a few at a time, so that the listen queue never overflows."""

import time
from collections import Counter, deque
from collections.abc import Iterable
from functools import partial

from .reactor import Reactor
from .viewers import Viewer

AT_ONCE = 64
PATIENCE = 20
RETRY_SECONDS = 2
MAX_ATTEMPTS = 10


class Arrivals:
    def __init__(self, reactor: Reactor) -> None:
        self.joined = 0
        self.deferred = 0
        """Times that the node said to come back later."""
        self.failed = Counter[str]()
        self._reactor = reactor
        self._queue = deque[Viewer]()
        self._attempts: dict[Viewer, int] = {}
        self._answered_at = 0.0
        reactor.after_turn.append(self._advance)

    @property
    def waiting(self) -> int:
        return len(self._queue) + len(self._attempts)

    def add(self, viewers: Iterable[Viewer]) -> None:
        self._answered_at = time.monotonic()
        self._queue.extend(viewers)

    def _advance(self) -> None:
        if self._attempts and time.monotonic() - self._answered_at > PATIENCE:
            self.failed["no_answer"] += self.waiting - len(self._attempts)
            self._queue.clear()
            for viewer in list(self._attempts):
                viewer.ended = None
                viewer.on_broken("no_answer")
        while self._queue and len(self._attempts) < AT_ONCE:
            viewer = self._queue.popleft()
            viewer.on_answer = self._on_answer
            self._attempts[viewer] = 0
            self._attempt(viewer)

    def _attempt(self, viewer: Viewer) -> None:
        if viewer in self._attempts:
            self._attempts[viewer] += 1
            viewer.open()

    def _on_answer(self, viewer: Viewer) -> None:
        self._answered_at = time.monotonic()
        if viewer.ended == "too_many_joins" and self._attempts[viewer] < MAX_ATTEMPTS:
            self.deferred += 1
            self._reactor.call_at(self._answered_at + RETRY_SECONDS, partial(self._attempt, viewer))
            return
        del self._attempts[viewer]
        if viewer.ended:
            self.failed[viewer.ended] += 1
        else:
            self.joined += 1
