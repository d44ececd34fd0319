"""The archive as the node's scroll-back and replies use it."""

from typing import TYPE_CHECKING

from hubbub import LoggedEvent

from ..lines import LATEST
from ..sql.changes import prepared
from ..sql.queries import MAX_DELAY_MS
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
        self, room: str, event_id: str | None, stamp: int | None, limit: int
    ) -> list[LoggedEvent] | None:
        return await self._reads.read(_before, room, event_id, stamp, limit)


def _find(connection: "Connection", room: str, event_id: str) -> LoggedEvent | None:
    statement = prepared("SELECT event, stamp FROM archive_lines WHERE room = :room AND id = :id")
    row = None if "\0" in event_id else connection.execute(statement, {"room": room, "id": event_id}).first()
    return LoggedEvent(row[0].encode(), row[1], None, ()) if row else None


def _before(
    connection: "Connection", room: str, event_id: str | None, stamp: int | None, limit: int
) -> list[LoggedEvent] | None:
    logged_at = LATEST if stamp is None else stamp // 1000
    place = logged_at + MAX_DELAY_MS, 0
    if event_id is not None:
        statement = prepared("SELECT sent_at, seq FROM archive_lines WHERE room = :room AND id = :id")
        if not (row := connection.execute(statement, {"room": room, "id": event_id}).first()):
            return None
        place = min(place, (row[0], row[1]))
    # An imported line has the stamp of its import, but was sent well before anything in the log.
    statement = prepared("""
        SELECT event, stamp FROM archive_lines
        WHERE room = :room AND sent_at <= :at AND (sent_at < :at OR seq < :seq)
            AND (stamp + 0 < :stamp OR sent_at + 0 < :long_before)
        ORDER BY sent_at DESC, seq DESC LIMIT :limit""")
    values = {"room": room, "at": place[0], "seq": place[1], "stamp": stamp or 0, "limit": limit}
    events, size = [], 0
    options = {"yield_per": 50}
    with connection.execute(
        statement, values | {"long_before": logged_at - MAX_DELAY_MS}, execution_options=options
    ) as found:
        for event, stamped in found:
            events.append(LoggedEvent(event.encode(), stamped, None, ()))
            if (size := size + len(event)) > PAGE_BYTES:
                break
    return events
