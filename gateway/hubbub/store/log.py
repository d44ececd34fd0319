"""Each room's log: a capped stream whose entry ids are `offset-stamp`."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec

from hubbub_protocols.cursors import Position

from ..api.node import Argument
from ..config import RoomsConfig
from ..tasks import Coalescer, Tasks
from .client import StoreClient
from .keys import lua, room_key
from .lane import LINEAGE

REF_LIFETIME = 300
HELD_SIZE = 10_000
SILENT_RETENTION = 3600
PAGE = 500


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


class Entry(NamedTuple):
    position: Position
    record: Record


class Held(msgspec.Struct):
    event: msgspec.Raw
    reason: str
    bucket: int
    ref: str | None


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


def channel_of(room: str) -> str:
    return room_key(room, "log")


def parse_message(message: bytes) -> list[Entry]:
    """Published entries, led by the position that they follow, just as `read` leads with it."""
    offset, previous, stamp, records = _decode_message(message)
    entries = [Entry(Position(offset + 1 + index, stamp + index), item) for index, item in enumerate(records)]
    return [Entry(Position(offset, previous), Record()), *entries]


class Logs:
    def __init__(self, store: StoreClient, config: RoomsConfig, tasks: Tasks) -> None:
        self._store = store
        self._config = config
        self._appends = Coalescer(tasks, self._append, PAGE)

    async def receipts(self, ref_keys: Sequence[str]) -> list[bytes | None]:
        """The remembered receipts of refs in one room."""
        return list(await self._store.call("MGET", *ref_keys)) if ref_keys else []

    async def write(self, room: str, writes: Sequence[Write]) -> Sequence[bytes | None]:
        """For each write, None, or the earlier receipt because of which it was not made."""
        return await self._appends.submit(room, writes).result() if writes else []

    async def run(self, script: str, room: str, keys: Sequence[str], arguments: Sequence[Argument]) -> Any:
        """Run one of a room's scripts, with what `lua/room.lua` expects round its keys and arguments."""
        return await self._store.script(
            lua("room", script),
            [room_key(room, "log"), room_key(room, "merged"), *keys],
            [*arguments, self._config.log_size, self._config.retention, LINEAGE],
        )

    async def _append(self, room: str, writes: list[Write]) -> list[bytes | None]:
        keys = [room_key(room, "held")]
        arguments: list[Argument] = [REF_LIFETIME, HELD_SIZE]
        for write in writes:
            record, buckets = write.record, b""
            if isinstance(record, Record) and record.buckets is not None:
                record, buckets = (
                    msgspec.structs.replace(record, buckets=None),
                    msgspec.json.encode(record.buckets),
                )
            receipt = write.receipt if write.ref_key else b""
            arguments += _DESTINATIONS.get(type(record), ""), msgspec.json.encode(record), buckets, receipt
            if write.ref_key:
                keys.append(write.ref_key)
        return list(await self.run("append", room, keys, arguments))

    async def read(
        self, room: str, first: int | Literal["last"], count: int = PAGE, *, later_than: int = 0
    ) -> list[Entry]:
        """Up to `count` entries from offset `first` on, or the last ones. This keeps the log alive.

        Afterwards the log ends with a stamp `later_than` the one given.
        """
        if_silent = min(self._config.retention, max(SILENT_RETENTION, int(self._config.lease)))
        return _entries(await self.run("read", room, [], [first, count, if_silent, later_than]))

    async def history(self, room: str, limit: int) -> list[msgspec.Raw]:
        """The last events of every bucket, oldest first. Read in pages, so that others get a turn."""
        events: list[msgspec.Raw] = []
        before = "+"
        while len(events) < limit:
            count = min(PAGE, limit - len(events))
            page = await self._store.call("XREVRANGE", room_key(room, "log"), before, "-", "COUNT", count)
            events += (entry.record.event for entry in _entries(page) if entry.record.event)
            if len(page) < count:
                break
            before = "(" + page[-1][0].decode()
        return events[::-1]

    async def held(self, room: str, limit: int) -> list[Held]:
        page = await self._store.call("XREVRANGE", room_key(room, "held"), "+", "-", "COUNT", limit)
        return [msgspec.json.decode(fields[1], type=Held) for _, fields in reversed(page)]


def _entries(reply: list[Any]) -> list[Entry]:
    return [Entry(Position(*map(int, id_.split(b"-"))), _decode_record(fields[1])) for id_, fields in reply]
