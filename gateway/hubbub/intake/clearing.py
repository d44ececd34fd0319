"""Clears a room's chat.

It is done with a purge for each sender in the log, which every release and every reader of logs applies.
"""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import msgspec

from hubbub_protocols.events import Clear, Delete

from ..api.logs import LoggedEvent
from ..kit.streams import stream_key
from ..store.audit import AuditLog
from ..store.log import MAX_URGENT, Logs, Record, Write
from ..store.log_reader import LogReader
from ..store.tombstones import Subject, read_subject
from .publisher import finish_event

MAX_TOLD = 500
"""Viewers get the purges of this many of the latest senders, for clients that do not know `clear`."""
NO_ONES_BUCKET = (2**31 - 1,)
"""With no bucket at all, readers of the log would take a purge for a private word, and pass over it."""
MAX_CLEARS = 10_000
_NOTE = "redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[1], '*', 'j', ARGV[2])"


@dataclass(eq=False)
class Clearing:
    _logs: Logs
    _reader: LogReader
    _audit_log: AuditLog

    async def clear(self, room: str) -> str:
        """Returns the `clear` event's id. Repeating it finishes one that was cut short."""
        async with self._audit_log.audited("room.clear", room, {}) as action:
            # This is for the archive, which has senders that the log has forgotten.
            await action.script(
                _NOTE, [stream_key("clears")], [MAX_CLEARS, msgspec.json.encode({"room": room})]
            )
            senders: dict[str, bool] = {}
            position = None
            async for logged, event in self._standing(room, None):
                if event.kind == "chat" and event.user:
                    senders[event.user] = senders.pop(event.user, False) or logged.buckets != ()
                position = logged.position
            told = {*[user for user, is_public in senders.items() if is_public][-MAX_TOLD:]}
            await self._write(room, [_purge(user, senders[user], user in told) for user in reversed(senders)])
            await self._write(room, [Record(finish_event(clear := Clear()))])
            await self._write(room, await self._late_lines(room, position, clear.id))
        return clear.id

    async def _late_lines(self, room: str, after: str | None, clear_id: str) -> list[Record]:
        """Deletes the lines that came while the purges were being written, as viewers have by now."""
        deletions: list[Record] = []
        async for logged, event in self._standing(room, after):
            if event.id == clear_id:
                return deletions
            if event.kind == "chat":
                deletions.append(Record(finish_event(Delete(target=event.id)), logged.buckets, logged.users))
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


def _purge(user: str, is_public: bool, is_told: bool) -> Record:
    """Others are not told the name of a sender whose lines they never saw."""
    event = finish_event(Delete(user=user))
    return Record(event) if is_told else Record(event, NO_ONES_BUCKET, () if is_public else (user,))
