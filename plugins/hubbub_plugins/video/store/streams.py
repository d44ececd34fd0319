"""Streams in the store. Any node may change one; the node whose change is stored tells of it."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeVar

import msgspec

from hubbub import Node, Refusal
from hubbub.kit import store_key

from ..origin.stream import HEARTBEAT_SECONDS, Stream
from ..settings import Settings

MEMORY_SECONDS = 7 * 86_400
LEASE_SECONDS = 2
MAX_ATTEMPTS = 20
_DUE = store_key("video", "due")
_RECENT = store_key("video", "recent")

_SWAP = """
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3])
redis.call('ZREM', KEYS[2], ARGV[4])
if ARGV[5] ~= '' then redis.call('ZADD', KEYS[2], ARGV[5], ARGV[4]) end
redis.call('ZADD', KEYS[3], ARGV[6], ARGV[4])
redis.call('ZREMRANGEBYRANK', KEYS[3], 0, -ARGV[7] - 1)
return 1"""
_TAKE_DUE = """
local rooms = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', ARGV[1], 'LIMIT', 0, 100)
for _, room in ipairs(rooms) do redis.call('ZADD', KEYS[1], ARGV[2], room) end
return {rooms, redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2] or false}"""
_READ_RECENT = """
local records = {}
for _, room in ipairs(redis.call('ZREVRANGE', KEYS[1], 0, -1)) do
  records[#records + 1] = redis.call('GET', ARGV[1] .. room) or nil
end
return records"""

Result = TypeVar("Result")
_decode = msgspec.json.Decoder(Stream).decode


class Streams:
    def __init__(
        self, node: Node, settings: Settings, tell: Callable[[Stream, bool], Awaitable[None]]
    ) -> None:
        self._node = node
        self._settings = settings
        self._tell = tell

    async def get(self, room: str) -> Stream | None:
        """Gives the stream as of now, even if no node has yet stored what time has done to it."""
        stored = await self._node.store.call("GET", _key(room))
        return self._settled(stored) if stored else None

    async def recent(self) -> list[Stream]:
        """The most recently changed first."""
        return list(map(self._settled, await self._node.store.script(_READ_RECENT, [_RECENT], [_key("")])))

    async def all(self) -> AsyncIterator[Stream]:
        """Yields each as it is stored, with a show that has ended too."""
        async for key in self._node.store.scan(_key("*")):
            if stored := await self._node.store.call("GET", key.decode()):
                yield _decode(stored)

    async def check_capacity(self) -> None:
        if await self._node.store.call("ZCARD", _DUE) >= self._settings.max_streams:
            raise Refusal("too_many_streams", f"{self._settings.max_streams} streams are on air", status=429)

    async def change(self, room: str, change: Callable[[Stream, float], Result]) -> tuple[Stream, Result]:
        """`change` is called again if another node gets in first."""
        for _ in range(MAX_ATTEMPTS):
            stored, now = await self._node.store.call("GET", _key(room)), time.time()
            stream = _decode(stored) if stored else Stream.begin(room, now)
            before = stream.state
            stream.settle(now, self._settings)
            result = change(stream, now)
            stream.settle(now, self._settings)
            changed = stream.state != before
            on_air = stream.state not in ("ended", "stopped")
            if to_tell := changed or (on_air and now >= stream.announced_at + HEARTBEAT_SECONDS):
                stream.announced_at = now
            if await self._swap(stored, stream, now):
                if to_tell:
                    await self._tell(stream, changed)
                return stream, result
        raise Refusal("overloaded", "the stream is being changed too fast", retry_after=1)

    async def take_due(self) -> tuple[list[str], float]:
        """The rooms that need attention, which other nodes now leave alone; and the wait for the next."""
        now = time.time()
        rooms, soonest = await self._node.store.script(_TAKE_DUE, [_DUE], [now, now + LEASE_SECONDS])
        return [room.decode() for room in rooms], float(soonest or "inf") - now

    def _settled(self, stored: bytes) -> Stream:
        stream = _decode(stored)
        stream.settle(time.time(), self._settings)
        return stream

    async def _swap(self, stored: bytes | None, stream: Stream, now: float) -> bool:
        due = stream.due(now, self._settings)
        record = stored or b"", msgspec.json.encode(stream), MEMORY_SECONDS
        places = stream.room, "" if due is None else due, now, self._settings.max_streams
        return bool(
            await self._node.store.script(_SWAP, [_key(stream.room), _DUE, _RECENT], [*record, *places])
        )


def _key(room: str) -> str:
    return store_key("video", f"stream:{room}")
