"""A deadline, an error boundary and a circuit breaker round one plugin's calls."""

import inspect
import time
import types
from collections.abc import Awaitable, Callable, Generator
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import trio
from prometheus_client import Counter

from ..logger import FAULTS, logger
from ..metrics import Metrics
from ..tasks import without_cancellation
from .blame import is_own_fault, log_plugin_failure

FAILURES_TO_OPEN = 5
CULPRITS_TO_OPEN_FOR_ALL = 3
OPEN_SECONDS = 5.0
STALL_SECONDS = 0.05
STALL_LOG_INTERVAL = 10

Result = TypeVar("Result")


_counters = WeakKeyDictionary[Metrics, dict[str, Counter]]()


def plugin_counter(metrics: Metrics, name: str, meaning: str, plugin: str) -> Counter:
    """One plugin's series of a counter, which is registered on first use."""
    counters = _counters.setdefault(metrics, {})
    if name not in counters:
        counters[name] = Counter(f"hubbub_{name}", meaning, ["plugin"], registry=metrics.registry)
    return counters[name].labels(plugin)


class PluginFailed(Exception):
    pass


class Breaker:
    """Opens after failures in a row, and lets one call through every `OPEN_SECONDS` until one succeeds.

    It opens only for those whose calls failed until there are several, or one user with a line that
    a filter chokes on could shut it for everybody.
    """

    def __init__(self) -> None:
        self.failures = 0
        self._culprits: set[str] = set()
        self._retry_at = 0.0

    def allows(self, caller: str) -> bool:
        if self.failures < FAILURES_TO_OPEN:
            return True
        if caller not in self._culprits and len(self._culprits) < CULPRITS_TO_OPEN_FOR_ALL:
            return True
        if trio.current_time() < self._retry_at:
            return False
        self._retry_at = trio.current_time() + OPEN_SECONDS
        return True

    def succeeded(self) -> None:
        self.failures = 0
        self._culprits.clear()

    def failed(self, caller: str) -> None:
        self.failures += 1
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
        self._seconds = metrics.tab(metrics.plugin_seconds.labels(name))
        self._errors = metrics.plugin_errors.labels(name)
        self._stalls = plugin_counter(
            metrics, "plugin_stalls", "Counts calls to a plugin that blocked the node for over 50 ms.", name
        )
        self._next_log = self._next_stall_log = float("-inf")
        self.observer: Callable[[float, BaseException | None], None] | None = None
        """Is told each call's seconds, and its error if it failed."""

    def call_sync(self, caller: str, check: Callable[[Any], Result], *arguments: object) -> Result:
        started = self._begin(caller)
        try:
            return self._succeed(check(self._timed(self._function, *arguments)), started)
        except BaseException as error:
            raise self._fail(caller, error, started) from None

    async def call(self, caller: str, check: Callable[[Any], Result], *arguments: object) -> Result:
        """For a function that may be async."""
        started = self._begin(caller)
        try:
            result = self._timed(self._function, *arguments)
            if result is not None and inspect.isawaitable(result):
                with trio.move_on_after(self._deadline) as limit:
                    result = await self._timed_steps(result)
                if limit.cancelled_caught:
                    raise TimeoutError(f"no answer within {self._deadline:g} s")
            return self._succeed(check(result), started)
        except BaseException as error:
            raise self._fail(caller, error, started) from None

    def _timed(self, step: Callable[..., Any], *arguments: object) -> Any:
        started = time.perf_counter()
        try:
            return step(*arguments)
        finally:
            if (seconds := time.perf_counter() - started) > STALL_SECONDS:
                self._stalled(seconds)

    @types.coroutine
    def _timed_steps(self, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
        """As `await`, but times each stretch between two waits: waiting holds up no one, and those do."""
        steps: Any = awaitable if inspect.isgenerator(awaitable) else awaitable.__await__()
        resume, value = steps.send, None
        while True:
            try:
                request = self._timed(resume, value)
            except StopIteration as stop:
                return stop.value
            try:
                resume, value = steps.send, (yield request)
            except BaseException as error:
                resume, value = steps.throw, error

    def _stalled(self, seconds: float) -> None:
        self._stalls.inc()
        if trio.current_time() >= self._next_stall_log:
            self._next_stall_log = trio.current_time() + STALL_LOG_INTERVAL
            logger.warning(
                "a slow plugin held up the node; a filter can be given worker = true",
                plugin=self.name,
                seconds=round(seconds, 3),
            )

    def _begin(self, caller: str) -> float:
        if self._breaker.failures and not self._breaker.allows(caller):
            if self.observer:
                self.observer(0, PluginFailed("not called, after too many failures in a row"))
            raise PluginFailed
        return time.perf_counter()

    def _succeed(self, result: Result, started: float) -> Result:
        self._seconds.amount += (seconds := time.perf_counter() - started)
        if self.observer:
            self.observer(seconds, None)
        if self._breaker.failures:
            self._breaker.succeeded()
        return result

    def _fail(self, caller: str, caught: BaseException, started: float) -> PluginFailed:
        error = without_cancellation(caught)
        self._seconds.amount += (seconds := time.perf_counter() - started)
        if self.observer:
            self.observer(seconds, error)
        self._errors.inc()
        self._breaker.failed(caller)
        if trio.current_time() >= self._next_log:
            self._next_log = trio.current_time() + 1
            log_plugin_failure("a plugin failed", self.name, error)
        elif is_own_fault(self.name, error):
            FAULTS.inc()
        return PluginFailed()
