"""The one task that writes batches to viewers, for all rooms in turn."""

import heapq
import math
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from typing import Any, NoReturn, Protocol

import trio

from ..logger import log_fault
from ..tasks import Nudge

SLICE = 256
TURN_SECONDS = 0.002
QUIET_PASSES = 4
"""Trio does not count tasks that are later in the same pass, or that the next poll will wake, as runnable."""
FEW = 16
"""A room of this many viewers is served too quickly to be worth a rest."""
LONGEST_PERIOD = 0.06
PACING_TICK = 0.05


class Swept(Protocol):
    @property
    def members(self) -> Collection[Any]: ...

    def serve(self, members: Any) -> None: ...


class Paced(Protocol):
    def release(self) -> bool: ...


class Sweeper:
    """Each slice of viewers gets all that is new when its turn comes, so a busy room batches by itself.

    On a node that is short of time, a long pass is followed by a rest, in which more lines gather.
    """

    def __init__(self, pressure: Callable[[], float]) -> None:
        self._pressure = pressure
        self._sweeps: deque[Iterator[float]] = deque()
        self._resting: list[tuple[float, int, Iterator[float]]] = []
        self._due_again: dict[Swept, bool] = {}
        self._paced: set[Paced] = set()
        self._postponed: set[Swept] = set()
        self._latest: Swept | None = None
        self._shared_at = -math.inf
        self._work = Nudge()
        self._pacing = Nudge()

    @property
    def busy(self) -> bool:
        return bool(self._due_again)

    def sweep(self, feed: Swept) -> None:
        if feed not in self._due_again:
            self._sweeps.append(self._slices(feed))
            self._work()
        self._due_again[feed] = True

    def sweep_later(self, feed: Swept) -> None:
        self._postponed.add(feed)
        self._pacing()

    def pace(self, feed: Paced) -> None:
        """Call `release` on every tick, until nothing is waiting."""
        self._paced.add(feed)
        self._pacing()

    def _slices(self, feed: Swept) -> Iterator[float]:
        """Between slices, yields the seconds to rest."""
        try:
            while self._due_again[feed]:
                self._due_again[feed] = False
                members, began = list(feed.members), time.perf_counter()
                if feed is not self._latest:
                    self._latest, self._shared_at = feed, began
                for first in range(0, len(members), SLICE):
                    if first:
                        yield 0
                    feed.serve(members[first : first + SLICE])
                if len(members) > FEW:
                    yield self._rest_after(time.perf_counter() - began)
        except Exception as error:
            log_fault("a sweep failed", error)
        finally:
            del self._due_again[feed]

    def _rest_after(self, seconds: float) -> float:
        """A room that has the node to itself gains nothing by leaving time for others."""
        if time.perf_counter() - self._shared_at > 2 * LONGEST_PERIOD:
            return 0
        return max(0, self._pressure() * LONGEST_PERIOD - seconds)

    async def run_sweeps(self) -> NoReturn:
        sweeps, resting = self._sweeps, self._resting
        while True:
            if not sweeps:
                await self._work.wait(max(0, resting[0][0] - time.perf_counter()) if resting else math.inf)
            turn_ends = time.perf_counter() + TURN_SECONDS
            while resting and resting[0][0] <= time.perf_counter():
                sweeps.append(heapq.heappop(resting)[-1])
            while sweeps and time.perf_counter() < turn_ends:
                sweep = sweeps.popleft()
                if rest := next(sweep, None):
                    heapq.heappush(resting, (time.perf_counter() + rest, id(sweep), sweep))
                elif rest == 0:
                    sweeps.append(sweep)
            if sweeps:
                await _let_others_run()

    async def run_pacing(self) -> NoReturn:
        while True:
            if not self._paced and not self._postponed:
                await self._pacing.wait()
            await trio.sleep(PACING_TICK)
            self._paced = {feed for feed in self._paced if feed.release()}
            while self._postponed:
                self.sweep(self._postponed.pop())


async def _let_others_run() -> None:
    """A line takes a dozen steps to get through the store, so one checkpoint a turn would hold it up."""
    ends, quiet = time.perf_counter() + TURN_SECONDS, 0
    while quiet < QUIET_PASSES and time.perf_counter() < ends:
        await trio.lowlevel.checkpoint()
        quiet = 0 if trio.lowlevel.current_statistics().tasks_runnable else quiet + 1
