"""Clears what was deleted out of a SQLite database's files."""

import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import sqlite3

MAX_REBUILT_BYTES = 64 << 20


def scrub_sqlite(
    connection: "sqlite3.Connection", patience: float = 0, most_bytes: int = MAX_REBUILT_BYTES
) -> None:
    """Blocks, and raises sqlite3.Error. The connection must have no transaction open.

    `secure_delete` overwrites a row, but not its copies in the journal, or those that moving it has left.
    Only a rebuild clears the last kind. Writers wait for that, so a file of over `most_bytes` has none.
    """
    size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    if connection.execute(size).fetchall()[0][0] <= most_bytes:
        connection.execute("VACUUM")
    deadline = time.monotonic() + patience
    while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
        if time.monotonic() > deadline:
            raise connection.OperationalError("the journal cannot be emptied while another process reads it")
        time.sleep(0.02)
