"""The archive's statements, which SQLite and PostgreSQL both take. They run in the database's threads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from .lines import Gap, Line, Span
from .looks import DATED

if TYPE_CHECKING:
    from sqlalchemy import Connection, TextClause

MAX_PAGE_CHARACTERS = 4 << 20
MAX_SAMPLED = 16_000
MAX_DELAY_MS = 120_000
DELETED_AT_ONCE = 2000
WRITERS_TURN = 0.02
"""Seconds between long writes. SQLite keeps no queue, so other processes get in only then."""
_COLUMNS = {"at": "sent_at", "time": "video_at"}
# Multiples of the golden ratio spread evenly, however rooms take turns at `seq`.
_GOLDEN, _WHOLE = 618_034, 1_000_003

Row = dict[str, Any]


class Position(NamedTuple):
    """How far a room's log has been archived, and the stamp of the last event that it had."""

    position: str = ""
    stamp: int = 0


@dataclass
class Step:
    """What one page of a room's log changes."""

    room: str
    before: Position
    after: Position
    lines: list[Row] = field(default_factory=list)
    deleted: list[Row] = field(default_factory=list)
    purged: list[Row] = field(default_factory=list)
    gap: Gap | None = None


@cache
def _sql(statement: str) -> "TextClause":
    from sqlalchemy import bindparam, text  # a node does without it until a route is used

    clause = text(statement)
    return clause.bindparams(bindparam("rooms", expanding=True)) if ":rooms" in statement else clause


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
    }


def _run_each(connection: "Connection", statement: str, rows: Sequence[Row]) -> int:
    return connection.execute(_sql(statement), rows).rowcount if rows else 0


def add_lines(connection: "Connection", rows: Sequence[Row]) -> int:
    """How many were new."""
    statement = """
        INSERT INTO archive_lines (room, id, user_id, sent_at, video_at, stamp, event, bilibili)
        VALUES (:room, :id, :user, :sent_at, :video_at, :stamp, :event, :bilibili) ON CONFLICT DO NOTHING"""
    return _run_each(connection, statement, rows)


def positions(connection: "Connection", rooms: Iterable[str]) -> dict[str, Position]:
    statement = _sql("SELECT room, position, stamp FROM archive_positions WHERE room IN :rooms")
    return {room: Position(*rest) for room, *rest in connection.execute(statement, {"rooms": list(rooms)})}


def take_steps(connection: "Connection", steps: Iterable[Step]) -> list[Step]:
    """Returns those that were taken: another consumer may have moved a room's position first."""
    move = """
        INSERT INTO archive_positions VALUES (:room, :position, :stamp)
        ON CONFLICT (room) DO UPDATE SET position = :position, stamp = :stamp
        WHERE archive_positions.position = :before"""
    # In one order, so that two consumers cannot each hold a room that the other waits for.
    taken = [
        step
        for step in sorted(steps, key=lambda step: step.room)
        if _run_each(
            connection, move, [{"room": step.room, "before": step.before[0], **step.after._asdict()}]
        )
    ]
    add_lines(connection, [row for step in taken for row in step.lines])
    delete = "DELETE FROM archive_lines WHERE room = :room AND "
    _run_each(connection, delete + "id = :id", [row for step in taken for row in step.deleted])
    # The sum keeps the planner from the indexes of the whole room and of all stamps.
    purged = [row for step in taken for row in step.purged]
    _run_each(connection, delete + "user_id = :user AND stamp + 0 < :stamp", purged)
    gaps = [msgspec.structs.asdict(step.gap) for step in taken if step.gap]
    _run_each(connection, "INSERT INTO archive_gaps VALUES (:room, :start, :end, :missed)", gaps)
    return taken


def delete_some(connection: "Connection", which: Mapping[str, object]) -> int:
    """Lines of a `room`, of a `user`, or from `before` a stamp; few, as other writers wait."""
    tests = {"room": "room = :room", "user": "user_id = :user", "before": "stamp < :before"}
    chosen = f"SELECT seq FROM archive_lines WHERE {' AND '.join(tests[key] for key in which)}"
    statement = f"DELETE FROM archive_lines WHERE seq IN ({chosen} LIMIT {DELETED_AT_ONCE})"
    return connection.execute(_sql(statement), which).rowcount


def forget_gaps(connection: "Connection", room: str | None, before: int) -> None:
    statement = "DELETE FROM archive_gaps WHERE room = :room OR to_at < :before"
    connection.execute(_sql(statement), {"room": room, "before": before})


def latest_gaps(connection: "Connection") -> list[Gap]:
    statement = _sql("SELECT room, from_at, to_at, missed FROM archive_gaps ORDER BY to_at DESC LIMIT 100")
    return [Gap(*row) for row in connection.execute(statement)]


def has_gap(connection: "Connection", room: str, span: Span) -> bool:
    statement = "SELECT 1 FROM archive_gaps WHERE room = :room AND to_at >= :start AND from_at < :end LIMIT 1"
    return bool(connection.scalar(_sql(statement), {"room": room, "start": span.start, "end": span.end}))


def origin(connection: "Connection", room: str, span: Span) -> int:
    """Where a recording of the span starts, in Unix milliseconds: as asked, or at the first dated line."""
    if span.start >= DATED * 1000:
        return span.start
    dated = "SELECT video_at FROM archive_lines WHERE room = :room AND video_at >= :dated"
    # Senders choose their times, so the first look is among those that fit when they were sent.
    for test in (f"AND abs(video_at - sent_at) < {MAX_DELAY_MS}", ""):
        statement = _sql(f"{dated} {test} ORDER BY video_at LIMIT 1")
        if first := connection.scalar(statement, {"room": room, "dated": int(DATED * 1000)}):
            return int(first)
    return 0


def page(
    connection: "Connection", room: str, span: Span, after: tuple[int, int], limit: int
) -> tuple[list[Any], bool]:
    """Rows of `event`, `bilibili`, `moment` and `seq` past `after`, and whether there are more."""
    column = _COLUMNS[span.by]
    moment, seq = max(after, (span.start, 0))
    if moment >= span.end:
        return [], False
    values = {"room": room, "moment": moment, "seq": seq, "end": span.end, "limit": limit + 1}
    rows: list[Any] = []
    size = 0
    # In two parts, as SQLite would seek a pair of values only by its first, which a million lines may share.
    for part in (f"{column} = :moment AND seq > :seq", f"{column} > :moment AND {column} < :end"):
        statement = _sql(f"""
            SELECT event, bilibili, {column} AS moment, seq FROM archive_lines
            WHERE room = :room AND {part} ORDER BY {column}, seq LIMIT :limit""")
        with connection.execute(statement, values, execution_options={"yield_per": 250}) as found:
            for row in found:
                if len(rows) == limit or size > MAX_PAGE_CHARACTERS:
                    return rows, True
                rows.append(row)
                size += len(row[0]) + len(row[1] or "")
    return rows, False


def sample(connection: "Connection", room: str, span: Span, at_most: int) -> Iterator[str]:
    """The span's events, thinned evenly if there are too many."""
    column = _COLUMNS[span.by]
    within = f"FROM archive_lines WHERE room = :room AND {column} >= :start AND {column} < :end"
    values = {"room": room, "start": span.start, "end": span.end, "limit": at_most}
    count = connection.scalar(_sql(f"SELECT count(*) {within}"), values)
    values["share"] = -(-_WHOLE * at_most // max(count, at_most))
    statement = _sql(f"""
        SELECT event {within} AND seq * {_GOLDEN} % {_WHOLE} < :share AND length(event) < {MAX_SAMPLED}
        ORDER BY {column}, seq LIMIT :limit""")
    with connection.execute(statement, values, execution_options={"yield_per": 250}) as found:
        size = 0
        for event in found.scalars():
            if (size := size + len(event)) > 2 * MAX_PAGE_CHARACTERS:
                return
            yield event
