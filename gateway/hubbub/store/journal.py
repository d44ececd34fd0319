"""What happens in a room besides its events: who comes and goes, held lines, and what plugins record.

Viewers never see it. Nothing is written unless a plugin on some node reads it. See `lua/journal.lua`.
"""

import re
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from hubbub_protocols.names import PRIVATE_PREFIX, check_room_name

from ..api.node import StoreError
from .client import StoreClient
from .deeds import current_deed
from .keys import lua, room_key, urgent
from .terms import SharedTerms

EVERY_ROOM = "*"
MAX_ITEMS = 10_000
MAX_ITEM_BYTES = 16_384
ENTRY_BYTES = 65_536
_TYPE = re.compile(r"(?!(line|join|leave|room_open|room_close|held|clear|gap)\Z)[a-z][a-z0-9_.]{0,63}")
_ADD = "for index = 3, #ARGV do add_to_journal(ARGV[index], ARGV[1], ARGV[2]) end"


class JournalWriter:
    def __init__(self, store: StoreClient, terms: SharedTerms) -> None:
        self._store = store
        self.terms = terms
        self.on_written: Callable[[str], None] = lambda room: None

    def keys(self, room: str) -> list[str]:
        """Gives what goes last among the keys of a script that may add to the journal."""
        kept = self.terms.keeps_journals and not room.startswith(PRIVATE_PREFIX)
        return [room_key(room, "journal")] if kept else []

    async def finish(self, room: str, flushed: bytes | int | None) -> None:
        """Takes the result of a script's `flush_notes`."""
        if isinstance(flushed, bytes):
            with suppress(StoreError):
                await self._add(room, [flushed])
        elif flushed:
            self.on_written(room)

    async def record(self, room: str | None, *items: Mapping[str, Any]) -> None:
        room = EVERY_ROOM if room is None else check_room_name(room)
        if len(items) > MAX_ITEMS:
            raise ValueError(f"at most {MAX_ITEMS} items are recorded at once")
        name, now = secrets.token_hex(8), time.time_ns() // 1_000_000
        encoded = [_encode({"id": f"{name}{index}", **item, "at": now}) for index, item in enumerate(items)]
        await self.terms.current()
        if not (encoded and self.keys(room)):
            return
        if (deed := current_deed()) and not deed.tried:
            deed.recorded.setdefault(room, []).extend(encoded)
        else:
            await self.add(room, encoded)

    async def add(self, room: str, items: Sequence[msgspec.Raw]) -> None:
        entries: list[list[msgspec.Raw]] = []
        size = ENTRY_BYTES
        for item in items:
            if size + len(item) > ENTRY_BYTES:
                entries.append([])
                size = 0
            entries[-1].append(item)
            size += len(item)
        await self._add(room, list(map(msgspec.json.encode, entries)))

    async def _add(self, room: str, entries: list[bytes]) -> None:
        terms = await self.terms.current()
        # It runs in a full store too, as the bans and deletions that it tells of do.
        source, key = urgent(lua("journal") + _ADD), room_key(room, "journal")
        await self._store.script(source, [key], [terms.log_size, terms.retention, *entries])
        self.on_written(room)


def _encode(item: Mapping[str, Any]) -> msgspec.Raw:
    if not (isinstance(kind := item.get("type"), str) and _TYPE.fullmatch(kind)):
        raise ValueError("an item's `type` is 1-64 of a-z, 0-9, _ and a dot, and none of the node's own")
    if not all(isinstance(item.get(name, ""), str) for name in ("id", "user")):
        raise ValueError("an item's `id` and `user` are text")
    if len(encoded := msgspec.json.encode(item)) > MAX_ITEM_BYTES:
        raise ValueError(f"an item is at most {MAX_ITEM_BYTES} bytes as JSON")
    return msgspec.Raw(encoded)
