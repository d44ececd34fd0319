"""The embedded engine: a table for each index, and an FTS5 table for each of its text fields."""

import secrets
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import trio

from hubbub.kit import scrub_sqlite

from ..model.layout import ID, Field, Table
from ..model.selection import Selection, Sort
from ..model.updates import Cell, Changes, pack_ranks, unpack_ranks
from ..model.values import STRINGS
from ..model.words import sort_key_of
from . import EngineError, Failure, Row
from .sqlite_sql import Statement, narrowed

Result = TypeVar("Result")
STEPS_BETWEEN_CHECKS = 1_000_000
MAX_SORT_INDEXES = 16
"""For one table. Each slows the writes of its field."""


class SQLite:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: sqlite3.Connection | None = None
        self._turn = trio.Lock()  # fair, so a flooding source cannot keep another waiting
        self._indexed: dict[str, set[Sort]] = {}

    async def prepare(self, table: Table) -> None:
        async with self._turn:
            if writer := self._writer:  # it may be open on a file that has been deleted
                self._writer = None
                await self._in_thread(writer.close)
        self._indexed.pop(table.name, None)
        await self._transact(_create, table)

    async def birth(self, name: str) -> str | None:
        def read() -> str | None:
            with closing(sqlite3.connect(self._path)) as connection:
                if not (_exists(connection, name) and _exists(connection, "births")):
                    return None
                row = connection.execute("SELECT birth FROM births WHERE name = ?", [name]).fetchone()
                return row[0] if row else None

        return await self._in_thread(read)

    async def write(self, table: Table, changes: Changes) -> dict[str, Failure]:
        return await self._transact(_merge_all, table, changes)

    async def select(self, table: Table, selection: Selection) -> list[Row]:
        if selection.groups is None:
            await self._index(table.name, selection.order[0])
        if near := narrowed(selection):
            rows = await self._read(table, near)
            if len(rows) == selection.count:
                return rows
        return await self._read(table, selection)

    async def refresh(self, table: Table) -> None:
        await trio.lowlevel.checkpoint()

    async def scrub(self, table: Table) -> None:
        def clear() -> None:
            with closing(sqlite3.connect(self._path)) as connection:
                scrub_sqlite(connection)

        await self._transact(_merge_words, table)
        async with self._turn:
            await self._in_thread(clear)

    async def drop(self, name: str) -> None:
        self._indexed.pop(name, None)
        await self._transact(_drop, name)

    async def _read(self, table: Table, selection: Selection) -> list[Row]:
        deadline = time.monotonic() + trio.current_effective_deadline() - trio.current_time()

        def read() -> list[Row]:
            statement = Statement(table.name, selection)
            with closing(sqlite3.connect(self._path)) as connection:
                connection.execute("PRAGMA query_only = ON")
                connection.set_progress_handler(lambda: time.monotonic() > deadline, STEPS_BETWEEN_CHECKS)
                rows = connection.execute(statement.text, statement.values)
                return [dict(zip(selection.terms, row, strict=True)) for row in rows]

        return await self._in_thread(read)

    async def _index(self, name: str, sort: Sort) -> None:
        """Made on first use, since only queries can tell which of 200 fields people sort by."""
        if sort.term is not ID and sort not in self._indexed.get(name, ()):
            await self._transact(_create_index, name, sort)
            self._indexed.setdefault(name, set()).add(sort)

    async def _transact(self, work: Callable[..., Result], *arguments: Any) -> Result:
        def run() -> Result:
            if self._writer is None:
                writer = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
                writer.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
                writer.execute("PRAGMA secure_delete = ON")
                self._writer = writer
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                return work(self._writer, *arguments)

        async with self._turn:
            return await self._in_thread(run)

    async def _in_thread(self, work: Callable[[], Result]) -> Result:
        try:
            return await trio.to_thread.run_sync(work)
        except sqlite3.Error as error:
            await trio.lowlevel.checkpoint()  # a read that ran out of time is cancelled, not failed
            raise EngineError(f"SQLite: {error}") from None


def _exists(connection: sqlite3.Connection, name: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())


def _create(connection: sqlite3.Connection, table: Table) -> None:
    connection.execute("CREATE TABLE IF NOT EXISTS births (name TEXT PRIMARY KEY, birth TEXT)")
    if not _exists(connection, table.name):
        _drop(connection, table.name)
    connection.execute("INSERT OR IGNORE INTO births VALUES (?, ?)", [table.name, secrets.token_hex(8)])
    own = "rowid INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, gone INTEGER, ranks TEXT"
    connection.execute(f"CREATE TABLE IF NOT EXISTS {table.name} ({own})")
    existing = {name for _, name, *_ in connection.execute(f"PRAGMA table_info({table.name})")}
    for field in table.columns:
        if field.column not in existing:
            affinity = "TEXT" if field.type in STRINGS else "REAL"
            connection.execute(f"ALTER TABLE {table.name} ADD COLUMN {field.column} {affinity}")
            if field.type == "text":
                words = f"{table.name}_{field.words_column}"
                connection.execute(f"CREATE VIRTUAL TABLE {words} USING fts5(words, tokenize=ascii)")


def _create_index(connection: sqlite3.Connection, table: str, sort: Sort) -> None:
    assert isinstance(sort.term, Field)
    column, direction = sort.term.column, "DESC" if sort.descending else "ASC"
    if len(connection.execute(f"PRAGMA index_list({table})").fetchall()) <= MAX_SORT_INDEXES:
        name = f"{table}_{column}_{direction}"
        connection.execute(f"CREATE INDEX IF NOT EXISTS {name} ON {table} ({column} {direction}, id)")


def _merge_words(connection: sqlite3.Connection, table: Table) -> None:
    """FTS5 keeps the words of a replaced text until it merges its segments."""
    for words in (f"{table.name}_{field.words_column}" for field in table.fields if field.type == "text"):
        connection.execute(f"INSERT INTO {words} ({words}) VALUES ('optimize')")


def _drop(connection: sqlite3.Connection, name: str) -> None:
    listing = "SELECT name FROM sqlite_master WHERE name = ?1 OR name GLOB ?1 || '_f*_words'"
    for (table,) in connection.execute(listing, [name]).fetchall():
        connection.execute(f"DROP TABLE {table}")
    if _exists(connection, "births"):
        connection.execute("DELETE FROM births WHERE name = ?", [name])


def _merge_all(connection: sqlite3.Connection, table: Table, changes: Changes) -> dict[str, Failure]:
    failures, columns = {}, {field.column for field in table.columns}
    for id_, cells in changes.items():
        try:
            _merge(connection, table.name, columns, id_, cells)
        except (sqlite3.IntegrityError, sqlite3.DataError, ValueError) as error:
            failures[id_] = Failure(f"SQLite: {error}", may_pass=False)
    return failures


def _merge(connection: sqlite3.Connection, table: str, in_use: set[str], id_: str, cells: list[Cell]) -> None:
    held = connection.execute(f"SELECT rowid, ranks FROM {table} WHERE id = ?", [id_]).fetchone()
    rowid, packed = held or (None, None)
    ranks, winners = unpack_ranks(packed), {}
    for cell in cells:
        if cell.rank > ranks.get(cell.column, ""):
            ranks[cell.column], winners[cell.column] = cell.rank, cell
    if not winners:
        return
    packed = pack_ranks(ranks)
    winners = {column: cell for column, cell in winners.items() if column in in_use}
    row: dict[str, Any] = {"ranks": packed, "gone": None if "+" in packed else 1}
    for column, cell in winners.items():
        row[column] = cell.value
        if f"{column}_order" in in_use:
            row[f"{column}_order"] = cell.order
    columns, values = ", ".join(row), list(row.values())
    marks = ", ".join("?" * len(values))
    if held:
        connection.execute(f"UPDATE {table} SET ({columns}) = ({marks}) WHERE rowid = ?", [*values, rowid])
    else:
        insert = f"INSERT INTO {table} (id, id_order, {columns}) VALUES (?, ?, {marks})"
        rowid = connection.execute(insert, [id_, sort_key_of(id_), *values]).lastrowid
    for cell in winners.values():
        if cell.words is not None:
            replace = f"REPLACE INTO {table}_{cell.column}_words (rowid, words) VALUES (?, ?)"
            connection.execute(replace, [rowid, cell.words])
