"""A large set of entries that every node follows, and puts back if the store loses them."""

import math
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import trio

from ..api.node import LedgerEntry, StoreError
from ..logger import logger
from ..tasks import Boundary, Nudge
from .client import StoreClient
from .clock import Clock
from .deeds import act, current_deed
from .keys import lua, tagged, urgent
from .lane import LINEAGE, Command
from .mirror import BATCH, Mirror, Row, open_mirror, remove_unused
from .subscriptions import Subscriber

COMPARE_INTERVAL = 2
PATIENCE = 0.25
CATCH_UP_SECONDS = 2
REMEMBER_SECONDS = 30 * 86_400
"""For how long an ended entry outranks what it replaced, on a node that was away."""
MAX_AT_ONCE = 10_000
_DAY = 86_400
_REMOVED = b"\0removed"
_UNORDERED = 1 << 62
"""The place of a node's own write until it has been read back, so that it is put back after any loss."""


class KeptLedger:
    _mirror: Mirror

    def __init__(self, name: str, store: StoreClient, data_dir: Path) -> None:
        self._name = name
        self._store = store
        self._folder = data_dir / "ledgers"
        self._keys = [tagged("ledger", name, part) for part in ("state", "entries", "order", "expiries")]
        self.clock = Clock()
        self._behind = True
        self._has_pulled = False
        self._syncing = trio.Lock()
        self._nudge = Nudge()
        self._watchers: list[Callable[[list[str]], None]] = []

    def watch(self, changed: Callable[[list[str]], None]) -> None:
        self._watchers.append(changed)

    def may_hold(self, *keys: str) -> bool:
        return self._behind or (self._mirror.size > 0 and any(map(self._mirror.bloom.__contains__, keys)))

    async def get(self, key: str, *, confirm: bool = True) -> LedgerEntry | None:
        row = await self.row(key, confirm=confirm)
        return row and self._entry(row)

    async def catch_up(self) -> None:
        await self._sync()

    def own_row(self, key: str) -> Row | None:
        return self._mirror.get(key) if self.may_hold(key) else None

    async def row(self, key: str, *, confirm: bool = True) -> Row | None:
        if not self.may_hold(key):
            return None
        rows = [self._mirror.get(key)]
        if (confirm or self._behind) and not self._store.problem:
            with suppress(StoreError), trio.move_on_after(PATIENCE):
                if stored := await self._store.call("HGET", self._keys[1], key):
                    rows.append(_parse(key, stored))
        newest = max(filter(None, rows), key=lambda row: row.stamp, default=None)
        return newest if newest and newest.until > self.clock.now() and not _is_removal(newest) else None

    def page(self, prefix: str, after: str = "", limit: int = 100) -> list[LedgerEntry]:
        first = max(prefix, after and f"{after}\0")
        entries: list[LedgerEntry] = []
        while len(entries) < limit and (
            rows := self._mirror.live(first, f"{prefix}\U0010ffff", limit - len(entries))
        ):
            entries += (self._entry(row) for row in rows if not _is_removal(row))
            first = f"{rows[-1].key}\0"
        return entries

    def count(self, prefix: str) -> int:
        return self._mirror.count_live(prefix, f"{prefix}\U0010ffff", _REMOVED)

    async def search(self, ending: str) -> AsyncIterator[LedgerEntry]:
        await self._sync()
        after: str | None = ""
        while after is not None:
            rows, after = self._mirror.ending_with(ending, after)
            for row in rows:
                if not _is_removal(row):
                    yield self._entry(row)
            await trio.lowlevel.checkpoint()

    async def scrub(self) -> None:
        """Leaves no replaced value in this node's files."""
        await self._sync()
        async with self._syncing:
            self._mirror.scrub()
        remove_unused(self._folder, self._name)

    def _entry(self, row: Row) -> LedgerEntry:
        """Its end is by the node's own clock, with which the caller will compare it."""
        until = None if row.until == math.inf else row.until - self.clock.correction()
        return LedgerEntry(row.key, row.value, until)

    async def put(self, values: Mapping[str, bytes | None], seconds: float | None = None) -> None:
        await self.put_each((key, value, seconds) for key, value in values.items())

    async def remove(self, key: str) -> None:
        await self.put({key: None})

    async def put_each(
        self, items: Iterable[tuple[str, bytes | None, float | None]], *, even_if_full: bool = False
    ) -> None:
        """Each key with its value and seconds. An audited action is one step, so it is never half done."""
        if self.clock.skew is None:
            async with self._syncing:
                await self._pull()
        source = urgent(lua("ledger")) if even_if_full else lua("ledger")
        now, remaining = self.clock.now(), iter(items)
        while batch := list(islice(remaining, MAX_AT_ONCE if current_deed() else BATCH)):
            rows = []
            for key, value, seconds in batch:
                # Later than what this node holds, even in a store whose clock is behind the last one's.
                stamp = held.stamp if (held := self._mirror.get(key)) else 0
                until = now - _DAY if value is None else math.inf if seconds is None else now + seconds
                rows.append(Row(key, stamp, until, _REMOVED if value is None else value, _UNORDERED))
                if len(rows) % BATCH == 0:
                    await trio.lowlevel.checkpoint()
            await self._write(source, rows, new=True)
        # The write stands whatever happens now, and until the copy has caught up, lookups go to the store.
        with suppress(StoreError, sqlite3.Error), trio.move_on_after(CATCH_UP_SECONDS):
            await self._sync()

    async def _write(self, source: str, rows: list[Row], *, new: bool) -> None:
        epoch, stamps = await act(self._store, source, self._keys, _writing(rows, new=new))
        await self._keep(
            int(epoch), [row._replace(stamp=stamp) for row, stamp in zip(rows, stamps, strict=True)]
        )

    async def walk(self) -> AsyncIterator[list[Row]]:
        """Yields the entries that are in force, in batches."""
        await self._sync()
        first = ""
        while rows := self._mirror.live(first, "\U0010ffff", BATCH):
            first = f"{rows[-1].key}\0"
            if kept := [row for row in rows if not _is_removal(row)]:
                yield kept

    async def put_rows(self, rows: list[Row], *, new: bool = True) -> None:
        """Writes rows of `walk` as new changes, or else under their stamps, where the later one wins."""
        for first in range(0, len(rows), BATCH):
            batch = [row._replace(change=_UNORDERED) for row in rows[first : first + BATCH]]
            if new:
                batch = [row._replace(stamp=(self._mirror.get(row.key) or row).stamp) for row in batch]
            await self._write(lua("ledger"), batch, new=new)
            await self._sync()

    async def put_stamped(self, key: str, value: bytes, stamp: int, seconds: float | None) -> None:
        """Keeps a copy of what was ordered elsewhere in the store, unless it has a later one."""
        row = Row(key, stamp, math.inf if seconds is None else self.clock.now() + seconds, value, _UNORDERED)
        epoch, _ = await self._store.script(urgent(lua("ledger")), self._keys, _writing([row], new=False))
        await self._keep(int(epoch), [row])

    async def _keep(self, epoch: int, rows: list[Row]) -> None:
        """The store could lose them before any node has read them back."""
        with suppress(StoreError, sqlite3.Error), trio.move_on_after(CATCH_UP_SECONDS):
            async with self._syncing:
                for first in range(0, len(rows), BATCH):
                    self._mirror.apply(rows[first : first + BATCH], *self._mirror.progress[:2])
                    await trio.lowlevel.checkpoint()
                if epoch != self._mirror.progress.epoch:
                    await self._put_back(rows)

    async def _put_back(self, rows: list[Row]) -> None:
        """The store has held them before, so they are let in even if it is full."""
        await trio.lowlevel.checkpoint()
        if rows:
            await self._store.script(urgent(lua("ledger")), self._keys, _writing(rows, new=False))

    async def follow(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """A long catch-up goes on after the start, and until it ends every key is looked up in the store."""
        with open_mirror(self._folder, self._name) as self._mirror:
            self._mirror.now = self.clock.now
            await self._mirror.fit_filter()
            self._store.subscriptions.add(self._keys[0], Subscriber(lambda _: self._nudge(), self._nudge))
            task_status.started()
            while True:
                try:
                    with suppress(StoreError):
                        await self._sync()
                    async with self._syncing:
                        while self._mirror.expire(self._horizon()):
                            await trio.lowlevel.checkpoint()
                except sqlite3.Error as error:
                    self._behind = True
                    logger.error("a ledger cannot be saved", ledger=self._name, problem=str(error))
                await self._nudge.wait(COMPARE_INTERVAL)

    async def _sync(self) -> None:
        async with self._syncing:
            while await self._pull():
                self._behind = True
            await self._mirror.fit_filter()
            self._behind = False

    def _horizon(self) -> float:
        """Entries that ended before this are forgotten."""
        return self.clock.now() - REMEMBER_SECONDS if self.clock.is_steady else 0

    async def _pull(self) -> bool:
        """Apply a batch of changes, and say whether there may be more."""
        mine, skew, asked_at = self._mirror.progress, self.clock.skew, time.monotonic()
        arguments = ("read", mine.change, BATCH, self._horizon(), "" if skew is None else skew, LINEAGE)
        reply = await self._store.script(urgent(lua("ledger")), self._keys, arguments)
        epoch, previous, base, changes, stored, mending, microseconds, others_skew = reply
        self.clock.compare(microseconds / 1e6, asked_at, float(others_skew))
        if int(epoch) != mine.epoch:
            self._behind = True
            common = min(int(base), mine.change) if previous == b"%d" % mine.epoch else 0
            for rows in self._mirror.changed_since(common):
                await self._put_back(rows)
            self._mirror.apply([], int(epoch), common)
            return True
        if (
            mine.change
            and mine.at < self.clock.now() - REMEMBER_SECONDS
            and (self.clock.is_steady or not self._has_pulled)
        ):
            self._mirror.clear()  # the store has forgotten removals that this copy never saw
            return True
        self._has_pulled = True
        rows = [
            _parse(key.decode(), entry, int(float(change)))
            for key, change, entry in zip(changes[::2], changes[1::2], stored, strict=True)
            if entry
        ]
        if changes or abs(mine.at - self.clock.now()) > 3600:
            self._mirror.apply(rows, int(epoch), int(float(changes[-1])) if changes else mine.change)
        if rows:
            for changed in self._watchers:
                with Boundary() as boundary:
                    changed([row.key for row in rows])
                if boundary.error:
                    logger.error("a ledger's watcher failed", ledger=self._name, exc_info=boundary.error)
        return len(stored) == BATCH or bool(mending)


def _writing(rows: Iterable[Row], *, new: bool) -> Command:
    fields = (field for row in rows for field in (row.key, row.stamp, int(new), repr(row.until), row.value))
    return ["write", *fields, LINEAGE]


def _parse(key: str, stored: bytes, change: int = 0) -> Row:
    stamp, until, value = stored.split(b" ", 2)
    return Row(key, int(stamp), float(until), value, change)


def _is_removal(row: Row) -> bool:
    """However far the clock goes back. The first release's are empty, and ended a day before their stamp."""
    return row.value == _REMOVED or (not row.value and abs(row.until + _DAY - row.stamp / 1e6) < _DAY / 2)
