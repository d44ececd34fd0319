"""Who has had a line accepted in a room, and since when."""

import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import trio

from hubbub import Erasure, Message, Node, Outcome, RateLimit, StoreError
from hubbub.kit import store_key

MAX_REGULARS = 1_000_000
MAX_PENDING = 5000
RENOTE_SECONDS = 30
GATHER_SECONDS = 0.25
"""After a write, speakers gather for this long, or each line in a quiet room would cost a third trip."""
SHARDS = 8
# Each key is a room's, and the argument of the same number is its speaker.
_RECORD = """
local now, most, memory = unpack(ARGV, #KEYS + 1)
for index, key in ipairs(KEYS) do
  if redis.call('ZADD', key, 'NX', now, ARGV[index]) == 1 then
    redis.call('ZREMRANGEBYRANK', key, 0, -most - 1)
  end
  redis.call('EXPIRE', key, memory)
end"""
_UNWRITTEN = WeakKeyDictionary[Node, set[tuple[str, str]]]()
"""The filter, the writer and the eraser of one node all see the speakers that the store still lacks."""


class Regulars:
    def __init__(self, node: Node, memory: int) -> None:
        self._node = node
        self._memory = memory
        self._noted = RateLimit(1 / min(RENOTE_SECONDS, memory / 2), burst=1)
        self._unwritten = _UNWRITTEN.setdefault(node, set())
        self._spoken = trio.Event()

    async def include(self, message: Message, for_seconds: float) -> bool:
        """With no store to ask, no one is taken for new."""
        if not for_seconds and (message.room, message.user) in self._unwritten:
            return True
        try:
            since = await self._node.store.call("ZSCORE", _key(message.room), message.user)
        except StoreError:
            return True
        return since is not None and (not for_seconds or float(since) + for_seconds <= time.time())

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        async for key, since in self._places_of(user):
            yield {"kind": "regular", "room": key.partition("}:since:")[2], "since": since}

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        count = 0
        async for key, since in self._places_of(erasure.user):
            if erasure.covers(since):
                count += await self._node.store.call("ZREM", key, erasure.user)
        return {"regular": count}

    async def forget(self, erasure: Erasure) -> None:
        if erasure.until is None:
            self._unwritten -= {(room, user) for room, user in self._unwritten if user == erasure.user}

    async def _places_of(self, user: str) -> AsyncIterator[tuple[str, int]]:
        async for key in self._node.store.scan(store_key("regulars:*", "since:*")):
            if since := await self._node.store.call("ZSCORE", key.decode(), user):
                yield key.decode(), int(float(since) * 1000)

    def observe(self, outcome: Outcome) -> None:
        speaker = outcome.message.room, outcome.message.user
        has_space = len(self._unwritten) < MAX_PENDING
        if outcome.status == "accepted" and has_space and not self._noted.take(speaker):
            self._unwritten.add(speaker)
            self._spoken.set()

    async def record(self) -> NoReturn:
        while True:
            await self._spoken.wait()
            self._spoken, speakers = trio.Event(), set(self._unwritten)
            by_shard = defaultdict(list)
            for room, user in speakers:
                by_shard[_shard(room)].append((room, user))
            async with trio.open_nursery() as nursery:
                for group in by_shard.values():
                    nursery.start_soon(self._store, group)
            self._unwritten -= speakers
            await trio.sleep(GATHER_SECONDS)

    async def _store(self, speakers: list[tuple[str, str]]) -> None:
        keys, users = [_key(room) for room, _ in speakers], [user for _, user in speakers]
        with suppress(StoreError):
            await self._node.store.script(_RECORD, keys, [*users, time.time(), MAX_REGULARS, self._memory])


def _shard(room: str) -> int:
    """Rooms share a few hash tags, so that one write can serve many."""
    return zlib.crc32(room.encode()) % SHARDS


def _key(room: str) -> str:
    return store_key(f"regulars:{_shard(room)}", f"since:{room}")
