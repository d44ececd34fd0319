"""The SQL database, for what is kept for good."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeVar, TypeVarTuple

if TYPE_CHECKING:
    from sqlalchemy import Connection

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

    async def scrub(self) -> None:
        """Clears what was deleted out of SQLite's files. It does nothing on PostgreSQL."""
