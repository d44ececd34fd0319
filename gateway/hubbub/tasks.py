"""Concurrency helpers: error boundaries, background tasks and batching of concurrent calls."""

import contextvars
import math
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Sequence
from contextlib import asynccontextmanager
from types import TracebackType
from typing import Generic, Self, TypeVar, TypeVarTuple

import trio

from .logger import log_fault

Args = TypeVarTuple("Args")
Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")
Result = TypeVar("Result")
Job = tuple[Callable[..., Awaitable[object]], Sequence[object]]

MAX_IDLE_TASKS = 512


class Boundary:
    """Catches everything but cancellation, and keeps it in `error`.

    `except Exception` is not enough: `sys.exit()` in a plugin, bare or in a group, would end the node.
    """

    __slots__ = ("error",)

    def __init__(self) -> None:
        self.error: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        if error is None or isinstance(error, trio.Cancelled):
            return False
        self.error = without_cancellation(error)
        return True


def without_cancellation(error: BaseException) -> BaseException:
    """Raises any cancellation that is in a caught error, and otherwise gives the error back."""
    cancelled = error.subgroup(trio.Cancelled) if isinstance(error, BaseExceptionGroup) else None
    if cancelled or isinstance(error, trio.Cancelled):
        raise cancelled or error
    return error


def sole_error(error: BaseException) -> BaseException:
    """The error inside groups that hold just one, and otherwise `error` itself."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


@asynccontextmanager
async def open_helpers() -> AsyncIterator[trio.Nursery]:
    """Open a nursery that is cancelled on leaving, and raises a lone error without a group round it."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        error = sole_error(group)
        raise error from error.__cause__


class Backoff:
    """A backoff paces restarts. Its delays double while runs are short, and begin afresh after a long one."""

    def __init__(self, first: float = 0.5, longest: float = 30) -> None:
        self._first = self._next = first
        self._longest = longest
        self._run_began = trio.current_time()

    def next_delay(self) -> float:
        """Give the seconds to wait, now that a run has ended."""
        now = trio.current_time()
        delay = self._first if now - self._run_began > self._longest else self._next
        self._next, self._run_began = min(2 * delay, self._longest), now + delay
        return delay


class Tasks:
    """Background tasks whose failure is logged and goes no further.

    A line takes up to three, and starting one costs several times what waking one does, so they are reused.
    """

    _nursery: trio.Nursery

    def __init__(self) -> None:
        self._running = False
        self._idle: list[Promise[Job]] = []

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Leaving cancels every task; any that is spawned after that is dropped."""
        async with trio.open_nursery() as self._nursery:
            self._context = contextvars.copy_context()
            self._running = True
            try:
                yield
            finally:
                self._running = False
                self._idle.clear()
                self._nursery.cancel_scope.cancel()

    def spawn(self, work: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        job: Job = work, args
        if self._idle:
            self._idle.pop().settle(job)
        elif self._running:
            # Not the caller's context, or a task would keep the request that began it alive.
            self._context.run(self._nursery.start_soon, self._run, [job])

    async def _run(self, jobs: list[Job]) -> None:
        while True:
            await _do(*jobs.pop())
            if not self._running or len(self._idle) >= MAX_IDLE_TASKS:
                return
            self._idle.append(Promise())
            jobs.append(await self._idle[-1].result())


async def _do(work: Callable[..., Awaitable[object]], args: Sequence[object]) -> None:
    with Boundary() as boundary:
        await work(*args)
    if boundary.error:
        log_fault("a background task failed", boundary.error, task=getattr(work, "__qualname__", ""))


class Promise(Generic[Result]):
    """A result that another task will supply, for one task to wait for. Giving up does not stop the work."""

    __slots__ = ("_outcome", "_settled", "_waiter")

    def __init__(self) -> None:
        self._settled = False
        self._waiter: trio.lowlevel.Task | None = None

    def settle(self, outcome: Result | Exception) -> None:
        self._outcome, self._settled = outcome, True
        if self._waiter:
            trio.lowlevel.reschedule(self._waiter)
            self._waiter = None

    async def result(self) -> Result:
        if not self._settled:
            self._waiter = trio.lowlevel.current_task()
            await trio.lowlevel.wait_task_rescheduled(self._give_up)
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def _give_up(self, _: object) -> trio.lowlevel.Abort:
        self._waiter = None
        return trio.lowlevel.Abort.SUCCEEDED


class Nudge:
    """Wakes one looping task. Nudges that come while it works count as one."""

    def __init__(self) -> None:
        self._event = trio.Event()

    def __call__(self) -> None:
        self._event.set()

    async def wait(self, at_most: float = math.inf) -> None:
        if at_most == math.inf:
            await self._event.wait()
        else:
            with trio.CancelScope(relative_deadline=max(0, at_most)):
                await self._event.wait()
        self._event = trio.Event()


class Coalescer(Generic[Key, Item, Result]):
    """Runs `work` once at a time for each key, on all the items that came in the meantime, in order.

    An idle key is served at once and a busy one batches by itself, with no timer.
    """

    def __init__(
        self, tasks: Tasks, work: Callable[[Key, list[Item]], Awaitable[Sequence[Result]]], batch_size: int
    ) -> None:
        self._tasks = tasks
        self._work = work
        self._batch_size = batch_size
        self._queues: dict[Key, deque[tuple[Sequence[Item], Promise[Sequence[Result]]]]] = {}

    def submit(self, key: Key, items: Sequence[Item]) -> Promise[Sequence[Result]]:
        """The items of one call are never split between batches."""
        promise: Promise[Sequence[Result]] = Promise()
        if key not in self._queues:
            self._queues[key] = deque()
            self._tasks.spawn(self._serve, key)
        self._queues[key].append((items, promise))
        return promise

    async def lead(self, key: Key, items: list[Item]) -> Sequence[Result]:
        """Serves an idle key in the caller's own task, which saves two switches, and so can be cancelled."""
        if key in self._queues:
            return await self.submit(key, items).result()
        queue = self._queues[key] = deque()
        try:
            return await self._work(key, items)
        except Exception as error:
            while queue:
                queue.popleft()[1].settle(error)
            raise
        finally:
            if queue:
                self._tasks.spawn(self._serve, key)
            else:
                del self._queues[key]

    async def _serve(self, key: Key) -> None:
        queue = self._queues[key]
        while queue:
            calls = []
            batch: list[Item] = []
            while queue and len(batch) < self._batch_size:
                calls.append(queue.popleft())
                batch += calls[-1][0]
            try:
                results = await self._work(key, batch)
            except Exception as error:
                # Those behind would wait just as long for the same failure, and could overtake a retry.
                for _, promise in (*calls, *queue):
                    promise.settle(error)
                break
            end = 0
            for items, promise in calls:
                promise.settle(results[end : (end := end + len(items))])
        del self._queues[key]
