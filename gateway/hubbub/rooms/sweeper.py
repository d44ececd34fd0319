"""The one task that writes batches to viewers, for all rooms in turn."""

import heapq
import math
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from typing import Any, NoReturn, Protocol

import trio
from trio.testing import wait_all_tasks_blocked

from ..logger import log_fault
from ..tasks import Nudge

SLICE = 128
TURN_SECONDS = 0.009
SHARE = 0.62
"""One feed's writes take this share of the time."""
MIN_REST = 0.05
MAX_REST = 0.08
PACING_TICK = 0.05


class Swept(Protocol):
    @property
    def members(self) -> Collection[Any]: ...

    def serve(self, members: Any) -> None: ...


class Paced(Protocol):
    def release(self) -> bool: ...


class Sweeper:
    """Each slice of viewers gets all that is new when its turn comes, so a busy room batches by itself.

    A long pass is followed by a rest, in which more lines gather. Without it a busy room would take the
    whole core, however few its viewers, and send them no more.
    """

    def __init__(self, lines_under_way: Callable[[], bool]) -> None:
        self._lines_under_way = lines_under_way
        self._sweeps: deque[Iterator[float]] = deque()
        self._resting: list[tuple[float, int, Iterator[float]]] = []
        self._due_again: dict[Swept, bool] = {}
        self._paced: set[Paced] = set()
        self._postponed: set[Swept] = set()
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
                if len(members := list(feed.members)) <= SLICE:
                    feed.serve(members)
                    continue
                began, spent = time.perf_counter(), 0.0
                for first in range(0, len(members), SLICE):
                    if first:
                        yield 0
                    started = time.thread_time()  # time in which something else had the core is rest too
                    feed.serve(members[first : first + SLICE])
                    spent += time.thread_time() - started
                due = began + spent / SHARE
                yield min(max(due - time.perf_counter(), MIN_REST * spent), MAX_REST)
        except Exception as error:
            log_fault("a sweep failed", error)
        finally:
            del self._due_again[feed]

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
                # A plain checkpoint would give the others one step a turn, and a line takes dozens
                # of steps to get through the store. So they run until they block, for a turn at most.
                with trio.move_on_after(TURN_SECONDS):
                    await wait_all_tasks_blocked()
                    if self._lines_under_way():  # or each answer of the store would wait a whole turn
                        await wait_all_tasks_blocked(cushion=0.0001)

    async def run_pacing(self) -> NoReturn:
        while True:
            if not self._paced and not self._postponed:
                await self._pacing.wait()
            await trio.sleep(PACING_TICK)
            self._paced = {feed for feed in self._paced if feed.release()}
            while self._postponed:
                self.sweep(self._postponed.pop())
