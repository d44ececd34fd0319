"""What changes the archive, in SQL that SQLite and PostgreSQL both take, in the database's threads."""

import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec
import trio

from hubbub import Database

from ..lines import SHADOWED, Gap, Line

if TYPE_CHECKING:
    from sqlalchemy import Connection, TextClause

DELETED_AT_ONCE = 2000
IDS_AT_ONCE = 10_000
CACHE_KIB = 16_000
WRITERS_TURN = 0.02
"""Seconds between long writes. SQLite keeps no queue, so other processes get in only then."""
_TESTS = {
    "room": f"room IN (:room, '{SHADOWED}' || CAST(:room AS TEXT))",
    "id": "id = :id",
    "user": "user_id = :user",
    "before": "stamp < :before",
    # With a user. The sums keep the planner from the index of all stamps. A stamp in the future
    # was given before the store's clock went back.
    "until": "(stamp + 0 < :until OR stamp + 0 > :future)",
}

Row = dict[str, Any]


class Position(msgspec.Struct, frozen=True):
    """How far a room's log has been archived, and the stamp of the last event that it had."""

    position: str = ""
    stamp: int = 0


class Step(msgspec.Struct):
    """What one page of a room's log changes."""

    room: str
    before: Position
    after: Position
    lines: list[Row] = msgspec.field(default_factory=list)
    deleted: list[Row] = msgspec.field(default_factory=list)
    purged: list[Row] = msgspec.field(default_factory=list)
    gap: Gap | None = None


@cache
def prepared(statement: str) -> "TextClause":
    """What follows `IN` is a list of strings."""
    from sqlalchemy import Text, bindparam, text  # a node does without it until a route is used

    lists = (bindparam(name, type_=Text, expanding=True) for name in re.findall(r"IN :(\w+)", statement))
    return text(statement).bindparams(*lists)


def row_of(room: str, line: Line, stamp: int, event: bytes, bilibili: bytes | None = None) -> Row:
    return {
        "room": room,
        "id": line.id,
        "user": line.user,
        "sent_at": line.at,
        "video_at": round(line.time * 1000),
        "stamp": stamp,
        "event": event.decode(),
        "bilibili": bilibili and bilibili.decode(),
        "buckets": None,
    }


def listed(buckets: Iterable[int]) -> str:
    return "," + "".join(f"{bucket}," for bucket in buckets)


def _run_each(connection: "Connection", statement: str, rows: Sequence[Row]) -> int:
    """Straight to the driver, since SQLAlchemy's work on a row would cost as much as the database's."""
    if connection.dialect.name != "sqlite":
        statement = re.sub(r":(\w+)", r"%(\1)s", statement)
    return connection.exec_driver_sql(statement, list(rows)).rowcount if rows else 0


def add_lines(connection: "Connection", rows: Sequence[Row]) -> int:
    """Returns how many were new."""
    statement = """
        INSERT INTO archive_lines (room, id, user_id, sent_at, video_at, stamp, event, bilibili, buckets)
        VALUES (:room, :id, :user, :sent_at, :video_at, :stamp, :event, :bilibili, :buckets)
        ON CONFLICT DO NOTHING"""
    return _run_each(connection, statement, rows)


def has_tombstones(connection: "Connection", room: str) -> bool:
    statement = prepared("SELECT 1 FROM archive_tombstones WHERE room = :room LIMIT 1")
    return bool(connection.scalar(statement, {"room": room}))


def tombstones(connection: "Connection", room: str, ids: Sequence[str]) -> set[str]:
    """Those of the ids that were deleted for good."""
    statement = prepared("SELECT id FROM archive_tombstones WHERE room = :room AND id IN :ids")
    groups = (ids[first : first + IDS_AT_ONCE] for first in range(0, len(ids), IDS_AT_ONCE))
    return {gone for group in groups for gone in connection.scalars(statement, {"room": room, "ids": group})}


@contextmanager
def drop_deleted(connection: "Connection") -> Iterator[None]:
    yield
    statement = "DELETE FROM archive_lines WHERE (room, id) IN (SELECT room, id FROM archive_tombstones)"
    connection.execute(prepared(statement))


def import_lines(connection: "Connection", room: str, rows: Sequence[Row]) -> tuple[int, int]:
    """Returns how many were new, and how many were left out because they had been deleted."""
    gone = tombstones(connection, room, [row["id"] for row in rows])
    wanted = [row for row in rows if row["id"] not in gone]
    return add_lines(connection, wanted), len(rows) - len(wanted)


def positions(connection: "Connection", rooms: Iterable[str]) -> dict[str, Position]:
    known = dict.fromkeys(rooms, Position())
    statement = prepared("SELECT room, position, stamp FROM archive_positions WHERE room IN :rooms")
    for room, position, stamp in connection.execute(statement, {"rooms": list(known)}).all():
        known[room] = Position(position, stamp)
    return known


def take_steps(connection: "Connection", steps: Iterable[Step]) -> list[Step]:
    """Returns those that were taken: another consumer may have moved a room's position first."""
    if connection.dialect.name == "sqlite":
        # Each room has pages of its own in three indexes, and a smaller cache writes them more than once.
        connection.exec_driver_sql(f"PRAGMA cache_size = -{CACHE_KIB}")
    # In one order, so that two consumers cannot each hold a room that the other waits for.
    taken = sorted(steps, key=lambda step: step.room)
    with connection.begin_nested() as all_at_once:
        if contested := _move(connection, taken) < len(taken):
            all_at_once.rollback()
    if contested:
        taken = [step for step in taken if _move(connection, [step])]
    add_lines(connection, [row for step in taken for row in step.lines])
    _delete(connection, _tests(("room", "id")), [row for step in taken for row in step.deleted])
    _delete(connection, _tests(("room", "user", "until")), [row for step in taken for row in step.purged])
    gaps = [msgspec.structs.asdict(step.gap) for step in taken if step.gap]
    _run_each(connection, "INSERT INTO archive_gaps VALUES (:room, :start, :end, :missed)", gaps)
    return taken


def _move(connection: "Connection", steps: Iterable[Step]) -> int:
    statement = """
        INSERT INTO archive_positions VALUES (:room, :position, :stamp)
        ON CONFLICT (room) DO UPDATE SET position = excluded.position, stamp = excluded.stamp
        WHERE archive_positions.position = :before"""
    rows = [
        {"room": step.room, "before": step.before.position, **msgspec.structs.asdict(step.after)}
        for step in steps
    ]
    return _run_each(connection, statement, rows)


def purge_of(user: str | None, until: int, latest: int) -> Row:
    """`latest` is the latest stamp that a line which came after the purge can have."""
    return {"user": user, "until": until, "future": max(latest, time.time_ns() // 1000) + 60_000_000}


def _tests(keys: Iterable[str]) -> str:
    return " AND ".join(_TESTS[key] for key in keys if key != "future")


def _delete(connection: "Connection", test: str, rows: Sequence[Row], *, for_good: bool = True) -> int:
    """`for_good` leaves tombstones, so that no import brings the lines back."""
    if for_good:
        chosen = f"SELECT room, id FROM archive_lines WHERE {test}"
        _run_each(connection, f"INSERT INTO archive_tombstones {chosen} ON CONFLICT DO NOTHING", rows)
    return _run_each(connection, f"DELETE FROM archive_lines WHERE {test}", rows)


def delete_some(connection: "Connection", which: Mapping[str, object]) -> int:
    """Lines that pass the `_TESTS` named; few, as other writers wait. Only a user's are gone for good."""
    statement = prepared(f"SELECT seq FROM archive_lines WHERE {_tests(which)} LIMIT {DELETED_AT_ONCE}")
    rows = [{"seq": seq} for seq in sorted(connection.scalars(statement, which))]
    _delete(connection, "seq = :seq", rows, for_good="user" in which)
    return len(rows)


async def delete_all(
    database: Database, which: Mapping[str, object], seconds: float = math.inf
) -> tuple[int, bool]:
    """Returns how many went, and whether time ran out first."""
    deleted, deadline = 0, trio.current_time() + seconds
    while trio.current_time() < deadline:
        deleted += (count := await database.write(delete_some, which))
        if count < DELETED_AT_ONCE:
            return deleted, False
        await trio.sleep(WRITERS_TURN)
    return deleted, True


def forget_gaps(connection: "Connection", room: str | None, before: int) -> None:
    statement = "DELETE FROM archive_gaps WHERE room = :room OR to_at < :before"
    connection.execute(prepared(statement), {"room": room, "before": before})
