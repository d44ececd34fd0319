"""The SQL database, for what is kept for good."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeVar, TypeVarTuple, cast

if TYPE_CHECKING:
    from sqlalchemy import Connection, Table
    from sqlalchemy.dialects.postgresql import Insert

Args = TypeVarTuple("Args")
Result = TypeVar("Result")


class DatabaseError(Exception):
    """The database cannot be reached, written or migrated. After a lost connection, a write may stand."""


class Database(Protocol):
    """Runs `work(connection, *args)` in a thread and in one transaction, which no cancellation cuts short."""

    async def read(self, work: "Callable[[Connection, *Args], Result]", *args: *Args) -> Result:
        """`work` sees the database as it was at one moment."""

    async def write(self, work: "Callable[[Connection, *Args], Result]", *args: *Args) -> Result:
        """Commits unless `work` raises. On SQLite, writers take turns; on PostgreSQL they overlap."""


def upsert(connection: "Connection", table: "Table") -> "Insert":
    """An INSERT with `on_conflict_do_nothing` and `on_conflict_do_update`, in the connection's dialect."""
    if connection.dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return cast("Insert", sqlite.insert(table))
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)
