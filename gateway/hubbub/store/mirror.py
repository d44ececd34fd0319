"""A node's copy of a ledger: every entry in SQLite, and the live keys in a counting Bloom filter.

It is written from the loop, in small batches and with no fsync. A damaged file is begun again.
"""

import fcntl
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import trio

from ..kit.scrubbing import scrub_sqlite
from ..logger import logger
from .bloom import CountingBloomFilter

BATCH = 250
SEARCHED_AT_ONCE = 2000
MAX_REBUILT_BYTES = 2 << 20
MIN_CAPACITY = 1 << 14
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS entries (
    key TEXT PRIMARY KEY, stamp INTEGER, until REAL, value BLOB, change INTEGER, counted INTEGER
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_end ON entries (counted, until) WHERE until < 1e999;
CREATE TABLE IF NOT EXISTS progress (epoch INTEGER, change INTEGER, at REAL);
"""
_COLUMNS = "key, stamp, until, value, change"


class Row(NamedTuple):
    """`until` is infinite for an entry that lasts. `change` is its place in the store's order."""

    key: str
    stamp: int
    until: float
    value: bytes
    change: int = 0


class Progress(NamedTuple):
    epoch: int = 0
    change: int = 0
    at: float = 0


class Mirror:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.now: Callable[[], float] = lambda: time.time()
        database.executescript(_SCHEMA)
        self.progress = Progress(*database.execute("SELECT * FROM progress").fetchone() or ())
        self.size: int = database.execute("SELECT count(*) FROM entries WHERE counted").fetchone()[0]
        self._capacity = 0
        self._scrubbed_at = -1
        self.bloom = CountingBloomFilter(MIN_CAPACITY)

    def get(self, key: str) -> Row | None:
        return next(iter(self._select("key = ?", key)), None)

    def live(self, first: str, before: str, limit: int) -> list[Row]:
        return self._select("key >= ? AND key < ? AND until > ? LIMIT ?", first, before, self.now(), limit)

    def count_live(self, first: str, before: str, unless: bytes) -> int:
        query = "SELECT count(*) FROM entries WHERE key >= ? AND key < ? AND until > ? AND value != ?"
        return int(self._database.execute(query, (first, before, self.now(), unless)).fetchone()[0])

    def changed_since(self, change: int) -> Iterator[list[Row]]:
        after = ""
        while rows := self._select("key > ? LIMIT ?", after, BATCH):
            after = rows[-1].key
            yield [row for row in rows if row.change > change]

    def ending_with(self, ending: str, after: str) -> tuple[list[Row], str | None]:
        """Searches the next stretch of keys, and gives its last one unless it is the end."""
        stretch = "SELECT key FROM entries WHERE key > ? ORDER BY key LIMIT 1 OFFSET ?"
        [last] = self._database.execute(stretch, (after, SEARCHED_AT_ONCE)).fetchone() or [None]
        condition = "key > ? AND key <= ? AND instr(key, ?)"
        rows = self._select(condition, after, last or "\U0010ffff", ending)
        return [row for row in rows if row.key.endswith(ending)], last

    def scrub(self) -> None:
        """Empties the journal, which has old copies of pages. A small file is also built anew."""
        if self._scrubbed_at != self._database.total_changes:
            scrub_sqlite(self._database, most_bytes=MAX_REBUILT_BYTES)
            self._scrubbed_at = self._database.total_changes

    def _select(self, condition: str, *arguments: object) -> list[Row]:
        condition = condition.replace(" LIMIT", " ORDER BY key LIMIT")
        found = self._database.execute(f"SELECT {_COLUMNS} FROM entries WHERE {condition}", arguments)
        return list(map(Row._make, found))

    def apply(self, rows: Iterable[Row], epoch: int, change: int) -> None:
        now, execute = self.now(), self._database.execute
        counts: list[tuple[str, int]] = []
        with self._database:
            for row in rows:
                held = execute("SELECT stamp, counted FROM entries WHERE key = ?", [row.key]).fetchone()
                stamp, counted = held or (0, False)
                if row.stamp >= stamp:
                    execute("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?)", (*row, row.until > now))
                    counts.append((row.key, (row.until > now) - counted))
            execute(
                "REPLACE INTO progress (rowid, epoch, change, at) VALUES (1, ?, ?, ?)", (epoch, change, now)
            )
        self.progress = Progress(epoch, change, now)
        self._count(counts)

    def _count(self, counts: Iterable[tuple[str, int]]) -> None:
        """Only after the commit: taking a key out of the filter twice would take others with it."""
        for key, difference in counts:
            self.size += difference
            if difference:
                self.bloom.count([key], difference)

    def expire(self, forget_before: float) -> bool:
        """Take a batch of ended entries out of the filter, and of long-ended ones off the disk.

        Those that had ended only by a clock that has since gone back are counted again.
        """
        timed = "SELECT key FROM entries WHERE counted = ? AND until < 1e999 AND until {} ? LIMIT ?"
        ended, now, execute = timed.format("<="), self.now(), self._database.execute
        with self._database:
            counts = [(key, -1) for (key,) in execute(ended, (True, now, BATCH))]
            counts += [(key, 1) for (key,) in execute(timed.format(">"), (False, now, BATCH))]
            updates = ((difference > 0, key) for key, difference in counts)
            self._database.executemany("UPDATE entries SET counted = ? WHERE key = ?", updates)
            gone = execute(f"DELETE FROM entries WHERE key IN ({ended})", (False, forget_before, BATCH))
        self._count(counts)
        return max(len(counts), gone.rowcount) >= BATCH

    def clear(self) -> None:
        self._database.executescript("DELETE FROM entries; DELETE FROM progress")
        self.progress, self.size = Progress(), 0
        self.bloom = CountingBloomFilter(max(MIN_CAPACITY, self._capacity))

    async def fit_filter(self) -> None:
        """Build a larger filter if this one is full. Nothing may be applied meanwhile."""
        if self.size < self._capacity:
            return
        capacity = max(MIN_CAPACITY, 1 << self.size.bit_length())
        bloom = CountingBloomFilter(capacity)
        keys = self._database.execute("SELECT key FROM entries WHERE counted")
        while batch := keys.fetchmany(4 * BATCH):
            bloom.count([key for (key,) in batch], 1)
            await trio.lowlevel.checkpoint()
        self.bloom, self._capacity = bloom, capacity


@contextmanager
def open_mirror(folder: Path, name: str) -> Iterator[Mirror]:
    """Processes that share a data folder each take the first file that no other holds."""
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as stack:
        for slot in count():
            path = folder / f"{name}.{slot}.v1"
            try:
                fcntl.flock(
                    stack.enter_context(Path(f"{path}.lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB
                )
                break
            except BlockingIOError:
                stack.close()
        database = sqlite3.connect(path)
        try:
            mirror = Mirror(database)
        except sqlite3.DatabaseError as error:
            database.close()
            database = _reopen(path, error)
            mirror = Mirror(database)
        stack.callback(database.close)
        yield mirror


def remove_unused(folder: Path, name: str) -> None:
    """Removes the copies that no process holds, as when there used to be more workers."""
    for path in folder.glob(f"{name}.*.v1"):
        with suppress(BlockingIOError), Path(f"{path}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for suffix in ("-wal", "-shm", ""):
                Path(f"{path}{suffix}").unlink(missing_ok=True)


def _reopen(path: Path, error: sqlite3.DatabaseError) -> sqlite3.Connection:
    """A damaged file is begun again. One that only cannot be written, as on a full disk, is left as it is."""
    details = {"file": str(path), "problem": str(error)}
    if error.sqlite_errorcode & 0xFF not in (
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR,
        sqlite3.SQLITE_CANTOPEN,
    ):
        logger.warning("a saved ledger cannot be read, and is fetched anew", **details)
        path.unlink()
        try:
            Mirror(database := sqlite3.connect(path))
            return database
        except sqlite3.OperationalError:
            database.close()
    logger.warning("a ledger cannot be saved, and is kept in memory until the next start", **details)
    memory = sqlite3.connect(":memory:")
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as saved:
        saved.execute("PRAGMA locking_mode = EXCLUSIVE")  # which needs no shared-memory file
        saved.backup(memory)
    return memory
