"""What an indexer's jobs have in common."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from hubbub import Refusal, StoreError, log_fault

from ..engines import Engine, EngineError
from ..store.shared import Shared
from ..store.signals import hold

Job = Callable[[], Awaitable[object]]
FIRST_DELAY = 0.1
MAX_DELAY = 3


@dataclass(frozen=True)
class Context:
    shared: Shared
    engine: Engine
    holder: str

    async def holds(self, job: str) -> bool:
        """Whether it is this node's turn at a shared job. The embedded engine's home has all."""
        return not self.shared.settings.engine_url or await hold(self.shared.node.store, job, self.holder)

    async def repeat(self, name: str, job: Job) -> None:
        """One job's failure reaches no other. An outage is logged once."""
        log, delay = self.shared.node.log, 0.0
        while True:
            began = trio.current_time()
            try:
                await job()
                delay = 0
            except Exception as error:
                if not is_passing(error):
                    log_fault("a job failed", error, plugin="directory", job=name)
                elif not delay or trio.current_time() - began > 60:
                    log.warning("a job must wait", job=name, problem=str(error))
                delay = min(2 * delay or FIRST_DELAY, MAX_DELAY)
            await trio.sleep(delay)


def is_passing(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_passing, error.exceptions))
    return isinstance(error, StoreError | EngineError | Refusal | OSError)
