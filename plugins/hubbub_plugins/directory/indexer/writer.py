"""Drains one source's queue into one index. An update leaves the queue only once the engine has it."""

import zlib
from collections import defaultdict

import trio

from hubbub import Refusal

from ..engines import EngineError
from ..model.layout import Index, Source, Table
from ..model.updates import Changes, Queued, cells_of
from ..store.queue import Batch
from ..store.rates import charge
from .context import FIRST_DELAY, MAX_DELAY, Context

BULK_SIZE = 500
GATHER_SECONDS = 0.05
"""A trickle is written at most this often, since each bulk costs the engine a sync to disk."""
LIMITED_BULKS_A_SECOND = 10
IDLE_LOOK = 2
CONVERTED_AT_ONCE = 100


class Writer:
    def __init__(self, context: Context, index: Index, source: str) -> None:
        self._context = context
        self._shared = context.shared
        self._index = index
        self._source_name = source
        self._source = Source()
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
        await trio.sleep_until(began + rest)

    async def _read_layout(self) -> None:
        layout = await self._shared.registry.current()
        index = layout.indexes.get(self._index.name)
        if not index or index.uid != self._index.uid:
            await trio.sleep_forever()  # the index was dropped, and this job is about to be cancelled
        self._index, self._source = layout.index(self._index.name), layout.sources[self._source_name]

    async def _take(self) -> Batch | None:
        if not ((await self._queue.status()).pending and await self._context.holds(self._queue.name)):
            return None
        await self._read_layout()
        wanted = self._source.workers * BULK_SIZE
        if rates := [rate for rate in (self._source.rate, self._index.rate) if rate]:
            wanted = min(wanted, max(1, min(rates) // LIMITED_BULKS_A_SECOND))
        batch = await self._queue.peek(wanted)
        if batch and rates:
            del batch.stamps[wanted:], batch.updates[wanted:]
        await self._read_layout()  # what was just read may use a field that was just added
        return batch

    async def _write(self, updates: list[Queued], tables: list[Table]) -> list[tuple[Queued, str]]:
        """Returns the dead letters. All of a document's updates go to one worker, in their order."""
        dead, taken = [], []
        workers = min(self._source.workers, 1 + len(updates) // CONVERTED_AT_ONCE)
        bulks: dict[int, Changes] = defaultdict(dict)
        for number, update in enumerate(updates, 1):
            try:
                if cells := cells_of(update, self._index, self._source_name):
                    id_ = str(update.id)
                    bulks[zlib.crc32(id_.encode()) % workers].setdefault(id_, []).extend(cells)
                    taken.append(update)
            except Refusal as refusal:
                dead.append((update, refusal.message))
            if number % CONVERTED_AT_ONCE == 0:
                await trio.lowlevel.checkpoint()
        reasons: dict[str, str] = {}
        async with trio.open_nursery() as nursery:
            for changes in bulks.values():
                nursery.start_soon(self._deliver, tables, changes, reasons)
        return dead + [(update, reasons[str(update.id)]) for update in taken if str(update.id) in reasons]

    async def _deliver(self, tables: list[Table], changes: Changes, reasons: dict[str, str]) -> None:
        """Sends again only what may yet pass, for as long as it takes."""
        for table in tables:
            left, delay = changes, FIRST_DELAY
            while left:
                try:
                    failures = await self._context.engine.write(table, left)
                except EngineError as error:
                    problem = str(error)
                else:
                    reasons |= {id_: each.reason for id_, each in failures.items() if not each.may_pass}
                    left = {id_: left[id_] for id_, each in failures.items() if each.may_pass}
                    problem = failures[next(iter(left))].reason if left else ""
                if left:
                    await self._wait_out(problem, delay)
                    delay = min(2 * delay, MAX_DELAY)

    async def _wait_out(self, problem: str, delay: float) -> None:
        """The lease is left to lapse, as another node may reach the engine."""
        if delay == FIRST_DELAY:
            log = self._shared.node.log
            log.warning(
                "updates must wait", index=self._index.name, source=self._source_name, problem=problem
            )
        await self._queue.note_problem(problem)
        await trio.sleep(delay)
