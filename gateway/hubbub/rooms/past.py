"""A room's earlier events as one viewer may see them: from the log, and then from the archive."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import msgspec

from hubbub_protocols.errors import Refusal

from ..api.logs import Archive, LoggedEvent
from ..store.log import Entry, Logs
from ..store.looking_back import LookBack
from ..store.tombstones import Tombstones, read_subject
from .batches import Line
from .open_rooms import Rooms

RECENT_LINES = 2000
PAGE_BYTES = 512 << 10
_SHOWN = (b'{"kind":"chat"', b'{"kind":"notice"', b'{"kind":"custom"')


class Past:
    """Where `user` is None, a backend asks, which sees all buckets."""

    def __init__(self, logs: Logs, rooms: Rooms, archive: Callable[[], Archive | None]) -> None:
        self._logs = logs
        self._rooms = rooms
        self._archive = archive

    async def find(self, room: str, event_id: str, user: str | None = None) -> dict[str, Any] | None:
        """Finds an event that is not deleted, and was not only for users other than this one."""
        found = await self._find(room, event_id)
        if not (found and found.json.startswith(_SHOWN)):
            return None
        is_for_others = found.buckets == () and user is not None and user not in found.users
        return None if is_for_others else dict(msgspec.json.decode(found.json))

    async def _find(self, room: str, event_id: str) -> Line | LoggedEvent | None:
        if (opened := self._rooms.get(room)) and opened.window.lines:
            wanted = msgspec.json.encode(event_id)
            for line in islice(opened.window.back_from(opened.window.head.offset), RECENT_LINES):
                if wanted in line.json and line.subject.id == event_id:
                    return line
        walk = LookBack(self._logs.read_back, room)
        if entry := await walk.find(event_id):
            return None if walk.is_deleted(entry) else Line(entry, 0)
        if (archive := self._archive()) and (archived := await archive.find(room, event_id)):
            return archived if _stands(archived, walk.tombstones, await self._logs.tombstones(room)) else None
        return None

    async def earlier(
        self, room: str, before: str | None, limit: int, user: str | None
    ) -> tuple[list[bytes], bool]:
        """Gives the events just before one, oldest first, and whether there are more."""
        bucket = None if user is None else await self._rooms.seating(room).bucket_of_sender(user)
        walk = LookBack(self._logs.read_back, room)
        if before is not None and await walk.find(before):
            before = None
        events: list[bytes] = []
        while walk.more and not _is_full(events, limit):
            events += (
                bytes(entry.record.event) for entry in await walk.page() if _shows(entry, bucket, user)
            )
        if not _is_full(events, limit):
            await self._add_archived(events, room, walk, before, limit, user, bucket)
        page, size = [], 0
        for event in events[:limit]:
            if size > PAGE_BYTES:
                break
            page.append(event)
            size += len(event)
        return page[::-1], len(page) < len(events)

    async def _add_archived(
        self,
        events: list[bytes],
        room: str,
        walk: LookBack,
        before: str | None,
        limit: int,
        user: str | None,
        bucket: int | None,
    ) -> None:
        """The archive follows the log at a distance, so it may still have what has been deleted."""
        archive = self._archive()
        trimmed = await self._logs.tombstones(room) if archive else Tombstones()
        while not _is_full(events, limit):
            page = archive and await archive.before(room, before, walk.oldest, limit + 1, user, bucket)
            if page is None and before is not None:
                raise Refusal("not_found", "`before` is the id of no event that the room still has")
            if not page:
                return
            events += (each.json for each in page if _stands(each, walk.tombstones, trimmed))
            before = read_subject(page[-1].json).id


def _is_full(events: list[bytes], limit: int) -> bool:
    """One more than fits shows that there are more."""
    return len(events) > limit or sum(map(len, events[:-1])) > PAGE_BYTES


def _shows(entry: Entry, bucket: int | None, user: str | None) -> bool:
    record = entry.record
    if not bytes(record.event).startswith(_SHOWN):
        return False
    if record.buckets is None or user in record.users:
        return True
    return bool(record.buckets) if bucket is None else bucket in record.buckets


def _stands(event: LoggedEvent, *tombstones: Tombstones) -> bool:
    return not any(each.cover(read_subject(event.json), event.stamp) for each in tombstones)
