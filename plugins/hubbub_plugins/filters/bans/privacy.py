"""A user's bans and strikes. An erasure leaves each ban in force, without what was written about it."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import Any

import msgspec

from hubbub import Erasure, Ledger, Node
from hubbub.kit import store_key

from .entries import describe, key_of, read_details

_WORDS = ("reason", "message")


class BanData:
    def __init__(self, node: Node, ledger: Ledger) -> None:
        self._node = node
        self._ledger = ledger

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        async for ban in self._ledger.search(key_of("user", user, None)):
            yield {"kind": "ban", **describe(ban)}
        async for room, key in self._keys("strikes", user):
            times = await self._node.store.call("LRANGE", key, 0, -1)
            yield {"kind": "strikes", "room": room, "at": list(map(int, times))}
        async for room, key in self._keys("timeouts", user):
            yield {
                "kind": "timeouts",
                "room": room,
                "count": int(await self._node.store.call("GET", key) or 0),
            }

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        erased = Counter[str]()
        async for found in self._ledger.search(key_of("user", erasure.user, None)):
            in_force = await self._ledger.get(found.key)
            ban = in_force or found
            details = msgspec.json.decode(ban.value)
            if erasure.covers(read_details(ban).at) and any(map(details.get, _WORDS)):
                bare = msgspec.json.encode({name: details[name] for name in details if name not in _WORDS})
                left = ban.until and ban.until - time.time()
                async with self._node.audited("ban.redact", room=describe(ban)["room"], user=erasure.user):
                    await self._ledger.put({ban.key: bare if in_force else None}, left)
                erased["reason"] += 1
        for part in ("strikes", "timeouts"):
            async for _, key in self._keys(part, erasure.user):
                erased[part] += await self._node.store.call("DEL", key)
        return erased

    async def _keys(self, part: str, user: str) -> AsyncIterator[tuple[str, str]]:
        before, _, between = store_key("strikes:*", f"{part}:").partition("*")
        async for found in self._node.store.scan(f"{before}*{between}*"):
            room, _, owner = found.decode().removeprefix(before).partition(between)
            if owner == user:
                yield room, found.decode()
