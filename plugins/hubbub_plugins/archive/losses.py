"""When the store may have lost writes, the archive says so, and deletes again what has come back."""

import time
from collections.abc import Callable

import msgspec

from hubbub import BackgroundNode, Database

from .lines import EVERY_ROOM, Gap
from .sql import changes
from .sql.changes import Position, Step
from .store.due import due_rooms, is_archived

LOOK_SECONDS = 2
SAVE_SECONDS = 60
MARGIN_SECONDS = 60
"""A line whose note was lost may wait about this long for a scan."""
PAGE = 2500
DELETED_AT_ONCE = 100


class _Event(msgspec.Struct):
    kind: str
    id: str
    user: str | None = None
    target: str | None = None


_decode = msgspec.json.Decoder(_Event).decode


class Losses:
    """The position of `EVERY_ROOM` is the store's mark, with the time up to which all was archived."""

    def __init__(self, node: BackgroundNode, database: Database, report: Callable[[Gap], None]) -> None:
        self._node = node
        self._database = database
        self._report = report
        self._saved_at = 0.0
        self._mark: str | None = None

    async def look(self) -> float:
        """A room's log, and the note of it, may both be gone, so the gap is every room's."""
        now, logs = time.time(), self._node.logs
        if now - self._saved_at < SAVE_SECONDS and (await logs.history_mark())[0] == self._mark:
            return LOOK_SECONDS
        before = (await self._database.read(changes.positions, [EVERY_ROOM]))[EVERY_ROOM]
        mark, lost = await logs.history_mark(before.position or None)
        _, waited = await due_rooms(self._node).backlog()
        step = Step(EVERY_ROOM, before, Position(mark, int((now - waited - MARGIN_SECONDS) * 1e6)))
        if lost:
            step.gap = Gap(EVERY_ROOM, before.stamp // 1000, int(now * 1000), None)
            await self.delete_all_again()
        if await self._database.write(changes.take_steps, [step]) and step.gap:
            self._report(step.gap)
        self._saved_at, self._mark = now, mark
        return LOOK_SECONDS

    async def delete_all_again(self) -> None:
        async for room in self._node.logs.rooms():
            await self.delete_again(room)

    async def delete_again(self, room: str) -> None:
        """The log may have a line and not its deletion, of which the database still knows."""
        if not (is_archived(room) and await self._database.read(changes.has_tombstones, room)):
            return
        authors: dict[str, str | None] = {}
        position, more = None, True
        while more:
            page = await self._node.logs.read(room, position, PAGE)
            position, more = page.position, page.more
            for event in (_decode(logged.json) for logged in page.events):
                if event.kind == "chat":
                    authors[event.id] = event.user
                elif event.kind == "delete" and event.target:
                    authors.pop(event.target, None)
                elif event.kind == "delete":
                    authors = {line: user for line, user in authors.items() if user != event.user}
        returned = sorted(await self._database.read(changes.tombstones, room, list(authors)))
        for first in range(0, len(returned), DELETED_AT_ONCE):
            lines = returned[first : first + DELETED_AT_ONCE]
            await self._node.publish(room, *({"kind": "delete", "target": line} for line in lines))
