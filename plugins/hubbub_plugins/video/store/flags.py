"""The latest frames of each room that scored past a threshold."""

from typing import Literal

import msgspec

from hubbub import Node
from hubbub.kit import store_key

KEPT = 12
MEMORY_SECONDS = 7 * 86_400
_PUSH = """
redis.call('LPUSH', KEYS[1], ARGV[1])
redis.call('LTRIM', KEYS[1], 0, ARGV[2] - 1)
redis.call('EXPIRE', KEYS[1], ARGV[3])"""


class Flag(msgspec.Struct):
    at: int
    score: float
    action: Literal["warn", "stop"]
    thumbnail: bytes
    """A JPEG, which JSON holds in base64."""
    format: int = 1


class Flags:
    def __init__(self, node: Node) -> None:
        self._node = node

    async def add(self, room: str, flag: Flag) -> None:
        await self._node.store.script(_PUSH, [_key(room)], [msgspec.json.encode(flag), KEPT, MEMORY_SECONDS])

    async def latest(self, room: str) -> list[Flag]:
        stored = await self._node.store.call("LRANGE", _key(room), 0, -1)
        return [msgspec.json.decode(each, type=Flag) for each in stored]

    async def clear(self, room: str) -> None:
        await self._node.store.call("DEL", _key(room))


def _key(room: str) -> str:
    return store_key(f"video:{room}", "flags")
