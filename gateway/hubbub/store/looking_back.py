"""A walk from a log's end towards its start, which meets each deletion before what that covers."""

from collections.abc import Awaitable, Callable

import msgspec

from ..budget import tariff
from ..budget.meter import current_meter
from .log import Entry, Stretch, is_deletion
from .tombstones import Tombstones, read_subject


class LookBack:
    """Each read is charged to the client that is being served."""

    def __init__(self, read_back: Callable[[str, str, bytes], Awaitable[Stretch]], room: str) -> None:
        self._read_back = read_back
        self._room = room
        self._start = "+"
        self.more = True
        self.tombstones = Tombstones()
        self.oldest: int | None = None
        """This is the stamp of the last entry that was looked at."""

    def is_deleted(self, entry: Entry) -> bool:
        return self.tombstones.cover(read_subject(entry.record.event), entry.position.stamp)

    async def find(self, event_id: str) -> Entry | None:
        """Goes to an event, deleted or not, so that `page` gives what came before it."""
        while self.more:
            for entry in await self._read(b'"id":' + msgspec.json.encode(event_id)):
                if read_subject(entry.record.event).id == event_id:
                    self._start, self.more = "({}-{}".format(*entry.position), True
                    self.oldest = entry.position.stamp
                    return entry
        return None

    async def page(self) -> list[Entry]:
        """Gives the next events that are not deleted, newest first, without changes of state."""
        return [entry for entry in await self._read(b"") if not self.is_deleted(entry)]

    async def _read(self, wanted: bytes) -> list[Entry]:
        current_meter().charge("work", tariff.LOG_PAGE)
        entries, last, self.more = await self._read_back(self._room, self._start, wanted)
        if last:
            self._start, self.oldest = f"({last}", int(last.partition("-")[2])
        self.tombstones.add(
            (position.stamp, read_subject(record.event))
            for position, record in entries
            if is_deletion(record)
        )
        return [entry for entry in entries if entry.record.event]
