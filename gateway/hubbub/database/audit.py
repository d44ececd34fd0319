"""The audit log's table. Entries are pairs of an id and JSON.

SQLAlchemy is imported inside the functions, which run in a thread.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from sqlalchemy import Connection

MIGRATIONS = Path(__file__).with_name("migrations")
_MAX_ROOM = 500
_INSERT = """INSERT INTO hubbub_audit (added_at, number, room, entry)
VALUES (:added_at, :number, :room, :entry) ON CONFLICT DO NOTHING"""
_HAS = "SELECT 1 FROM hubbub_audit WHERE added_at = :added_at AND number = :number"
_BEFORE = """SELECT added_at, number, entry FROM hubbub_audit
WHERE {room} (added_at, number) < (:added_at, :number) ORDER BY added_at DESC, number DESC LIMIT :limit"""
_CONTAINING = """SELECT added_at, number, entry FROM hubbub_audit
WHERE (added_at, number) > (:added_at, :number) AND entry LIKE :pattern ESCAPE '!'
ORDER BY added_at, number LIMIT 200"""
_REPLACE = "UPDATE hubbub_audit SET entry = :entry WHERE added_at = :added_at AND number = :number"


def insert(connection: "Connection", entries: Sequence[tuple[str, bytes]]) -> None:
    from sqlalchemy import text

    # In one order, or two nodes could each wait for a row of the other's.
    rows = [
        {**_numbers(id_), "room": _indexed(msgspec.json.decode(entry)["room"]), "entry": entry.decode()}
        for id_, entry in sorted(entries)
    ]
    connection.execute(text(_INSERT), rows)


def has(connection: "Connection", id_: str) -> bool:
    from sqlalchemy import text

    return bool(connection.scalar(text(_HAS), _numbers(id_)))


def before(
    connection: "Connection", room: str | None, id_: str | None, limit: int
) -> list[tuple[str, bytes]]:
    """Newest first."""
    from sqlalchemy import text

    query = text(_BEFORE.format(room="" if room is None else "room = :room AND"))
    rows = connection.execute(
        query, {**_numbers(id_ or f"{2**62}-0"), "room": _indexed(room), "limit": limit}
    )
    return [(f"{added_at}-{number}", entry.encode()) for added_at, number, entry in rows]


def containing(connection: "Connection", needle: str, after: str) -> list[tuple[str, bytes]]:
    """Gives the next page of the entries that have this text, oldest first."""
    from sqlalchemy import text

    pattern = f"%{re.sub('(?=[!%_])', '!', needle)}%"
    rows = connection.execute(text(_CONTAINING), {**_numbers(after), "pattern": pattern})
    return [(f"{added_at}-{number}", entry.encode()) for added_at, number, entry in rows]


def replace(connection: "Connection", id_: str, entry: bytes) -> None:
    from sqlalchemy import text

    connection.execute(text(_REPLACE), {**_numbers(id_), "entry": entry.decode()})


def _numbers(id_: str) -> dict[str, int]:
    added_at, number = map(int, id_.split("-"))
    return {"added_at": added_at, "number": number}


def _indexed(room: object) -> str | None:
    """A plugin may give anything as a room, and a row that PostgreSQL refuses would hold up the rest."""
    return None if room is None else str(room)[:_MAX_ROOM].replace("\0", "")
