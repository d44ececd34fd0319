"""Copies rooms' logs into the database, in the plugin's background process.

A room's position moves in the transaction that adds its lines, and only from where it was read. So neither
a crash nor another node's consumer can lose a line or double one.
"""

import time
from contextlib import suppress
from typing import NoReturn

import msgspec
import trio
from prometheus_client import Counter

from hubbub import BackgroundNode, Database, DatabaseError, LogPage, StoreError
from hubbub.kit import repeat

from .lines import SHADOWED, Gap, Line
from .losses import Losses
from .sql import changes
from .sql.changes import Position, Step
from .store.due import due_rooms

POLL_SECONDS = 0.25
GATHER_SECONDS = 1
"""The wait after a turn of many rooms, since much of a turn's cost is the same however many it has."""
MANY_ROOMS = 10
TURN_SECONDS = 1
ROOMS_AT_ONCE = 2000
EVENTS_AT_ONCE = 20_000
MAX_PAGE = 2500


class _Delete(msgspec.Struct, tag_field="kind", tag="delete"):
    target: str | None = None
    user: str | None = None


_decode = msgspec.json.Decoder(Line | _Delete).decode


def plan_step(room: str, before: Position, page: LogPage) -> Step:
    stamp = page.events[-1].stamp if page.events else before.stamp
    step = Step(room, before, Position(page.position or "", stamp))
    for logged in page.events:
        if not logged.json.startswith((b'{"kind":"chat"', b'{"kind":"delete"')):
            continue
        if isinstance(event := _decode(logged.json), Line):
            # With no buckets, it was for named users alone, and is kept only if that is just its sender.
            if logged.buckets != ():
                row = changes.row_of(room, event, logged.stamp, logged.json)
                step.lines.append(row | {"buckets": logged.buckets and changes.listed(logged.buckets)})
            elif logged.users == (event.user,):
                step.lines.append(changes.row_of(SHADOWED + room, event, logged.stamp, logged.json))
        elif event.target:
            step.deleted.append({"room": room, "id": event.target})
        else:
            step.purged.append({"room": room, **changes.purge_of(event.user, logged.stamp, stamp)})
    if page.lost:
        # A trimmed log lacks what came before the page; after a failover, the hole may be anywhere in it.
        until = step.lines[0]["stamp"] if page.trimmed and step.lines else time.time_ns() // 1000
        # The store's clock may have been ahead.
        start = before.stamp if before.stamp <= until else 0
        step.gap = Gap(room, start // 1000, until // 1000, page.trimmed or None)
    return step


class Consumer:
    def __init__(self, node: BackgroundNode, database: Database) -> None:
        self._node = node
        self._database = database
        self._due = due_rooms(node)
        self.losses = Losses(node, database, self._report)
        self._lines = Counter(
            "hubbub_archive_lines", "Counts lines written to the archive.", registry=node.metrics
        )
        self._gaps = Counter(
            "hubbub_archive_gaps",
            "Counts the times that a log may have lost lines before they were archived.",
            registry=node.metrics,
        )

    async def follow(self) -> NoReturn:
        try:
            await repeat(self._node.log, "the archive", self._take_due)
        finally:
            # By the next start, the logs may have expired.
            with suppress(StoreError, DatabaseError):
                await self._take_due()

    async def scan_in_turn(self) -> float:
        return await self._due.scan_in_turn(self._catch_up)

    async def _take_due(self) -> float:
        # Or a stop could drop the notes that were taken.
        with trio.CancelScope(shield=True):
            async with self._due.take(ROOMS_AT_ONCE) as rooms:
                count = len(rooms)
                await self._catch_up(rooms, written=True)
        if rooms or count == ROOMS_AT_ONCE:
            return 0
        return GATHER_SECONDS if count >= MANY_ROOMS else POLL_SECONDS

    async def _catch_up(self, rooms: dict[str, float], *, written: bool = False) -> None:
        """Takes rooms with when each was noted, and leaves there those that have more after their turn.

        `written` says that lines were added to each, so that a missing log is a loss.
        """
        deadline = trio.current_time() + TURN_SECONDS
        while rooms and trio.current_time() < deadline:
            unfinished = await self._step(rooms, written)
            rooms.clear()
            rooms |= dict.fromkeys(unfinished, time.time())

    async def _step(self, rooms: dict[str, float], written: bool) -> set[str]:
        positions = await self._database.read(changes.positions, rooms)
        limit = min(MAX_PAGE, EVENTS_AT_ONCE // len(rooms))
        pages = await self._node.logs.read_many({room: at.position for room, at in positions.items()}, limit)
        steps: list[Step] = []
        for room, page in pages.items():
            step = plan_step(room, positions[room], page)
            step.gap = step.gap or self._expired(room, rooms[room], page, written)
            if not self._node.settings_for(room).archive:
                # Its log is still followed, for deletions of what was archived before its class said so.
                step.lines, step.gap = [], None
            if page.lost and not page.trimmed:
                await self.losses.delete_again(room)
            if page.events or page.more or step.gap:
                steps.append(step)
        taken = await self._database.write(changes.take_steps, steps) if steps else []
        self._lines.inc(sum(len(step.lines) for step in taken))
        for gap in filter(None, (step.gap for step in taken)):
            self._report(gap)
        if len(pages) < len(rooms):
            raise StoreError("a shard of the store does not answer")
        # Whoever came first may have read less.
        contested = {step.room for step in steps} - {step.room for step in taken}
        return contested | {room for room, page in pages.items() if page.more}

    def _expired(self, room: str, noted: float, page: LogPage, written: bool) -> Gap | None:
        """A whole log can go while its room waits, and leave no sign of what it held."""
        now, retention = time.time(), self._node.logs.retention
        found = page.events and page.events[0].stamp / 1e6 < noted + retention / 2
        if (page.absent and written) or (now - noted >= retention and not found):
            return Gap(room, int((noted - 1) * 1000), int(now * 1000), None)
        return None

    def _report(self, gap: Gap) -> None:
        self._gaps.inc()
        details = msgspec.to_builtins(gap)
        if gap.missed:
            self._node.log.error("the archive fell behind the log, and has a gap", **details)
        else:
            self._node.log.warning("the archive may have a gap: the log was lost or has expired", **details)
