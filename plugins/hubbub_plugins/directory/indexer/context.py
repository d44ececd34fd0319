"""What an indexer's jobs have in common."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from hubbub import Refusal, StoreError, log_fault
from hubbub.kit import Lease, repeat

from ..engines import Engine, EngineError
from ..store.shared import Shared
from ..store.signals import LEASE_SECONDS, key

Job = Callable[[], Awaitable[object]]
FAULT_PAUSE = 3
OUTAGES = (StoreError, EngineError, Refusal, OSError)


@dataclass(frozen=True)
class Context:
    shared: Shared
    engine: Engine
    holder: str

    async def holds(self, job: str) -> bool:
        """Says whether it is this node's turn at a shared job. The embedded engine's home has all."""
        lease = Lease(self.shared.node.store, key(f"lease:{job}"), LEASE_SECONDS, self.holder)
        return not self.shared.settings.engine_url or await lease.take()

    async def repeat(self, name: str, job: Job) -> None:
        """Keeps a job going. Its failure reaches no other job."""

        async def step() -> float:
            pause = 0
            try:
                await job()
            except* OUTAGES:
                raise
            except* Exception as errors:
                log_fault("a job failed", errors, plugin="directory", job=name)
                pause = FAULT_PAUSE
            return pause

        await repeat(self.shared.node.log.bind(job=name), "a job", step, OUTAGES)
