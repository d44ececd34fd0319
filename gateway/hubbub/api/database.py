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
    """A database runs `work(connection, *args)` in a thread, with a SQLAlchemy Core connection.

    Each call is one transaction, which no cancellation cuts short. A route that lets out a `DatabaseError`
    answers 503 with `database_unavailable`.
    """

    async def read(self, work: "Callable[[Connection, *Args], Result]", *args: *Args) -> Result:
        """`work` sees the database as it was at one moment."""

    async def write(self, work: "Callable[[Connection, *Args], Result]", *args: *Args) -> Result:
        """Commit what `work` does, unless it raises.

        On SQLite, writers take turns and wait up to 30 seconds. On PostgreSQL they overlap, at READ
        COMMITTED.
        """

    async def scrub(self) -> None:
        """Clears what was deleted out of SQLite's files. It does nothing on PostgreSQL."""
