"""What an indexer's jobs have in common."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from hubbub import Refusal, StoreError, log_fault
from hubbub.kit import Lease, repeat

from ..engines import EngineError
from ..model.layout import Index, Layout, Loss
from ..store.shared import Shared
from ..store.signals import LEASE_SECONDS, key
from .tables import Tables

Job = Callable[[], Awaitable[object]]
FAULT_PAUSE = 3
OUTAGES = (StoreError, EngineError, Refusal, OSError)


@dataclass(frozen=True)
class Context:
    shared: Shared
    engine: Tables
    holder: str

    async def holds(self, job: str) -> bool:
        """Says whether it is this node's turn at a shared job. The embedded engine's home has all."""
        lease = Lease(self.shared.node.store, key(f"lease:{job}"), LEASE_SECONDS, self.holder)
        return not self.shared.settings.engine_url or await lease.take()

    async def begin_mending(self, index: Index, source: str) -> None:
        """Notes that the source has begun to send everything again, since the loss that `index` shows."""

        def edit(layout: Layout) -> None:
            if loss := _same_loss(layout, index, source):
                loss.mending = True

        await self.shared.registry.change(edit)

    async def end_mending(self, index: Index, source: str) -> None:
        """Takes the loss off the index, unless another has come meanwhile."""

        def edit(layout: Layout) -> bool:
            loss = _same_loss(layout, index, source)
            return bool(loss and loss.mending and layout.indexes[index.name].losses.pop(source))

        if await self.shared.registry.change(edit):
            self.shared.node.log.info("a source has sent everything again", index=index.name, source=source)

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


def _same_loss(layout: Layout, index: Index, source: str) -> Loss | None:
    loss = layout.indexes[index.name].losses.get(source) if index.name in layout.indexes else None
    return loss if loss and source in index.losses and loss.at == index.losses[source].at else None
