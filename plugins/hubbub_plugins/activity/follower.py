"""Copies rooms' logs and journals into the feed, in one background process of the cluster at a time."""

import math
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import accumulate, islice
from operator import itemgetter
from typing import NoReturn

import msgspec
import trio
from prometheus_client import Counter

from hubbub import BackgroundNode, StoreError, open_helpers
from hubbub.kit import DueRooms, repeat, write_private

from .erasing import Order
from .items import EVERY_ROOM, GAP, Row, gap_row
from .rooms import RESEATING, SECOND, Reading, Room, last_stamp
from .settings import Settings
from .store.feed import KEY, TOPIC, Feed
from .store.writer import Overtaken, Writer
from .turns import take_turns

POLL_SECONDS = 0.25
GATHER_SECONDS = 0.5
"""The wait after a turn, since much of its cost is the same however many items it has."""
IDLE_WRITE_SECONDS = 2
ROOMS_AT_ONCE = 2000
EVENTS_AT_ONCE = 20_000
MAX_PAGE = 2500
MAX_JOURNAL_PAGE = 500
LOOK_SECONDS = 2
SCAN_SECONDS = 10
SCAN_REST = 100
"""Scans are this many times as far apart as one takes, and no closer than the next rate allows."""
SCANNED_ROOMS_A_SECOND = 50
COUNTED_AT_ONCE = 100
_LOST = "lost"


def due_rooms(node: BackgroundNode) -> DueRooms:
    return DueRooms(node, "activity:all")


class Follower:
    def __init__(self, node: BackgroundNode, settings: Settings) -> None:
        self._node = node
        self._grace = int(settings.leave_after * SECOND)
        self._retention = node.logs.retention * SECOND
        self._writer = Writer(Feed(node.store), settings, node.logs.retention)
        self._due = due_rooms(node)
        self._witness = node.data_dir / "seen.v1"
        """This file tells a feed that was lost whole from one that has never begun."""
        self._is_loaded = False
        self._mark = ""
        self._rooms: dict[str, Room] = {}
        self._orders: dict[str, Order] = {}
        self._waiting: dict[str, bool] = {}
        """The rooms to read, and whether each is known to have been written."""
        self._departing: set[str] = set()
        self._leases: Collection[int] = ()
        self._written_at = self._scan_at = self._lost_at = -math.inf
        self._items = Counter(
            "hubbub_activity_items", "Counts items added to the activity feed.", registry=node.metrics
        )
        self._gaps = Counter(
            "hubbub_activity_gaps",
            "Counts the times that the activity feed may have lost items.",
            registry=node.metrics,
        )

    async def run(self) -> NoReturn:
        await take_turns(self._node, "writer", "the activity feed", self._lead, self._bear_witness)

    async def _bear_witness(self) -> None:
        if not self._witness.exists() and await self._node.store.call("HEXISTS", KEY, "last"):
            with suppress(OSError):
                write_private(self._witness, b"")

    async def _lead(self) -> None:
        self._is_loaded = False
        async with open_helpers() as nursery:
            nursery.start_soon(repeat, self._node.log, "the activity feed's scan", self.look_around)
            await repeat(self._node.log, "the activity feed", self.step)

    async def step(self) -> float:
        if not self._is_loaded:
            await self._load()
        async with self._due.take(ROOMS_AT_ONCE) as due:
            self._waiting |= dict.fromkeys(due, True)
            due.clear()
        now = self._writer.now()
        self._wake(name for name in self._departing if self._rooms[name].next_departure < now)
        if not self._waiting and trio.current_time() < self._written_at + IDLE_WRITE_SECONDS:
            return POLL_SECONDS
        taken = {name: self._waiting.pop(name) for name in list(islice(self._waiting, ROOMS_AT_ONCE))}
        has_more = bool(self._waiting)
        try:
            readings = await self._read(taken, now)
            await self._write(readings)
            has_more |= any(reading.has_more for reading in readings.values())
            taken = {name: written for name, written in taken.items() if name not in readings}
        except Overtaken:
            return POLL_SECONDS
        finally:
            self._waiting |= taken
        return 0 if has_more else GATHER_SECONDS if readings else POLL_SECONDS

    def _wake(self, names: Iterable[str]) -> None:
        for name in names:
            self._waiting.setdefault(name, False)

    async def _load(self) -> None:
        claim = await self._writer.claim(_LOST if self._witness.exists() else "")
        # Whole logs may have expired while no one was reading.
        self._mark = _LOST if claim.unwritten_for >= self._retention else claim.mark
        self._rooms, orders = await self._writer.load()
        self._orders = {user: msgspec.json.decode(order, type=Order) for user, order in orders.items()}
        self._departing = {name for name, room in self._rooms.items() if room.leaving}
        await self._bear_witness()
        self._is_loaded, self._written_at, self._scan_at = True, -math.inf, -math.inf

    async def _read(self, taken: dict[str, bool], now: int) -> dict[str, Reading]:
        """The rooms of a shard that fails are left out."""
        if not taken:
            return {}
        logs, journals = self._node.logs, self._node.journals
        rooms = {name: self._rooms.get(name) or Room(name) for name in taken}
        viewers = {}
        for name in (name for name, room in rooms.copy().items() if room.in_doubt):
            try:
                viewers[name] = await journals.viewers(name)
            except StoreError:
                del rooms[name]
        limit = min(MAX_PAGE, EVENTS_AT_ONCE // len(taken))
        entries = min(limit, MAX_JOURNAL_PAGE)
        first = await journals.read_many(
            {name: room.journal.position for name, room in rooms.items()}, entries
        )
        pages = await logs.read_many({name: rooms[name].log.position for name in first}, limit)
        # Whoever wrote a line that has just been read may have joined since the first look.
        behind = {
            name for name, page in pages.items() if last_stamp(page) > max(now, last_stamp(first[name]))
        }
        again = await journals.read_many({name: rooms[name].journal.position for name in behind}, entries)
        return {
            name: Reading(
                now,
                page,
                again.get(name, first[name]),
                last_stamp(first[name]),
                viewers.get(name),
                taken[name],
            )
            for name, page in pages.items()
            if name in again or name not in behind
        }

    async def _write(self, readings: dict[str, Reading]) -> None:
        earlier = None if self._mark in ("", _LOST) else self._mark
        mark, lost = await self._node.journals.history_mark(earlier)
        if lost := lost or self._mark == _LOST:
            self._lost_at = trio.current_time()
        is_reseating = trio.current_time() < self._lost_at + RESEATING / SECOND
        grace = max(self._grace, RESEATING * is_reseating)
        self._is_loaded = False  # until the store has all that is about to change here
        dated: list[tuple[int, Row]] = []
        changed, unfinished = [], []
        for name, reading in readings.items():
            room = self._rooms.get(name) or self._rooms.setdefault(name, Room(name))
            before = room.log, room.journal
            rows, whole = room.advance(reading, grace, self._retention)
            dated += zip(accumulate((row.stamp for row in rows), max), rows, strict=True)
            changed += [room] * (bool(room.changed) or before != (room.log, room.journal))
            unfinished += [name] * (not whole)
            (self._departing.add if room.leaving else self._departing.discard)(name)
            if room.is_empty:
                del self._rooms[name]
        rows = [row for _, row in sorted(dated, key=itemgetter(0))]
        if lost:
            rows.insert(0, gap_row(EVERY_ROOM))
            self._doubt_all()
        rows, expired = self._obey_orders(rows)
        await self._writer.write(rows, changed, {"mark": mark, **{f"e {user}": None for user in expired}})
        self._is_loaded, self._mark, self._written_at = True, mark, trio.current_time()
        self._wake(unfinished)
        if rows:
            await self._report(rows)

    def _doubt_all(self) -> None:
        self._scan_at = -math.inf
        for room in self._rooms.values():
            room.in_doubt = True

    def _obey_orders(self, rows: list[Row]) -> tuple[list[Row], list[str]]:
        """Returns the rows that no erasure covers, and the users whose orders have outlived the logs."""
        oldest = min((row.stamp for row in rows if row.type != GAP), default=math.inf)
        for order in (order for order in self._orders.values() if order.until >= oldest):
            rows = [row for row in rows if not order.covers(row)]
        bound = self._writer.now() - self._retention
        expired = [user for user, order in self._orders.items() if order.until < bound]
        for user in expired:
            del self._orders[user]
        return rows, expired

    async def _report(self, rows: list[Row]) -> None:
        gaps = [row.room for row in rows if row.type == GAP]
        self._items.inc(len(rows) - len(gaps))
        if gaps:
            self._gaps.inc()
            self._node.log.warning("the activity feed may have a gap", rooms=sorted(set(gaps))[:10])
        with suppress(StoreError):
            await self._node.announce(TOPIC, b"")

    async def look_around(self) -> float:
        """A node that dies leaves its viewers seated, and may not have noted the last rooms that it wrote."""
        if not self._is_loaded:
            return POLL_SECONDS
        leases = await self._node.journals.leases()
        if trio.current_time() >= self._scan_at or not leases.issuperset(self._leases):
            began, self._scan_at = trio.current_time(), math.inf
            try:
                count = await self._scan()
            except BaseException:
                self._scan_at = began
                raise
            rest = max(
                SCAN_SECONDS, SCAN_REST * (trio.current_time() - began), count / SCANNED_ROOMS_A_SECOND
            )
            self._scan_at = min(self._scan_at, began + min(rest, self._node.logs.retention / 4))
        self._leases = leases
        return LOOK_SECONDS

    async def _scan(self) -> int:
        names = set(self._rooms)
        for source in (self._node.logs, self._node.journals):
            names |= {name async for name in source.rooms() if not name.startswith("@")}
        failures: list[StoreError] = []

        async def recount(name: str) -> None:
            try:
                count = await self._node.count_viewers(name)
            except StoreError as error:
                failures.append(error)
                return
            room = self._rooms.get(name) or Room(name)
            if count != len(room.viewers) - len(room.leaving):
                self._rooms.setdefault(name, room).in_doubt = True

        listed = list(names)
        for first in range(0, len(listed), COUNTED_AT_ONCE):
            async with trio.open_nursery() as nursery:
                for name in listed[first : first + COUNTED_AT_ONCE]:
                    nursery.start_soon(recount, name)
        self._wake(names)
        await self._due.forget_turns(time.time() - SCAN_SECONDS)
        if failures:
            raise failures[0]
        return len(names)
