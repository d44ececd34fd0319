"""What the routes read from the archive. These run in the database's threads."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..lines import EVERY_ROOM, SHADOWED, Gap, Span
from ..looks import DATED
from .changes import prepared

if TYPE_CHECKING:
    from sqlalchemy import Connection

MAX_PAGE_BYTES = 4 << 20
MAX_SAMPLED = 16_000
MAX_SAMPLED_CHARACTERS = 4 << 20
MAX_DELAY_MS = 120_000
_COLUMNS = {"at": "sent_at", "time": "video_at"}
# Multiples of the golden ratio spread evenly, however rooms take turns at `seq`.
_GOLDEN, _WHOLE = 618_034, 1_000_003


def seen_by(connection: "Connection", room: str, viewer: str | None) -> tuple[str, dict[str, Any]]:
    """Gives a table to select from and its values, with the viewer's own shadowed lines in the room."""
    values = {"room": room, "shadowed": SHADOWED + room, "viewer": viewer}
    own = "FROM archive_lines WHERE user_id = :viewer AND room = :shadowed"
    if not (viewer and connection.scalar(prepared(f"SELECT 1 {own} LIMIT 1"), values)):
        return "archive_lines", values
    columns = "seq, id, sent_at, video_at, stamp, event, bilibili, buckets"
    both = f"SELECT room, {columns} FROM archive_lines UNION ALL SELECT CAST(:room AS TEXT), {columns} {own}"
    return f"({both}) AS seen", values


def latest_gaps(connection: "Connection") -> list[Gap]:
    statement = prepared(
        "SELECT room, from_at, to_at, missed FROM archive_gaps ORDER BY to_at DESC LIMIT 100"
    )
    return [Gap(*row) for row in connection.execute(statement)]


def has_gap(connection: "Connection", room: str, span: Span) -> bool:
    statement = f"""
        SELECT 1 FROM archive_gaps
        WHERE room IN (:room, '{EVERY_ROOM}') AND to_at >= :start AND from_at < :end LIMIT 1"""
    return bool(connection.scalar(prepared(statement), {"room": room, "start": span.start, "end": span.end}))


def origin(connection: "Connection", room: str, span: Span) -> int:
    """Where a recording of the span starts, in Unix milliseconds: as asked, or at the first dated line."""
    if span.start >= DATED * 1000:
        return span.start
    dated = "SELECT video_at FROM archive_lines WHERE room = :room AND video_at >= :dated"
    # Senders choose their times, so the first look is among those that fit when they were sent.
    for test in (f"AND abs(video_at - sent_at) < {MAX_DELAY_MS}", ""):
        statement = prepared(f"{dated} {test} ORDER BY video_at LIMIT 1")
        if first := connection.scalar(statement, {"room": room, "dated": int(DATED * 1000)}):
            return int(first)
    return 0


def page(
    connection: "Connection",
    room: str,
    span: Span,
    after: tuple[int, int],
    limit: int,
    most_bytes: int,
    viewer: str | None = None,
) -> tuple[list[Any], bool]:
    """Rows of `event`, `bilibili`, `moment` and `seq` past `after`, and whether there are more."""
    column = _COLUMNS[span.by]
    moment, seq = max(after, (span.start, 0))
    if moment >= span.end:
        return [], False
    table, values = seen_by(connection, room, viewer)
    values |= {"moment": moment, "seq": seq, "end": span.end, "limit": limit + 1}
    rows: list[Any] = []
    size = 0
    # In two parts, as SQLite would seek a pair of values only by its first, which a million lines may share.
    for part in (f"{column} = :moment AND seq > :seq", f"{column} > :moment AND {column} < :end"):
        statement = prepared(f"""
            SELECT event, bilibili, {column} AS moment, seq FROM {table}
            WHERE room = :room AND {part} ORDER BY {column}, seq LIMIT :limit""")
        with connection.execute(statement, values, execution_options={"yield_per": 250}) as found:
            for row in found:
                if len(rows) == limit or size > most_bytes:
                    return rows, True
                rows.append(row)
                size += len(row[0].encode()) + len(row[1] or "")
    return rows, False


def of_user(connection: "Connection", user: str, after: tuple[str, int]) -> list[Any]:
    """Gives the next rows of `room`, `seq`, `event` and `bilibili`, which are all of one room."""
    next_room = "SELECT min(room) FROM archive_lines WHERE user_id = :user AND room > :room"
    lines = """
        SELECT room, seq, event, bilibili FROM archive_lines
        WHERE user_id = :user AND room = :room AND seq > :seq ORDER BY seq LIMIT 500"""
    values = {"user": user, "room": after[0], "seq": after[1]}
    if rows := _within_a_page(connection, lines, values):
        return rows
    room = connection.scalar(prepared(next_room), values)
    return _within_a_page(connection, lines, values | {"room": room, "seq": 0}) if room else []


def _within_a_page(connection: "Connection", statement: str, values: dict[str, Any]) -> list[Any]:
    rows, size = [], 0
    with connection.execute(prepared(statement), values, execution_options={"yield_per": 50}) as found:
        for row in found:
            rows.append(row)
            if (size := size + len(row.event)) > MAX_PAGE_BYTES:
                break
    return rows


def sample(
    connection: "Connection", room: str, span: Span, at_most: int, viewer: str | None = None
) -> Iterator[str]:
    """The span's events, thinned evenly if there are too many."""
    column = _COLUMNS[span.by]
    table, values = seen_by(connection, room, viewer)
    within = f"FROM {table} WHERE room = :room AND {column} >= :start AND {column} < :end"
    values |= {"start": span.start, "end": span.end, "limit": at_most}
    count, characters = connection.execute(
        prepared(f"SELECT count(*), sum(length(event)) {within}"), values
    ).one()
    at_most = min(at_most, max(1, MAX_SAMPLED_CHARACTERS * count // (characters or 1)))
    values["share"] = -(-_WHOLE * at_most // max(count, at_most))
    statement = prepared(f"""
        SELECT event {within} AND seq * {_GOLDEN} % {_WHOLE} < :share AND length(event) < {MAX_SAMPLED}
        ORDER BY {column}, seq LIMIT :limit""")
    with connection.execute(statement, values, execution_options={"yield_per": 250}) as found:
        size = 0
        for event in found.scalars():
            if (size := size + len(event)) > 2 * MAX_SAMPLED_CHARACTERS:
                return
            yield event
