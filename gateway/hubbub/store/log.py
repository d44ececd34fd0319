"""Each room's log: a capped stream whose entry ids are `offset-stamp`."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import msgspec

from hubbub_protocols.cursors import Position
from hubbub_protocols.events import Chat

from ..api.audience import Audience
from ..api.filters import Cause
from ..api.node import Argument, StoreError, StoreRefused
from ..config import RoomsConfig
from ..kit.leases import Lease
from ..tasks import Coalescer, Tasks
from .client import StoreClient
from .deeds import Deed, current_deed
from .journal import JournalWriter
from .keys import lua, room_key, room_keys
from .keys import urgent as make_urgent
from .lane import LINEAGE
from .terms import SharedTerms
from .tombstones import DELETE_PREFIX, STATE_PREFIX, Tombstones, read_subject

REF_LIFETIME = 300
SILENT_RETENTION = 3600
PAGE = 500
MIN_PAGE = 50
MAX_URGENT = 100
PUSHED = "pushed"
"""This part of a room has copies of log entries, as `lua/state.lua` describes."""
PUSHED_SIZE = 200
RESTORED = b"backup"
"""An entry from a backup has this in the place of its writer. It is never a log's last."""
UNLISTED = (b'{"kind":"decision"', STATE_PREFIX)
_WHOLE = b'{"e":{}}'
"""As in `lua/read.lua`."""


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    """What a log stores. `buckets` is None for everyone. Only a line with a `sender` may be sampled out."""

    event: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw, name="e")
    buckets: tuple[int, ...] | None = msgspec.field(default=None, name="b")
    users: tuple[str, ...] = msgspec.field(default=(), name="u")
    sender: str = msgspec.field(default="", name="s")
    merge: tuple[int, int] | None = msgspec.field(default=None, name="m")
    """From here on, the first bucket's viewers are in the second."""
    gap: bool = msgspec.field(default=False, name="g")
    """Entries may have been lost just before this one."""

    @classmethod
    def of(cls, event: msgspec.Raw, audience: Audience, sender: str = "") -> Self:
        if audience.everyone:
            return cls(event, sender=sender)
        return cls(event, tuple(audience.buckets), tuple(audience.users), sender)


class Entry(NamedTuple):
    position: Position
    record: Record


class Page(NamedTuple):
    entries: list[Entry]
    more: bool
    totals: Sequence[bytes] = ()
    state: bytes | None = None
    """It comes only with a log's last entries."""


class Stretch(NamedTuple):
    """Some of a log's entries, newest first. `last` is the id of the oldest that was looked at."""

    entries: list[Entry]
    last: str
    more: bool


class Held(msgspec.Struct):
    event: Chat
    reason: str
    bucket: int
    ref: str | None
    roles: list[str]
    filter: str
    causes: Sequence[Cause]
    shadowed: bool = False


class _StoredHeld(Held):
    """A node of release 0.1 cannot read an event with fields that it does not know, so those lie apart."""

    added: dict[str, Any] = msgspec.field(default_factory=dict)


def encode_held(held: Held) -> bytes:
    fields = msgspec.to_builtins(held)
    event = fields["event"]
    added = {name: event.pop(name) for name in ("roles", "profile", "reply_to") if name in event}
    return msgspec.json.encode(fields | {"added": added})


def decode_held(stored: bytes) -> Held:
    *fields, added = msgspec.structs.astuple(msgspec.json.decode(stored, type=_StoredHeld))
    held = Held(*fields)
    if added:
        held.event = msgspec.convert(msgspec.to_builtins(held.event) | added, Chat)
    return held


@dataclass(frozen=True, slots=True)
class Write:
    """A record to keep, a receipt to remember under `ref_key`, or both in one step."""

    record: Record | Held | None = None
    ref_key: str | None = None
    receipt: bytes = b""


_decode_record = msgspec.json.Decoder(Record).decode
_decode_message = msgspec.json.Decoder(tuple[int, int, int, list[Record]]).decode
_DESTINATIONS: dict[type, str] = {Record: "log", Held: "held"}


def ref_key(room: str, user: str, ref: str) -> str:
    return room_key(room, "ref:" + hashlib.blake2b(f"{user}\n{ref}".encode(), digest_size=12).hexdigest())


def held_keys(room: str) -> list[str]:
    return room_keys(room, ("held", "held-lines"))


def script_fields(record: Record | Held | None) -> tuple[bytes, bytes]:
    """The record, and apart from it the buckets, which a script may change; or a held line's id."""
    if isinstance(record, Record) and record.buckets is not None:
        bare = msgspec.structs.replace(record, buckets=None)
        return msgspec.json.encode(bare), msgspec.json.encode(record.buckets)
    if isinstance(record, Held):
        return encode_held(record), record.event.id.encode()
    return msgspec.json.encode(record), b""


def channel_of(room: str) -> str:
    return room_key(room, "log")


def parse_message(message: bytes) -> list[Entry]:
    """Published entries, led by the position that they follow, just as `read` leads with it."""
    offset, previous, stamp, records = _decode_message(message)
    entries = [Entry(Position(offset + 1 + index, stamp + index), item) for index, item in enumerate(records)]
    return [Entry(Position(offset, previous), Record()), *entries]


class Logs:
    def __init__(
        self, store: StoreClient, config: RoomsConfig, tasks: Tasks, on_written: Callable[[str], None]
    ) -> None:
        self._on_written = on_written
        self._store = store
        self.terms = SharedTerms(config, store)
        self.journal = JournalWriter(store, self.terms)
        self.silent_retention = min(config.retention, max(SILENT_RETENTION, int(config.lease)))
        self._appends = Coalescer(tasks, self._append, PAGE)

    def lease(self, room: str, name: str, seconds: float) -> Lease:
        return Lease(self._store, room_key(room, name), seconds)

    async def receipts(self, ref_keys: Sequence[str]) -> list[bytes | None]:
        """The remembered receipts of refs in one room."""
        return await self._store.get_all(ref_keys) if ref_keys else []

    async def write(self, room: str, writes: Sequence[Write]) -> Sequence[bytes | None]:
        """For each write, None, or the earlier receipt because of which it was not made."""
        if not writes:
            return []
        # A moderator's deletions go on in a full store, so they share no script with chat.
        urgent = len(writes) <= MAX_URGENT and all(is_deletion(write.record) for write in writes)
        if current_deed():  # its witness is set by a script of its own
            return await self._append((room, urgent), list(writes))
        if any(is_deletion(write.record) for write in writes):  # the node must remember it, come what may
            return await self._appends.submit((room, urgent), writes).result()
        return await self._appends.lead((room, urgent), list(writes))

    async def run(
        self,
        script: str,
        room: str,
        keys: Sequence[str],
        arguments: Sequence[Argument],
        *,
        urgent: bool = False,
        split: bool = False,
        deed: Deed | None = None,
    ) -> Any:
        """Run one of a room's scripts, with what `lua/room.lua` expects round its keys and arguments.

        `script` is the names of its files.
        """
        source, terms = lua("room", *script.split()), await self.terms.current()
        return await (deed or self._store).script(
            make_urgent(source) if urgent else source,
            [*room_keys(room, ("log", "merged", "deletions")), *keys],
            [*arguments, terms.log_size, terms.retention, LINEAGE],
            split=split,
        )

    async def run_writing(
        self, script: str, room: str, keys: Sequence[str], arguments: Sequence[Argument], **how: bool
    ) -> Any:
        """As `run`, for a script that adds events."""
        refused = False
        try:
            reply = await self.run(script, room, keys, arguments, deed=current_deed(), **how)
        except StoreRefused:
            refused = True
            raise
        finally:
            if not refused:
                self._on_written(room)  # a write that got no answer may stand too
        if self._store.is_moving(channel := channel_of(room)):
            with suppress(StoreError):
                await self._store.call("SPUBLISH", channel, "")  # which makes the room's nodes read its log
        return reply

    async def _append(self, queue: tuple[str, bool], writes: list[Write]) -> list[bytes | None]:
        room, urgent = queue
        keys = held_keys(room)
        arguments: list[Argument] = [REF_LIFETIME]
        for write in writes:
            receipt = write.receipt if write.ref_key else b""
            arguments += _DESTINATIONS.get(type(write.record), ""), *script_fields(write.record), receipt
            if write.ref_key:
                keys.append(write.ref_key)
        run = self.run_writing if any(isinstance(write.record, Record) for write in writes) else self.run
        if self.terms.keeps_journals and any(isinstance(write.record, Held) for write in writes):
            keys += self.journal.keys(room)
        stamp, firsts, unlisted, noted = await run(
            "journal hold append", room, keys, arguments, urgent=urgent, split=True
        )
        self.note_appended(room, stamp, writes)
        if noted:
            await self.journal.finish(room, noted)
        if unlisted and any(is_deletion(write.record) for write in writes):
            with suppress(StoreError):  # the next reader then fills the set from the log
                await self._store.call("ZREM", room_key(room, "deletions"), _WHOLE)
        for write, first in zip(writes, firsts, strict=True):
            if first == 0 and write.ref_key:
                with suppress(StoreError):
                    await self._store.call("SET", write.ref_key, write.receipt, "NX", "EX", REF_LIFETIME)
        return [first or None for first in firsts]

    def note_appended(self, room: str, last_stamp: int | None, writes: Sequence[Write]) -> None:
        """Is told of each write that the store has taken."""

    async def read(
        self, room: str, first: int | Literal["last"], count: int = PAGE, *, later_than: int = 0
    ) -> Page:
        """Up to `count` entries from offset `first` on, or the last ones. This keeps the log alive.

        Afterwards the log ends with a stamp `later_than` the one given.
        """
        arguments = first, count, self.silent_retention, later_than
        keys = room_keys(room, ("totals", "state", PUSHED))
        page, more, deletions, *rest = await self.run("read", room, keys, arguments, split=True)
        return Page(_without(_tombstones(deletions), parse_entries(page)), bool(more), *rest)

    async def pushed(self, room: str, later: Sequence[Entry] = ()) -> list[Entry]:
        """Gives the entries before `later`, which is the log's end, that changes of state have displaced."""
        copies = parse_entries(await self._store.call("XRANGE", room_key(room, PUSHED), "-", "+"))
        count = sum(not later or entry.position.stamp < later[0].position.stamp for entry in copies)
        return _without(Tombstones(), [*copies, *later])[:count]

    async def read_back(self, room: str, start: str, wanted: bytes = b"") -> Stretch:
        return await read_back(self._store, room, start, wanted)

    async def tombstones(self, room: str, after: int | Literal["-inf"] = "-inf") -> Tombstones:
        key = room_key(room, "deletions")
        return _tombstones(await self._store.call("ZRANGE", key, after, "+inf", "BYSCORE", "WITHSCORES"))

    async def history(self, room: str, limit: int, after: int = 0) -> tuple[list[msgspec.Raw], int]:
        """The last events of every bucket, oldest first, and the stamp to read on `after`.

        Read in pages, so that others get a turn.
        """
        events: list[msgspec.Raw] = []
        before, newest, tombstones = "+", after, Tombstones()
        while len(events) < limit:
            count = min(PAGE, max(limit - len(events), MIN_PAGE))
            page = await self._store.call("XREVRANGE", room_key(room, "log"), before, "-", "COUNT", count)
            entries = [entry for entry in parse_entries(page) if entry.position.stamp > after]
            newest = max(newest, entries[0].position.stamp) if entries else newest
            entries = _without(tombstones, entries)
            shown = (
                entry.record.event
                for entry in entries
                if entry.record.event and not _is_shadowed(entry.record)
            )
            events += (event for event in shown if not bytes(event).startswith(UNLISTED))
            if len(entries) < count:
                break
            before = "(" + page[-1][0].decode()
        return events[:limit][::-1], newest


async def read_back(store: StoreClient, room: str, start: str, wanted: bytes) -> Stretch:
    """Reads as `lua/back.lua` does, and blanks nothing."""
    entries, last, more = await store.script(lua("back"), [room_key(room, "log")], [start, wanted])
    return Stretch(parse_entries(entries), last.decode(), bool(more))


def _is_shadowed(record: Record) -> bool:
    return record.buckets == () and record.users == (read_subject(record.event).user,)


def is_deletion(record: Record | Held | None) -> bool:
    return isinstance(record, Record) and bytes(record.event).startswith(DELETE_PREFIX)


def _tombstones(reply: list[bytes]) -> Tombstones:
    pairs = zip(reply[::2], reply[1::2], strict=True)
    return Tombstones(
        (int(float(stamp)), read_subject(_decode_record(record).event)) for record, stamp in pairs
    )


def _without(tombstones: Tombstones, entries: list[Entry]) -> list[Entry]:
    """Blanks what is covered by `tombstones`, to which it first adds the deletions among the entries."""
    tombstones.add(
        (position.stamp, read_subject(record.event)) for position, record in entries if is_deletion(record)
    )
    if not tombstones:
        return entries
    return [
        Entry(position, Record())
        if record.event and tombstones.cover(read_subject(record.event), position.stamp)
        else Entry(position, record)
        for position, record in entries
    ]


def parse_entries(reply: list[Any]) -> list[Entry]:
    return [Entry(Position(*map(int, id_.split(b"-"))), _decode_record(fields[1])) for id_, fields in reply]
