"""How busy the event loop is and how late it runs, which are the signs of a node that is short of CPU."""

import time
from collections import deque
from typing import NoReturn

import trio
from prometheus_client import Histogram

INTERVAL = 0.1
RECENT_SECONDS = 3
STALLED_SECONDS = 1
AT_EASE, HARD_PRESSED = 0.45, 0.75
"""Between these shares of a core, a node goes from never waiting for a batch to waiting its longest."""


class Lag:
    def __init__(self, histogram: Histogram) -> None:
        self.worst = 0.0
        """This is the worst lag since its reader last reset it."""
        self._histogram = histogram
        self._busy = 0.0
        self._due = float("inf")
        self._recent: deque[tuple[float, float]] = deque()

    @property
    def stalled(self) -> bool:
        """Says whether timers have lately been a second late in all, in one stall or in many."""
        overdue = max(0, trio.current_time() - self._due)  # a probe may be served before the timer is
        return overdue + sum(lag for _, lag in self._recent) >= STALLED_SECONDS

    def pressure(self) -> float:
        """Gives 0 while the node has time to spare, and 1 when it has none."""
        return min(max((self._busy - AT_EASE) / (HARD_PRESSED - AT_EASE), 0), 1)

    async def run(self) -> NoReturn:
        while True:
            used = time.thread_time()
            self._due = trio.current_time() + INTERVAL
            await trio.sleep_until(self._due)
            lag = (now := trio.current_time()) - self._due
            self._busy += ((time.thread_time() - used) / (INTERVAL + lag) - self._busy) / 3
            self._histogram.observe(lag)
            self.worst = max(self.worst, lag)
            self._recent.append((now, lag))
            while self._recent[0][0] < now - RECENT_SECONDS:
                self._recent.popleft()
