"""What rooms' journals hold about a user."""

import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from ..api.users import Erasure
from ..kit.naming import as_told_to, named_users
from ..kit.rewriting import rewrite_stream, search_stream
from ..store.client import StoreClient
from ..store.keys import room_key
from ..store.log_reader import JournalReader

_IMPERSONAL = frozenset({"type", "id", "at", "user", "until", "shadow"})
_decode = msgspec.json.Decoder(dict[str, list[dict[str, Any]]]).decode


@dataclass(eq=False)
class JournalData:
    _store: StoreClient
    _journals: JournalReader

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        async for room in self._rooms():
            async for at, item in self._items(room, Erasure(user)):
                yield {"kind": item["type"], "room": room, "at": at, "item": as_told_to(user, item)}

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        erased = 0
        async for room in self._rooms():
            if found := len([each async for each in self._items(room, erasure)]):
                key, needle = room_key(room, "journal"), _needle(erasure.user)
                await rewrite_stream(self._store, key, needle, partial(_without, erasure))
                erased += found
        return {"item": erased}

    async def _rooms(self) -> AsyncIterator[str]:
        for room in sorted({room async for room in self._journals.rooms()}):
            yield room

    async def _items(self, room: str, erasure: Erasure) -> AsyncIterator[tuple[int, dict[str, Any]]]:
        async for entry_id, stored in search_stream(
            self._store, room_key(room, "journal"), _needle(erasure.user)
        ):
            for item in _decode(stored)["e"]:
                if _goes(erasure, entry_id, item):
                    yield _time_of(entry_id), item


def _needle(user: str) -> bytes:
    """Lua and Python escape text differently, so this is a part of the id that neither changes."""
    return max(re.findall(r"[\w.:-]+", user), key=len, default="user").encode()


def _time_of(entry_id: str) -> int:
    return int(entry_id.partition("-")[2]) // 1000


def _goes(erasure: Erasure, entry_id: str, item: dict[str, Any]) -> bool:
    """What only says that something was done to the user stays, since a reader may yet need it."""
    stays = item["type"] not in ("join", "leave") and _IMPERSONAL.issuperset(item)
    return not stays and erasure.user in named_users(item) and erasure.covers(_time_of(entry_id))


def _without(erasure: Erasure, entry_id: str, stored: bytes) -> bytes:
    items = _decode(stored)["e"]
    kept = [item for item in items if not _goes(erasure, entry_id, item)]
    return stored if kept == items else msgspec.json.encode({"e": kept})
