"""A large set of entries that every node follows, and puts back if the store loses them."""

import math
import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

import trio

from ..api.node import Argument, LedgerEntry, StoreError
from ..logs import log
from ..tasks import Nudge
from .client import StoreClient
from .keys import lua, tagged
from .lane import LINEAGE
from .mirror import BATCH, Mirror, Progress, Row, open_mirror
from .subscriptions import Subscriber

COMPARE_INTERVAL = 2
PATIENCE = 0.25
CATCH_UP_SECONDS = 2
REMEMBER_SECONDS = 30 * 86_400
"""For how long an ended entry outranks what it replaced, on a node that was away."""


class KeptLedger:
    _mirror: Mirror

    def __init__(self, name: str, store: StoreClient, data_dir: Path) -> None:
        self._name = name
        self._store = store
        self._folder = data_dir / "ledgers"
        self._keys = [tagged("ledger", name, part) for part in ("state", "entries", "order", "expiries")]
        self._behind = True
        self._syncing = trio.Lock()
        self._nudge = Nudge()
        self.on_change: Callable[[list[str]], None] = lambda keys: None

    def may_hold(self, *keys: str) -> bool:
        return self._behind or (self._mirror.size > 0 and any(map(self._mirror.bloom.contains_str, keys)))

    async def get(self, key: str, *, confirm: bool = True) -> LedgerEntry | None:
        if not self.may_hold(key):
            return None
        rows = [self._mirror.get(key)]
        if (confirm or self._behind) and not self._store.problem:
            with suppress(StoreError), trio.move_on_after(PATIENCE):
                if stored := await self._store.call("HGET", self._keys[1], key):
                    rows.append(_parse(key, stored))
        newest = max(filter(None, rows), key=lambda row: row.stamp, default=None)
        return _entry(newest) if newest and newest.until > time.time() else None

    def page(self, prefix: str, after: str = "", limit: int = 100) -> list[LedgerEntry]:
        first = max(prefix, after and f"{after}\0")
        return list(map(_entry, self._mirror.live(first, f"{prefix}\U0010ffff", limit)))

    async def put(self, values: Mapping[str, bytes], seconds: float | None = None) -> None:
        until = math.inf if seconds is None else time.time() + seconds
        items = iter(values.items())
        while batch := list(islice(items, BATCH)):
            # Later than what this node holds, even in a store whose clock is behind the last one's.
            held = (self._mirror.get(key) for key, _ in batch)
            stamps = (row.stamp if row else 0 for row in held)
            rows = [Row(key, stamp, until, value) for (key, value), stamp in zip(batch, stamps, strict=True)]
            await self._write(rows, new=True)
        with trio.move_on_after(CATCH_UP_SECONDS):  # past that, lookups go to the store anyway
            await self._sync()

    async def remove(self, key: str) -> None:
        await self.put({key: b""}, seconds=-86_400)  # past, on any node's clock

    async def follow(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """A long catch-up goes on after the start, and until it ends every key is looked up in the store."""
        with open_mirror(self._folder, self._name) as self._mirror:
            await self._mirror.fit_filter()
            self._store.subscriptions.add(self._keys[0], Subscriber(lambda _: self._nudge(), self._nudge))
            task_status.started()
            while True:
                try:
                    with suppress(StoreError):
                        await self._sync()
                    async with self._syncing:
                        while self._mirror.expire(time.time() - REMEMBER_SECONDS):
                            await trio.lowlevel.checkpoint()
                except sqlite3.Error as error:
                    self._behind = True
                    log.error("a ledger cannot be saved", ledger=self._name, problem=str(error))
                await self._nudge.wait(COMPARE_INTERVAL)

    async def _sync(self) -> None:
        async with self._syncing:
            while await self._pull():
                self._behind = True
            await self._mirror.fit_filter()
            self._behind = False

    async def _pull(self) -> bool:
        """Apply a batch of changes, and say whether there may be more."""
        mine = self._mirror.progress
        arguments = ("read", mine.change, BATCH, time.time() - REMEMBER_SECONDS, LINEAGE)
        epoch, previous, base, changes, stored = await self._store.script(
            lua("ledger"), self._keys, arguments
        )
        if int(epoch) != mine.epoch and mine != Progress():
            self._behind = True
            common = min(int(base), mine.change) if previous == b"%d" % mine.epoch else 0
            for rows in self._mirror.changed_since(common):
                await self._write(rows, new=False)
            self._mirror.apply([], int(epoch), common)
            return True
        if mine.change and mine.at < time.time() - REMEMBER_SECONDS:
            self._mirror.clear()  # the store has forgotten removals that this copy never saw
            return True
        rows = [
            _parse(key.decode(), entry, int(float(change)))
            for key, change, entry in zip(changes[::2], changes[1::2], stored, strict=True)
        ]
        if rows or mine.at < time.time() - 3600:
            self._mirror.apply(rows, int(epoch), rows[-1].change if rows else mine.change)
        if rows:
            self.on_change([row.key for row in rows])
        return len(rows) == BATCH

    async def _write(self, rows: Iterable[Row], *, new: bool) -> None:
        fields: list[Argument] = []
        for row in rows:
            fields += row.key, row.stamp, int(new), repr(row.until), row.value
        await trio.lowlevel.checkpoint()
        if fields:
            await self._store.script(lua("ledger"), self._keys, ["write", *fields, LINEAGE])


def _parse(key: str, stored: bytes, change: int = 0) -> Row:
    stamp, until, value = stored.split(b" ", 2)
    return Row(key, int(stamp), float(until), value, change)


def _entry(row: Row) -> LedgerEntry:
    return LedgerEntry(row.key, row.value, None if row.until == math.inf else row.until)
