"""The audit log in a backup. A restore only adds to it, and each entry keeps its id."""

import sqlite3
import time
from collections.abc import AsyncIterator, Sequence

import msgspec

from ..database import audit as table
from ..store.audit import ALL, ROOM_SECONDS, ROOM_SIZE, SIZE, Stored, key_of
from ..store.deeds import Entry
from ..store.keys import lua
from .file import Audit
from .keys import ITEMS_AT_ONCE, stage, swapping
from .site import Emit, Site

SCHEMA = "CREATE TABLE audit (key, at, number, entry, PRIMARY KEY (key, at, number)) WITHOUT ROWID"

# The stream has gone on while its copy was made.
_CATCH_UP = """
local last = redis.call('XREVRANGE', KEYS[2], '+', '-', 'COUNT', 1)[1]
for _, entry in ipairs(last and redis.call('XRANGE', KEYS[1], '(' .. last[1], '+') or {}) do
  redis.call('XADD', KEYS[2], entry[1], unpack(entry[2]))
end
swap(1, 1)"""


async def save(site: Site, emit: Emit) -> None:
    async for batch in entries(site):
        await emit(Audit([(id_, entry) for id_, entry in batch]))


async def entries(site: Site, needle: str = "", since: int = 0) -> AsyncIterator[Sequence[Stored]]:
    """Yields the entries that have the text, from that millisecond on. Some may come twice."""
    keeper, after = site.facilities.audit_keeper, f"{max(since - 1, 0)}-0"
    if keeper.database:
        await keeper.catch_up()
        while rows := await keeper.database.read(table.containing, needle, after):
            yield list(map(Stored._make, rows))
            after = rows[-1][0]
        return
    # A room's stream may reach further back than the one for everything.
    for key in [ALL, *await site.facilities.audit_log.keys_of_rooms()]:
        async for batch in _stream(site, key, after):
            yield [each for each in batch if needle.encode() in each.entry]


async def _stream(site: Site, key: str, after: str = "") -> AsyncIterator[list[Stored]]:
    while batch := await site.facilities.audit_log.after(key, after):
        yield batch
        after = batch[-1].id


class AuditMerger:
    """A stream takes new entries only at its end, so each one that gains older entries is made anew."""

    def __init__(self, site: Site, scratch: sqlite3.Connection) -> None:
        self._site = site
        self._scratch = scratch
        self._database = site.facilities.audit_keeper.database

    async def add(self, missing: Sequence[tuple[str, bytes]]) -> None:
        censored = self._site.facilities.audit_log.censored
        batch = [Stored(id_, await censored(id_, entry)) for id_, entry in missing]
        self._note(ALL, batch)
        oldest = (time.time() - ROOM_SECONDS) * 1000 if self._database else 0
        for each in batch:
            if (room := msgspec.json.decode(each.entry, type=Entry).room) is not None and each.at > oldest:
                self._note(key_of(room), [each])

    def _note(self, key: str, batch: Sequence[Stored]) -> None:
        rows = ((key, *map(int, id_.split("-")), entry) for id_, entry in batch)
        self._scratch.executemany("REPLACE INTO audit VALUES (?, ?, ?, ?)", rows)

    async def finish(self) -> None:
        """The log of everything says what a site has, so it comes last, in case this is cut short."""
        key, following = "", "SELECT min(key) FROM audit WHERE key > ?"
        while key := self._scratch.execute(following, [key]).fetchone()[0]:
            if key != ALL:
                await self._rebuild(key, ROOM_SIZE, ROOM_SECONDS * 1000)
        if self._scratch.execute("SELECT 1 FROM audit LIMIT 1").fetchone():
            await self._rebuild(ALL, SIZE, 0)
        rows = self._rows(ALL, 0)
        while self._database and (batch := rows.fetchmany(ITEMS_AT_ONCE)):
            await self._database.write(table.insert, batch)

    def _rows(self, key: str, skipped: int) -> sqlite3.Cursor:
        query = (
            "SELECT at || '-' || number, entry FROM audit WHERE key = ? ORDER BY at, number LIMIT -1 OFFSET ?"
        )
        return self._scratch.execute(query, (key, skipped))

    async def _rebuild(self, key: str, size: int, lifetime: int) -> None:
        store, first = self._site.store, True
        async for live in _stream(self._site, key):
            self._note(key, live)
        [count] = self._scratch.execute("SELECT count(*) FROM audit WHERE key = ?", [key]).fetchone()
        rows = self._rows(key, max(count - size, 0))
        while batch := rows.fetchmany(ITEMS_AT_ONCE):
            await stage(
                store, key, "stream", [[id_.encode(), b"r", entry] for id_, entry in batch], first=first
            )
            first = False
        await store.script(lua("swap") + _CATCH_UP, *swapping({key: lifetime}))
