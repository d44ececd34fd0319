"""Copies rooms' logs into the database, in the plugin's background process.

A room's position moves in the transaction that adds its lines, and only from where it was read. So neither
a crash nor another node's consumer can lose a line or double one.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

import msgspec
import trio
from prometheus_client import Counter

from hubbub import Database, DatabaseError, LogPage, Node, StoreError

from . import sql
from .due import DueRooms, is_archived
from .lines import Gap, Line
from .sql import Position, Step

POLL_SECONDS = 0.25
RETRY_SECONDS = 1
TURN_SECONDS = 1
ROOMS_AT_ONCE = 100
EVENTS_AT_ONCE = 10_000
MAX_PAGE = 2500
SCAN_KEY = "hb1:{archive:all}:scanned"
SCAN_SECONDS = 15
SCAN_REST = 100
"""Scans are this many times as far apart as one takes."""
EXPIRE_SECONDS = 60


class _Delete(msgspec.Struct, tag_field="kind", tag="delete"):
    target: str | None = None
    user: str | None = None


_decode = msgspec.json.Decoder(Line | _Delete).decode


def plan_step(room: str, before: Position, page: LogPage) -> Step:
    stamp = page.events[-1].stamp if page.events else before.stamp
    step = Step(room, before, Position(page.position or "", stamp))
    for logged in page.events:
        # With no buckets, it was for named users alone.
        if logged.buckets == () or not logged.json.startswith((b'{"kind":"chat"', b'{"kind":"delete"')):
            continue
        if isinstance(event := _decode(logged.json), Line):
            step.lines.append(sql.row_of(room, event, logged.stamp, logged.json))
        elif event.target:
            step.deleted.append({"room": room, "id": event.target})
        else:
            step.purged.append({"room": room, "user": event.user, "stamp": logged.stamp})
    if page.lost:
        # A trimmed log lacks what came before the page; after a failover, the hole may be anywhere in it.
        until = step.lines[0]["stamp"] if page.trimmed and step.lines else time.time_ns() // 1000
        step.gap = Gap(room, before.stamp // 1000, until // 1000, page.trimmed or None)
    return step


class Consumer:
    def __init__(self, node: Node, database: Database, retention: float) -> None:
        self._node = node
        self._database = database
        self._retention = retention
        self._due = DueRooms(node)
        self._lines = Counter("hubbub_archive_lines", "Lines archived.", registry=node.metrics)
        self._gaps = Counter(
            "hubbub_archive_gaps", "Times that lines left a log unread.", registry=node.metrics
        )

    async def follow(self) -> NoReturn:
        try:
            await self._repeat(self._take_due)
        finally:
            # By the next start, the logs may have expired.
            with suppress(StoreError, DatabaseError):
                await self._take_due()

    async def scan(self) -> NoReturn:
        """At once, since this process may be a successor to one that was killed; and then in turns."""
        first = True

        async def scan_in_turn() -> float:
            nonlocal first
            if await self._node.store.call("SET", SCAN_KEY, 1, "NX", "EX", SCAN_SECONDS) or first:
                await self._scan_all()
                first = False
            return SCAN_SECONDS / 3

        await self._repeat(scan_in_turn)

    async def expire(self) -> NoReturn:
        async def expire_some() -> float:
            before = int((time.time() - self._retention) * 1_000_000)
            if await self._database.write(sql.delete_some, {"before": before}) == sql.DELETED_AT_ONCE:
                return sql.WRITERS_TURN
            await self._database.write(sql.forget_gaps, None, before // 1000)
            return max(1, min(EXPIRE_SECONDS, self._retention / 10))

        await self._repeat(expire_some)

    async def _repeat(self, work: Callable[[], Awaitable[float]]) -> NoReturn:
        """`work` gives the seconds until it is next due. An outage is logged once."""
        failing = False
        while True:
            try:
                pause, failing = await work(), False
            except (StoreError, DatabaseError) as error:
                if not failing:
                    self._node.log.warning("the archive has to wait, and may fall behind", problem=str(error))
                pause, failing = RETRY_SECONDS, True
            await trio.sleep(pause)

    async def _take_due(self) -> float:
        # Or a stop could drop the notes that were taken.
        with trio.CancelScope(shield=True):
            rooms = await self._due.take(ROOMS_AT_ONCE)
            busy = len(rooms) == ROOMS_AT_ONCE
            try:
                rooms = await self._catch_up(rooms)
            finally:
                await self._due.put(rooms)
        return 0 if busy or rooms else POLL_SECONDS

    async def _scan_all(self) -> None:
        started, rooms = trio.current_time(), {}
        async for room in self._node.logs.rooms():
            if is_archived(room):
                rooms[room] = time.time()
            if len(rooms) == ROOMS_AT_ONCE:
                await self._due.put(await self._catch_up(rooms))
                await self._node.store.call("EXPIRE", SCAN_KEY, SCAN_SECONDS)
                rooms = {}
        await self._due.put(await self._catch_up(rooms))
        rest = min(SCAN_REST * (trio.current_time() - started), self._node.logs.retention / 4)
        await self._node.store.call("EXPIRE", SCAN_KEY, int(rest), "GT")

    async def _catch_up(self, rooms: dict[str, float]) -> dict[str, float]:
        """Takes rooms with when each was noted, and returns those that have more after their turn."""
        deadline = trio.current_time() + TURN_SECONDS
        while rooms and trio.current_time() < deadline:
            rooms = dict.fromkeys(await self._step(rooms), time.time())
        return rooms

    async def _step(self, rooms: dict[str, float]) -> set[str]:
        positions = await self._database.read(sql.positions, rooms)
        limit = min(MAX_PAGE, EVENTS_AT_ONCE // len(rooms))
        steps: list[Step] = []
        unfinished: set[str] = set()
        failures: list[StoreError] = []

        async def read(room: str, before: Position) -> None:
            try:
                page = await self._node.logs.read(room, before.position or None, limit)
            except StoreError as error:
                failures.append(error)
                return
            step = plan_step(room, before, page)
            step.gap = step.gap or self._expired(room, rooms[room], page)
            if page.events or page.more or step.gap:
                steps.append(step)
            if page.more:
                unfinished.add(room)

        async with trio.open_nursery() as nursery:
            for room in rooms:
                nursery.start_soon(read, room, positions.get(room, Position()))
        taken = await self._database.write(sql.take_steps, steps) if steps else []
        for step in taken:
            self._report(step)
        if failures:
            raise failures[0]
        # Whoever came first may have read less.
        return unfinished | {step.room for step in steps} - {step.room for step in taken}

    def _expired(self, room: str, noted: float, page: LogPage) -> Gap | None:
        """A whole log can go while its room waits, and leave no sign of what it held."""
        now, retention = time.time(), self._node.logs.retention
        if now - noted < retention or (page.events and page.events[0].stamp / 1e6 < noted + retention / 2):
            return None
        return Gap(room, int((noted - 1) * 1000), int(now * 1000), None)

    def _report(self, step: Step) -> None:
        self._lines.inc(len(step.lines))
        if gap := step.gap:
            self._gaps.inc()
            details = msgspec.to_builtins(gap)
            if gap.missed:
                self._node.log.error("the archive fell behind the log, and has a gap", **details)
            else:
                self._node.log.warning(
                    "the archive may have a gap: the log was lost or has expired", **details
                )
