"""What the audit log holds about a user, in the store and in the database."""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import msgspec

from ..api.users import Erasure
from ..database import audit as table
from ..host.audit_keeper import AuditKeeper
from ..kit.naming import needle_of
from ..kit.rewriting import rewrite_stream, search_stream
from ..store.audit import ALL, AuditLog, Stored
from ..store.client import StoreClient
from ..store.deeds import PENDING, Entry, Pending
from ..store.keys import urgent
from ..store.redaction import is_by, users_in, without_others, without_user

_REPLACE_PENDING = urgent("""
if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 1 then redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) end""")
_decode = msgspec.json.Decoder(Entry).decode


@dataclass(eq=False)
class AuditData:
    _store: StoreClient
    _log: AuditLog
    _keeper: AuditKeeper

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        async for stored in self._in_database(user) if self._keeper.database else self._in_store(user):
            if user in users_in(entry := _decode(stored.entry)):
                fields = msgspec.to_builtins(without_others(entry, user))
                yield {"kind": "entry", "id": stored.id, "at": stored.at, **fields}

    async def notices_of(self, user: str) -> Mapping[str | None, set[str]]:
        """Gives the ids of the notices that the user has published as staff, by room."""
        notices = defaultdict[str | None, set[str]](set)
        async for stored in self._in_store(user):
            if is_by(entry := _decode(stored.entry), user) and entry.action == "events.publish":
                events = chain(entry.details["first"], entry.details.get("more_notices", ()))
                notices[entry.room].update(event.get("id") for event in events)
        return notices

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        await self._erase_pending(erasure.user)
        change, needle, changed = partial(_redacted, erasure), needle_of(erasure.user), set()
        for key in (ALL, *await self._log.keys_of_rooms()):
            found = search_stream(self._store, key, needle)
            if ids := {entry_id async for entry_id, entry in found if change(entry_id, entry) != entry}:
                await rewrite_stream(self._store, key, needle, change)
                changed |= ids
        if database := self._keeper.database:
            async for stored in self._in_database(erasure.user):
                if (entry := change(*stored)) != stored.entry:
                    await database.write(table.replace, stored.id, entry)
                    changed.add(stored.id)
        return {"entry": len(changed)}

    async def _erase_pending(self, user: str) -> None:
        flat = await self._store.call("HGETALL", PENDING)
        for token, stored in zip(flat[::2], flat[1::2], strict=True):
            pending = msgspec.json.decode(stored, type=Pending)
            if (entry := without_user(pending.entry, user)) != pending.entry:
                pending.entry = entry
                await self._store.script(_REPLACE_PENDING, [PENDING], [token, msgspec.json.encode(pending)])

    async def _in_store(self, user: str) -> AsyncIterator[Stored]:
        """A room's stream repeats the one for everything, but may reach further back."""
        for key in (*await self._log.keys_of_rooms(), ALL):
            async for entry_id, entry in search_stream(self._store, key, needle_of(user)):
                if key == ALL or not await self._log.has(entry_id):
                    yield Stored(entry_id, entry)

    async def _in_database(self, user: str) -> AsyncIterator[Stored]:
        assert self._keeper.database
        await self._keeper.catch_up()
        after = "0-0"
        while page := await self._keeper.database.read(table.containing, needle_of(user).decode(), after):
            for row in page:
                yield Stored(*row)
            after = page[-1][0]


def _redacted(erasure: Erasure, entry_id: str, stored: bytes) -> bytes:
    entry = _decode(stored)
    covered = erasure.covers(entry.at or Stored(entry_id, stored).at)
    redacted = without_user(entry, erasure.user) if covered else entry
    return stored if redacted == entry else msgspec.json.encode(redacted)
