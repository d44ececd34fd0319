"""Writes the records that differ from the site's, as changes that outrank every node's own copy."""

import sqlite3
import time
from collections.abc import Mapping
from itertools import groupby, islice

import trio

from ..api.node import Snapshot
from ..api.users import Erasure
from ..store.keys import room_key, room_of
from ..store.mirror import BATCH, Row
from .audit import AuditMerger
from .catalogue import split_key
from .comparison import Comparison, holder_of_items
from .file import Audit, Content, Entries, Item, Piece, Version
from .keys import KEYS_AT_ONCE, REMOVE, stage, swap
from .rooms import TYPES, RoomRestorer, is_room
from .site import Site


class SiteWriter:
    def __init__(
        self,
        site: Site,
        comparison: Comparison,
        scratch: sqlite3.Connection,
        erased: Mapping[str, Erasure],
        is_final: bool,
    ) -> None:
        self._site = site
        self._comparison = comparison
        self._keys = _KeyWriter(site, comparison, erased, is_final)
        self._audit = AuditMerger(site, scratch)

    async def write(self, record: Content) -> None:
        await trio.lowlevel.checkpoint()
        if isinstance(record, Piece):
            return await self._keys.write(record)
        await self._keys.commit()
        differs = self._comparison.differs
        match record:
            case Entries():
                await self._write_entries(record)
            case Version():
                await self._write_version(record, differs("value", record.collection, record.name))
            case Audit():
                await self._audit.add([each for each in record.entries if differs("audit", "", each[0])])
            case Item() if differs("item", holder_of_items(record.plugin, record.part), record.name):
                await self._load(record.plugin, record.part, record.name, record.value)
        return None

    async def _write_entries(self, record: Entries) -> None:
        """What is only added keeps its stamps, so that any later change on the site stands."""
        name, now = record.ledger, time.time()
        ledger, rows = self._site.facilities.ledgers[name], [Row(*row) for row in record.rows if row[2] > now]
        if self._site.catalogue.of_ledger(name).part.policy == "add":
            await ledger.put_rows(rows, new=False)
        else:
            await ledger.put_rows([row for row in rows if self._comparison.differs("ledger", name, row.key)])

    async def _write_version(self, record: Version, differs: bool) -> None:
        """A value that the site has changed since gets one more version, so the restore can be undone."""
        collection = self._site.facilities.collections[record.collection]
        held = collection.snapshots.get(record.name)
        if not differs and held and record.stamp >= held.stamp:
            return  # the site's own version has the same content, and stays in force
        is_taken = await collection.offer(record.name, Snapshot(record.value, record.number, record.stamp))
        if record.current and is_taken:
            await collection.compare()
        elif record.current and differs:
            await collection.put(record.name, record.value)

    async def _load(self, plugin: str, part: str, name: str, value: bytes | None) -> None:
        if (claim := self._site.catalogue.of_items(plugin, part)) and claim.part.load:
            await claim.part.load(name, value)

    async def finish(self) -> None:
        facilities, surplus = self._site.facilities, self._comparison.surplus
        await self._keys.commit()
        for name, entries in groupby(surplus("ledger"), lambda item: item[0]):
            while keys := [key for _, key in islice(entries, BATCH)]:
                await facilities.ledgers[name].put(dict.fromkeys(keys))
        for collection, name in surplus("value"):
            await facilities.collections[collection].put(name, b"")
        for holder, name in surplus("item"):
            plugin, _, part = holder.partition("\n")
            await self._load(plugin, part, name, None)
        await self._keys.remove_surplus()
        await self._audit.finish()


class _KeyWriter:
    """Stages the keys of one hash tag, and then puts them in place together."""

    def __init__(
        self, site: Site, comparison: Comparison, erased: Mapping[str, Erasure], is_final: bool
    ) -> None:
        self._site = site
        self._comparison = comparison
        self._erased = erased
        self._is_final = is_final
        self._start = ""
        self._room: RoomRestorer | None = None
        self._lifetimes: dict[str, int] = {}
        self._differs = False

    def _begin(self, start: str) -> None:
        self._start = start
        self._room = RoomRestorer(self._site, start, self._erased) if is_room(start) else None

    async def write(self, piece: Piece) -> None:
        start, name = split_key(piece.key)
        if piece.first:
            if start != self._start or len(self._lifetimes) >= KEYS_AT_ONCE:
                await self.commit()
                self._begin(start)
            self._differs = self._comparison.differs("key", piece.key) or (
                name == "deletions" and is_room(start)
            )
        if self._differs and (not (self._room and name in TYPES) or await self._room.take(piece)):
            await stage(self._site.store, piece.key, piece.type, piece.items, first=piece.first)
            self._lifetimes[piece.key] = piece.lifetime

    async def commit(self) -> None:
        if not self._start:
            return
        surplus = self._comparison.take_surplus_keys(self._start, KEYS_AT_ONCE)
        lifetimes = dict.fromkeys(surplus, REMOVE) | self._lifetimes
        if self._room:
            log = room_key(room_of(self._start), "log")
            if lifetimes.get(log) == REMOVE and not self._comparison.differs("key", log):
                del lifetimes[log]  # it has no events, and its viewers have missed nothing
            await self._room.finish(lifetimes, is_final=self._is_final)
        else:
            await swap(self._site.store, lifetimes)
        self._start, self._lifetimes = "", {}

    async def remove_surplus(self) -> None:
        start = ""
        while key := await trio.to_thread.run_sync(self._comparison.next_surplus_key, start):
            self._begin(start := split_key(key)[0])
            await self.commit()
