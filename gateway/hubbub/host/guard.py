"""A deadline, an error boundary and a circuit breaker round one plugin's calls."""

import inspect
import time
from collections.abc import Callable
from typing import Any, TypeVar

import trio

from ..logs import log
from ..metrics import Metrics
from ..tasks import Boundary

FAILURES_TO_OPEN = 5
CULPRITS_TO_OPEN_FOR_ALL = 3
OPEN_SECONDS = 5.0

Result = TypeVar("Result")


class PluginFailed(Exception):
    pass


class Breaker:
    """Opens after failures in a row, and lets one call through every `OPEN_SECONDS` until one succeeds.

    It opens only for those whose calls failed until there are several, or one user with a line that
    a filter chokes on could shut it for everybody.
    """

    def __init__(self) -> None:
        self._failures = 0
        self._culprits: set[str] = set()
        self._retry_at = 0.0

    def allows(self, caller: str) -> bool:
        if self._failures < FAILURES_TO_OPEN:
            return True
        if caller not in self._culprits and len(self._culprits) < CULPRITS_TO_OPEN_FOR_ALL:
            return True
        if trio.current_time() < self._retry_at:
            return False
        self._retry_at = trio.current_time() + OPEN_SECONDS
        return True

    def succeeded(self) -> None:
        if self._failures:
            self._failures = 0
            self._culprits.clear()

    def failed(self, caller: str) -> None:
        self._failures += 1
        self._retry_at = trio.current_time() + OPEN_SECONDS
        if len(self._culprits) < CULPRITS_TO_OPEN_FOR_ALL:
            self._culprits.add(caller)


class Guard:
    """Each call's result goes through `check`, which raises if the plugin returned nonsense."""

    def __init__(
        self, name: str, function: Callable[..., Any], metrics: Metrics, deadline: float = 0
    ) -> None:
        self.name = name
        self._function = function
        self._deadline = deadline
        self._breaker = Breaker()
        self._seconds = metrics.plugin_seconds.labels(name)
        self._errors = metrics.plugin_errors.labels(name)
        self._next_log = float("-inf")

    def call_sync(self, caller: str, check: Callable[[Any], Result], *arguments: object) -> Result:
        started = self._begin(caller)
        with Boundary() as boundary:
            return self._succeed(check(self._function(*arguments)), started)
        raise self._fail(caller, boundary.error, started)

    async def call(self, caller: str, check: Callable[[Any], Result], *arguments: object) -> Result:
        """For a function that may be async."""
        started = self._begin(caller)
        with Boundary() as boundary:
            result = self._function(*arguments)
            if result is not None and inspect.isawaitable(result):
                with trio.move_on_after(self._deadline) as limit:
                    result = await result
                if limit.cancelled_caught:
                    raise TimeoutError(f"no answer within {self._deadline:g} s")
            return self._succeed(check(result), started)
        raise self._fail(caller, boundary.error, started)

    def _begin(self, caller: str) -> float:
        if not self._breaker.allows(caller):
            raise PluginFailed
        return time.perf_counter()

    def _succeed(self, result: Result, started: float) -> Result:
        self._seconds.inc(time.perf_counter() - started)
        self._breaker.succeeded()
        return result

    def _fail(self, caller: str, error: BaseException | None, started: float) -> PluginFailed:
        self._seconds.inc(time.perf_counter() - started)
        self._errors.inc()
        self._breaker.failed(caller)
        if trio.current_time() >= self._next_log:
            self._next_log = trio.current_time() + 1
            log.error("a plugin failed", plugin=self.name, exc_info=error)
        return PluginFailed()
