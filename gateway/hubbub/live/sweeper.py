"""The one task that writes batches to viewers, for all rooms in turn."""

import time
from collections import deque
from collections.abc import Collection, Iterator
from typing import Any, NoReturn, Protocol

import trio
from trio.testing import wait_all_tasks_blocked

from ..logs import log
from ..tasks import Nudge

SLICE = 64
TURN_SECONDS = 0.002
PACING_TICK = 0.05


class Swept(Protocol):
    @property
    def members(self) -> Collection[Any]: ...

    def serve(self, members: Any) -> None: ...


class Paced(Protocol):
    def release(self) -> bool: ...


class Sweeper:
    """Each slice of viewers gets all that is new when its turn comes, so a busy room batches by itself."""

    def __init__(self) -> None:
        self._sweeps: deque[Iterator[None]] = deque()
        self._due_again: dict[Swept, bool] = {}
        self._paced: set[Paced] = set()
        self._postponed: set[Swept] = set()
        self._work = Nudge()
        self._pacing = Nudge()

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

    def _slices(self, feed: Swept) -> Iterator[None]:
        try:
            while self._due_again[feed]:
                self._due_again[feed] = False
                members = list(feed.members)
                for first in range(0, len(members), SLICE):
                    feed.serve(members[first : first + SLICE])
                    yield
        except Exception:
            log.exception("a sweep failed")
        finally:
            del self._due_again[feed]

    async def run_sweeps(self) -> NoReturn:
        while True:
            if not self._sweeps:
                await self._work.wait()
            turn_ends = time.perf_counter() + TURN_SECONDS
            while self._sweeps and time.perf_counter() < turn_ends:
                sweep = self._sweeps.popleft()
                if next(sweep, True) is None:
                    self._sweeps.append(sweep)
            if self._sweeps:
                # A plain checkpoint would give the others one step a turn, and a line takes dozens
                # of steps to get through the store. So they run until they block, for a turn at most.
                with trio.move_on_after(TURN_SECONDS):
                    await wait_all_tasks_blocked()

    async def run_pacing(self) -> NoReturn:
        while True:
            if not self._paced and not self._postponed:
                await self._pacing.wait()
            await trio.sleep(PACING_TICK)
            self._paced = {feed for feed in self._paced if feed.release()}
            while self._postponed:
                self.sweep(self._postponed.pop())
