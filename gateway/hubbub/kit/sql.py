"""SQL that SQLite and PostgreSQL spell differently."""

from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from sqlalchemy import Connection, Table
    from sqlalchemy.dialects.postgresql import Insert


def upsert(connection: "Connection", table: "Table") -> "Insert":
    """Begins an INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update` in either dialect."""
    if connection.dialect.name == "sqlite":
        from sqlalchemy.dialects import sqlite

        return cast("Insert", sqlite.insert(table))
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)
