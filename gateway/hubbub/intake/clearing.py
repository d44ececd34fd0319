"""Clears a room's chat.

Each line in the log is deleted by its id, which every release and every reader of logs applies. A purge of
each sender would be shorter, but would take their lines from the archive of earlier shows too.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from hubbub_protocols.events import Clear, Delete

from ..api.logs import LoggedEvent
from ..store.audit import AuditLog
from ..store.log import MAX_URGENT, Logs, Record, Write
from ..store.log_reader import LogReader
from ..store.tombstones import Subject, read_subject
from .publisher import finish_event

MAX_TOLD = 500
"""Viewers get the deletions of this many of the latest lines, for clients that do not know `clear`."""
NO_ONES_BUCKET = (2**31 - 1,)
"""With no bucket at all, readers of the log would take a deletion for a private word, and pass over it."""

Audience = tuple[str, ...] | None
"""The users who are told of a deletion. None is everyone."""


@dataclass(eq=False)
class Clearing:
    _logs: Logs
    _reader: LogReader
    _audit_log: AuditLog

    async def clear(self, room: str) -> str:
        """Returns the `clear` event's id. Repeating it finishes one that was cut short."""
        async with self._audit_log.audited("room.clear", room, {}):
            lines: dict[str, Audience] = {}
            for _, record in await self._logs.pushed(room):
                if (event := read_subject(record.event or b"{}")).kind == "chat":
                    lines[event.id] = _audience(record)
            position = None
            async for logged, event in self._standing(room, None):
                if event.kind == "chat":
                    lines[event.id] = _audience(logged)
                position = logged.position
            for line in [line for line, users in lines.items() if users is None][:-MAX_TOLD]:
                lines[line] = ()
            # The oldest go first, since the deletions push them out of a full log, where a repeat would look.
            await self._write(room, [_deletion(line, users) for line, users in lines.items()])
            await self._write(room, [Record(finish_event(clear := Clear()))])
            await self._write(room, await self._late_lines(room, position, clear.id))
        return clear.id

    async def _late_lines(self, room: str, after: str | None, clear_id: str) -> list[Record]:
        """Deletes the lines that came while the deletions were being written, as viewers have by now."""
        deletions: list[Record] = []
        async for logged, event in self._standing(room, after):
            if event.id == clear_id:
                return deletions
            if event.kind == "chat":
                deletions.append(_deletion(event.id, _audience(logged)))
        return []

    async def _standing(self, room: str, after: str | None) -> AsyncIterator[tuple[LoggedEvent, Subject]]:
        """Yields the log's events that are not deleted already, so that a second clearing costs little."""
        tombstones, more = await self._logs.tombstones(room), True
        while more:
            page = await self._reader.read(room, after)
            after, more = page.position, page.more
            for logged in page.events:
                if not tombstones.cover(event := read_subject(logged.json), logged.stamp):
                    yield logged, event

    async def _write(self, room: str, records: Sequence[Record]) -> None:
        for first in range(0, len(records), MAX_URGENT):
            await self._logs.write(room, list(map(Write, records[first : first + MAX_URGENT])))


def _audience(line: LoggedEvent | Record) -> Audience:
    """Others are not told of a line that was for named users alone."""
    return line.users if line.buckets == () else None


def _deletion(line: str, users: Audience) -> Record:
    event = finish_event(Delete(target=line))
    return Record(event) if users is None else Record(event, NO_ONES_BUCKET, users)
