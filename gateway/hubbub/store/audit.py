"""Who did what, in the store: a capped stream for everything, and one for each room."""

import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import trio

from hubbub_protocols.events import Event, Notice

from ..api.node import StoreError
from ..logger import logger
from .client import StoreClient
from .deeds import ACTOR, PENDING, Deed, Entry, Pending, current_deed, note_acted, settle
from .journal import JournalWriter
from .keys import lua, tagged, urgent
from .redaction import without_anyone
from .spool import Spool

SIZE = 100_000
ROOM_SIZE = 10_000
ROOM_SECONDS = 90 * 86_400
VETO_SECONDS = 30
BATCH = 500
EVENTS_SHOWN = 5

ALL = tagged("audit", "all", "log")
_TOKENS = tagged("audit", "all", "tokens")
_KEPT = tagged("audit", "all", "kept")
_STATE = """
local top = redis.call('XREVRANGE', KEYS[1], '+', '-', 'COUNT', 1)[1]
return {top and top[1] or '', redis.call('GET', KEYS[2]) or '', redis.call('HGETALL', KEYS[3])}"""
_TRIMMED = """
local info = {}
for index, value in ipairs(redis.pcall('XINFO', 'STREAM', KEYS[1])) do
  info[index] = value
  if info[index - 1] == 'entries-added' then
    return value - redis.call('XLEN', KEYS[1])
  end
end
return 0"""
_MARK = urgent("redis.call('SET', KEYS[1], ARGV[1])")


class Stored(NamedTuple):
    """An entry's id, which is `MILLISECONDS-NUMBER`, and its JSON."""

    id: str
    entry: bytes

    @property
    def at(self) -> int:
        return int(self.id.partition("-")[0])


def key_of(room: str | None) -> str:
    return ALL if room is None else tagged("audit", "all", f"room:{room}")


class AuditLog:
    def __init__(self, store: StoreClient, data_dir: Path, journal: JournalWriter | None = None) -> None:
        self._store = store
        self._journal = journal
        self._unsent = Spool(data_dir / "audit" / "unsent")
        self._first_seen: dict[str, float] = {}
        self.on_added: Callable[[Stored], Awaitable[None]] | None = None
        self.censor: Callable[[Entry, int], Awaitable[Entry]] | None = None
        """It takes out of an entry of that time what has since been erased."""

    @asynccontextmanager
    async def audited(
        self,
        action: str,
        room: str | None,
        details: Mapping[str, Any],
        otherwise: str = "node",
        *,
        urgent: bool = True,
    ) -> AsyncIterator[Deed]:
        """The entry stands or falls with the first write in the block. With none, it is added at the end.

        If `urgent`, the block's small writes run even in a full store.
        """
        entry = Entry(ACTOR.get() or otherwise, action, room, dict(details))
        deed = Deed(self._store, self._commit, entry, urgent=urgent)
        with deed.under_way():
            yield deed
        if not deed.tried:
            await self._add(entry)

    def publishing(
        self, room: str, deeds: Sequence[Event], otherwise: str = "node"
    ) -> AbstractAsyncContextManager[Deed] | None:
        """Gives the block for publishing these events, unless there are none, or one is under way already."""
        return self._publishing(room, deeds, otherwise) if deeds and not current_deed() else None

    @asynccontextmanager
    async def _publishing(self, room: str, deeds: Sequence[Event], otherwise: str) -> AsyncIterator[Deed]:
        """The events have their ids by now. An erasure finds a user's notices by them, so each is named."""
        details: dict[str, Any] = {"count": len(deeds), "first": deeds[:EVENTS_SHOWN]}
        if more := [{"id": event.id} for event in deeds[EVENTS_SHOWN:] if isinstance(event, Notice)]:
            details["more_notices"] = more
        async with self.audited("events.publish", room, details, otherwise, urgent=False) as deed:
            yield deed

    async def add(
        self, action: str, room: str | None, details: Mapping[str, Any], otherwise: str = "node"
    ) -> None:
        """For what is done already, so it never fails. The entry waits on disk until the store has it."""
        await self._add(Entry(ACTOR.get() or otherwise, action, room, dict(details)))

    async def _add(self, entry: Entry) -> None:
        token = secrets.token_hex(12)
        note_acted()
        _log(entry)
        with trio.CancelScope(shield=True):  # the caller may hang up, but the deed is done
            saved = await self._save(token, entry)
        with suppress(StoreError):
            await self.append(token, entry)
            self._unsent.remove(saved)

    async def _commit(self, token: str, entry: Entry) -> bool:
        try:
            if await self.append(token, entry):
                _log(entry)
        except StoreError:
            _log(entry)
            await self._save(token, entry)  # the store may come back without what was pending
            return False
        return True

    async def _save(self, token: str, entry: Entry) -> Path:
        dated = msgspec.structs.replace(entry, at=entry.at or time.time_ns() // 1_000_000)
        return await self._unsent.put(token, msgspec.json.encode(dated))

    async def append(self, token: str, entry: Entry) -> bool:
        """False if an entry with that token has been added already."""
        keys = [PENDING, _TOKENS, ALL] + [key_of(entry.room)] * (entry.room is not None)
        if self._journal:
            for room, items in entry.recorded.items():
                await self._journal.add(room, items)
        encoded = msgspec.json.encode(_bare(entry))
        if entry.at:
            encoded = await self.censored(f"{entry.at}-0", encoded)
        arguments = token, encoded, SIZE, ROOM_SIZE, ROOM_SECONDS
        id_ = await self._store.script(urgent(lua("audit")), keys, arguments)
        if id_ and self.on_added:
            with trio.CancelScope(shield=True):
                await self.on_added(Stored(id_.decode(), encoded))
        return bool(id_)

    async def censored(self, id_: str, encoded: bytes) -> bytes:
        with suppress(ValueError):  # whoever reads a damaged entry reports it
            entry = msgspec.json.decode(encoded, type=Entry)
            if self.censor and (kept := await self.censor(entry, entry.at or Stored(id_, b"").at)) != entry:
                return msgspec.json.encode(kept)
        return encoded

    async def censor_unsent(self) -> None:
        await self._unsent.rewrite(self.censored)

    async def tend(self) -> tuple[str, str]:
        """Finishes what any node has left unfinished. Returns the last id, and the last in the database."""
        top, kept, flat = await self._store.script(_STATE, [ALL, _KEPT, PENDING], [])
        now = trio.current_time()
        waiting = dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
        self._first_seen = first_seen = {token: self._first_seen.get(token, now) for token in waiting}
        for token, stored in waiting.items():
            pending = msgspec.json.decode(stored, type=Pending)
            with suppress(StoreError):  # its shard may be the only one that is away
                overdue = now - first_seen[token] > VETO_SECONDS
                await settle(self._store, self._commit, token, pending, veto=overdue)
        for path, token, saved in await self._unsent.oldest(BATCH):
            try:
                await self.append(token, msgspec.json.decode(saved, type=Entry))
            except msgspec.DecodeError as error:
                logger.warning("a saved audit entry cannot be read", file=str(path), problem=str(error))
            self._unsent.remove(path)
        return top.decode(), kept.decode()

    async def kept(self) -> str:
        return bytes(await self._store.call("GET", _KEPT) or b"").decode()

    async def mark_kept(self, id_: str) -> None:
        await self._store.script(_MARK, [_KEPT], [id_])

    async def before(self, key: str, id_: str | None, limit: int) -> list[Stored]:
        """Newest first."""
        return _parse(
            await self._store.call("XREVRANGE", key, f"({id_}" if id_ else "+", "-", "COUNT", limit)
        )

    async def after(self, key: str, id_: str) -> list[Stored]:
        return _parse(await self._store.call("XRANGE", key, f"({id_}" if id_ else "-", "+", "COUNT", BATCH))

    async def has(self, id_: str) -> bool:
        return bool(await self._store.call("XRANGE", ALL, id_, id_))

    async def trimmed(self, key: str) -> int:
        """How many entries the stream has dropped."""
        return int(await self._store.script(_TRIMMED, [key], []))

    async def keys_of_rooms(self) -> list[str]:
        return [key.decode() async for key in self._store.scan(key_of("*"))]


def _bare(entry: Entry) -> Entry:
    return msgspec.structs.replace(entry, recorded={})


def _log(entry: Entry) -> None:
    logger.info("audit", **without_anyone(_bare(entry)))


def _parse(rows: list[Any]) -> list[Stored]:
    return [Stored(id_.decode(), fields[1]) for id_, fields in rows]
