"""Drains one source's queue into one index. An update leaves the queue only once the engine has it."""

import math
import zlib

import trio

from hubbub import Refusal

from ..engines import EngineError, Failure
from ..model.layout import Index, Source, Table
from ..model.updates import Changes, Queued, cells_of
from ..store.queue import Batch, Letter
from ..store.rates import charge, must_give_way
from .context import Context
from .gateway import SOURCE as GATEWAY

BULK_SIZE = 500
SMALL_BULK = 125
BULKS_IN_A_BATCH = 8
GATHER_SECONDS = 0.05
"""A trickle is written at most this often, since each bulk costs the engine a sync to disk."""
LIMITED_BULKS_A_SECOND = 10
LONGEST_BULK = 2
"""Seconds. One that took longer met an outage, which is no reason to rest."""
IDLE_LOOK = 2
FIRST_DELAY = 0.1
MAX_DELAY = 3
TURN = 100
"""How many updates are converted before other sources' tasks may run."""


class Writer:
    def __init__(self, context: Context, index: Index, source: str) -> None:
        self._context = context
        self._shared = context.shared
        self._index = index
        self._source_name = source
        self._source = Source()
        self._gives_way = False
        self._queue = context.shared.queue(index, source)

    async def write_next(self) -> None:
        batch = await self._shared.bell.until(f"queued {self._queue.name}", self._take, IDLE_LOOK)
        began, count = trio.current_time(), len(batch.updates)
        rest = 0 if count >= BULK_SIZE else GATHER_SECONDS
        if self._source.rate or self._index.rate:
            owed = await charge(
                self._shared.node.store, self._index, self._source_name, self._source.rate, count
            )
            rest = max(rest, owed)
        tables: list[Table] = []
        # Asked again after the write, or a rebuild that began meanwhile could miss it.
        while not {table.name for table in self._index.tables} <= {table.name for table in tables}:
            tables = self._index.tables
            failures = await self._write(batch.updates, tables)
            await self._read_layout()
        await self._queue.settle(batch, failures)
        if self._gives_way:
            worked = min(trio.current_time() - began, LONGEST_BULK)
            rest = max(rest, worked / self._shared.settings.flood_share)
        await trio.sleep_until(began + rest)

    @property
    def _workers(self) -> int:
        return max(1, self._source.workers // 2) if self._gives_way else self._source.workers

    async def _read_layout(self) -> None:
        layout = await self._shared.registry.current()
        index = layout.indexes.get(self._index.name)
        if not index or index.uid != self._index.uid:
            await trio.sleep_forever()  # the index was dropped, and this job is about to be cancelled
        self._index, self._source = layout.index(self._index.name), layout.sources[self._source_name]

    async def _take(self) -> Batch | None:
        status = await self._queue.status()
        if not (status.oldest and await self._context.holds(self._queue.name)):
            return None
        # Separate queues are not enough, as sources share the engine. The gateway's samples are in no hurry.
        if self._shared.settings.flood_share < 1 and self._source_name != GATEWAY:
            store, is_behind = self._shared.node.store, status.pending >= BULK_SIZE
            self._gives_way = await must_give_way(store, self._source_name, is_behind=is_behind)
        await self._read_layout()
        wanted = self._workers * (SMALL_BULK if self._gives_way else BULKS_IN_A_BATCH * BULK_SIZE)
        if rates := [rate for rate in (self._source.rate, self._index.rate) if rate]:
            wanted = min(wanted, max(1, min(rates) // LIMITED_BULKS_A_SECOND))
        batch = await self._queue.peek(wanted)
        if batch and (rates or self._gives_way):
            del batch.stamps[wanted:], batch.updates[wanted:]
        await self._read_layout()  # what was just read may use a field that was just added
        return batch

    async def _write(self, updates: list[Queued], tables: list[Table]) -> list[Letter]:
        """All of a document's updates go to one worker, in their order."""
        dead: list[Letter] = []
        shares: list[list[Queued]] = [[] for _ in range(min(self._workers, 1 + len(updates) // TURN))]
        for update in updates:
            shares[zlib.crc32(str(update.id).encode()) % len(shares)].append(update)

        async def work(share: list[Queued]) -> None:
            bulks = math.ceil(len(share) / BULK_SIZE)
            for number in range(bulks):
                bulk = share[number * len(share) // bulks : (number + 1) * len(share) // bulks]
                dead.extend(await self._write_bulk(bulk, tables))

        async with trio.open_nursery() as nursery:
            for share in shares:
                nursery.start_soon(work, share)
        return dead

    async def _write_bulk(self, updates: list[Queued], tables: list[Table]) -> list[Letter]:
        changes: Changes = {}
        reasons: dict[int, str] = {}
        for position, update in enumerate(updates):
            try:
                if cells := cells_of(update, self._index, self._source_name):
                    changes.setdefault(str(update.id), []).extend(cells)
            except Refusal as refusal:
                reasons[position] = refusal.message
            if position % TURN == TURN - 1:
                await trio.lowlevel.checkpoint()
        rejected: dict[str, str] = {}
        for table in tables:
            rejected |= await self._deliver(table, changes)
        return [
            (update, reason)
            for position, update in enumerate(updates)
            if (reason := reasons.get(position) or rejected.get(str(update.id)))
        ]

    async def _deliver(self, table: Table, changes: Changes) -> dict[str, str]:
        """Sends again what may yet pass, for as long as it takes. Returns why the rest did not, by id."""
        rejected: dict[str, str] = {}
        delay = FIRST_DELAY
        while changes:
            try:
                failures = await self._context.engine.write(table, changes)
            except EngineError as error:
                failures = dict.fromkeys(changes, Failure(str(error), may_pass=True))
            rejected |= {id_: failure.reason for id_, failure in failures.items() if not failure.may_pass}
            changes = {id_: changes[id_] for id_, failure in failures.items() if failure.may_pass}
            if changes:
                await self._wait_out(failures[next(iter(changes))].reason, delay)
                delay = min(2 * delay, MAX_DELAY)
        return rejected

    async def _wait_out(self, problem: str, delay: float) -> None:
        """The lease is left to lapse, as another node may reach the engine."""
        if delay == FIRST_DELAY:
            log = self._shared.node.log
            log.warning(
                "updates must wait", index=self._index.name, source=self._source_name, problem=problem
            )
        await self._queue.note_problem(problem)
        await trio.sleep(delay)
