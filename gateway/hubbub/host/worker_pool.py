"""A filter that runs in supervised processes.

Each process has one line at a time, so a hang or a crash is known to be that line's. The lines behind
it go to another process, or wait for the replacement.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import trio

from ..api.classes import list_classes
from ..api.filters import Message
from ..budget.meter import charge_work
from ..config import Config, ConfigError, FilterConfig
from ..kit.rates import RateLimit
from ..live import Loaded
from ..logger import logger
from ..tasks import Backoff, Promise, open_helpers
from .apart import run_apart
from .context import Facilities
from .guard import plugin_counter
from .loader import plugin_fault
from .worker_process import Worker, WorkerLost, WorkerRefused, open_worker
from .worker_wire import Answer, Failure, Orders, Question, Ready, Reload, Reply, frame

MAX_WAITING = 1000
MAX_WAIT_SECONDS = 10
LOSSES_AT_ONCE = 3
SECONDS_PER_LOSS = 20


class WorkerError(ChildProcessError):
    pass


class FilterError(Exception):
    """The filter raised something in its worker that points to a bug in it."""


class WorkerPool:
    """Making one tries the plugin in a process, and raises ConfigError if it is broken."""

    def __init__(
        self,
        key: str,
        listing: FilterConfig,
        settings: dict[str, Any],
        config: Config,
        facilities: Facilities,
    ) -> None:
        self.name = listing.use
        self.listing = listing
        self._orders = Orders(
            self.name,
            key,
            config.plugins.folder,
            settings,
            facilities.node_id,
            config.server,
            list_classes(config),
        )
        self._waiting: dict[Promise[Reply], tuple[Message, bytes]] = {}
        self._idle: list[trio.Event] = []
        self._starting = listing.processes
        # Or one user, or one pasted line, could keep every process restarting.
        self._losses = RateLimit(1 / SECONDS_PER_LOSS, LOSSES_AT_ONCE)
        self._restarts = plugin_counter(
            facilities.metrics,
            "plugin_worker_restarts",
            "Counts the times that a filter's process was replaced.",
            self.name,
        )
        ready = run_apart(self._try_out)
        self.hooks, self.traits = ready.hooks, ready.traits
        self._reload = b""
        facilities.live.follow(self._configure, at_once=False)

    def _configure(self, now: Loaded) -> None:
        self._reload = frame(Reload(list_classes(now.config), now.config.server.log_level))

    async def _try_out(self) -> Ready:
        try:
            async with open_worker(self._orders) as worker:
                return worker.ready
        except WorkerRefused as error:
            raise ConfigError(str(error)) from None
        except WorkerLost as error:
            raise plugin_fault(self.name, self._orders.key, f"cannot be loaded: its worker {error}") from None

    async def check(self, message: Message) -> object:
        if any(map(self._losses.wait_for, _suspects(message))):
            raise WorkerError("this user or this text has just cost too many workers")
        if len(self._waiting) >= MAX_WAITING:
            raise WorkerError(f"{MAX_WAITING} lines are waiting for a worker")
        # Encoded here, where a line that cannot be is only that line's failure.
        promise: Promise[Reply] = Promise()
        self._waiting[promise] = message, frame(Question(trio.current_time(), message))
        self._wake()
        try:
            with trio.move_on_after(MAX_WAIT_SECONDS):
                return self._take(await promise.result())
            if promise in self._waiting:
                raise WorkerError(f"no worker was free within {MAX_WAIT_SECONDS} s")
            return self._take(await promise.result())
        finally:
            self._waiting.pop(promise, None)

    def _take(self, reply: Reply) -> object:
        """The sender pays for its share of the pool, so more processes serve each sender more."""
        if not isinstance(reply, Ready):
            charge_work(reply.seconds / self.listing.processes)
        return _verdict(reply)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for _ in range(self.listing.processes):
                nursery.start_soon(self._keep_one_running)

    async def settled(self) -> None:
        """Waits until each process is ready, or has failed to start."""
        while self._starting:
            await trio.sleep(0.01)

    async def _keep_one_running(self) -> NoReturn:
        backoff = Backoff()
        while True:
            served = False
            try:
                async with open_worker(self._orders) as worker:
                    served = True
                    await self._serve(worker)
            except WorkerLost as error:
                self._restarts.inc()
                logger.error("a filter's worker is replaced", plugin=self.name, problem=str(error))
            if served:
                backoff = Backoff()
            else:
                with self._not_starting():
                    await trio.sleep(backoff.next_delay())

    @contextmanager
    def _not_starting(self) -> Iterator[None]:
        self._starting -= 1
        try:
            yield
        finally:
            self._starting += 1

    async def _serve(self, worker: Worker) -> NoReturn:
        """Raises WorkerLost, also if the process ends while it is idle, so that no line pays for that."""

        async def notice_end() -> None:
            await worker.ended()
            resting.cancel()

        resting = trio.CancelScope()
        async with open_helpers() as nursery:
            nursery.start_soon(notice_end)
            with self._not_starting():
                while not worker.has_ended:
                    if self._waiting:
                        await self._serve_line(worker)
                    else:
                        with trio.CancelScope() as resting:
                            await self._rest()
        self._wake()  # in case this one was woken for a line
        raise await worker.ended()

    async def _serve_line(self, worker: Worker) -> None:
        promise = next(iter(self._waiting))
        message, question = self._waiting.pop(promise)
        if worker.last_reload is not self._reload:
            worker.last_reload, question = self._reload, self._reload + question
        try:
            promise.settle(await worker.ask(question, self.listing.deadline))
        except WorkerLost as error:
            promise.settle(WorkerError(f"the worker {error}"))
            for suspect in _suspects(message):
                self._losses.use(suspect)
            raise

    async def _rest(self) -> None:
        self._idle.append(woken := trio.Event())
        try:
            await woken.wait()
        finally:
            if not woken.is_set():
                self._idle.remove(woken)

    def _wake(self) -> None:
        # The last to have worked, so that one process sees every line for as long as it keeps up.
        if self._idle and self._waiting:
            self._idle.pop().set()


def _suspects(message: Message) -> list[tuple[str, str]]:
    return [("user", message.subscriber if message.guest else message.user), ("text", message.text)]


def _verdict(reply: Reply) -> object:
    if isinstance(reply, Answer):
        return reply.verdict()
    if not isinstance(reply, Failure):
        raise WorkerError("the worker answered out of turn")
    error = (FilterError if reply.bug else WorkerError)(reply.problem)
    error.add_note(reply.traceback)
    raise error
