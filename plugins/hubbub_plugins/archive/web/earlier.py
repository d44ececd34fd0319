"""The archive as the node's scroll-back and replies use it."""

from typing import TYPE_CHECKING

from hubbub import LoggedEvent

from ..lines import LATEST, SHADOWED
from ..sql.changes import listed, prepared
from ..sql.queries import MAX_DELAY_MS, seen_by
from .pacing import PacedReads

if TYPE_CHECKING:
    from sqlalchemy import Connection

PAGE_BYTES = 1 << 20


class EarlierLines:
    def __init__(self, reads: PacedReads) -> None:
        self._reads = reads

    async def find(self, room: str, event_id: str) -> LoggedEvent | None:
        return await self._reads.read(_find, room, event_id)

    async def before(
        self,
        room: str,
        event_id: str | None,
        stamp: int | None,
        limit: int,
        user: str | None,
        bucket: int | None,
    ) -> list[LoggedEvent] | None:
        return await self._reads.read(_before, room, event_id, stamp, limit, user, bucket)


def _find(connection: "Connection", room: str, event_id: str) -> LoggedEvent | None:
    statement = prepared(
        "SELECT event, stamp, room, user_id FROM archive_lines WHERE room IN (:room, :shadowed) AND id = :id"
    )
    values = {"room": room, "shadowed": SHADOWED + room, "id": event_id}
    if not (row := None if "\0" in event_id else connection.execute(statement, values).first()):
        return None
    is_public = row.room == room
    return LoggedEvent(
        row.event.encode(), row.stamp, None if is_public else (), () if is_public else (row.user_id,)
    )


def _before(
    connection: "Connection",
    room: str,
    event_id: str | None,
    stamp: int | None,
    limit: int,
    user: str | None,
    bucket: int | None,
) -> list[LoggedEvent] | None:
    table, values = seen_by(connection, room, user)
    logged_at = LATEST if stamp is None else stamp // 1000
    place = logged_at + MAX_DELAY_MS, 0
    if event_id is not None:
        statement = prepared(f"SELECT sent_at, seq FROM {table} WHERE room = :room AND id = :id")
        if not (row := connection.execute(statement, values | {"id": event_id}).first()):
            return None
        place = min(place, (row[0], row[1]))
    reached = "" if bucket is None else "AND (buckets IS NULL OR buckets LIKE :bucket)"
    # An imported line has the stamp of its import, but was sent well before anything in the log.
    statement = prepared(f"""
        SELECT event, stamp, sent_at, seq FROM {table}
        WHERE room = :room AND sent_at <= :at AND (sent_at < :at OR seq < :seq)
            AND (stamp + 0 < :stamp OR sent_at + 0 < :long_before) {reached}
        ORDER BY sent_at DESC, seq DESC LIMIT :limit""")
    values |= {"at": place[0], "seq": place[1], "stamp": stamp or 0, "limit": limit}
    values["bucket"] = f"%{listed([bucket or 0])}%"
    events, size = [], 0
    options = {"yield_per": 50}
    with connection.execute(
        statement, values | {"long_before": logged_at - MAX_DELAY_MS}, execution_options=options
    ) as found:
        for event, stamped, *_ in found:
            events.append(LoggedEvent(event.encode(), stamped, None, ()))
            if (size := size + len(event)) > PAGE_BYTES:
                break
    return events
