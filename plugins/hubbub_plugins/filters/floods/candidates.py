"""A line of each new cluster, kept in the store for someone to judge."""

import hashlib
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

import msgspec

from hubbub import (
    Erasure,
    Limit,
    Node,
    Refusal,
    RoomName,
    Route,
    Time,
    UserId,
    documented,
    read_limit,
)
from hubbub.kit import store_key

from .detector import Finding

PATH = "/v1/floods/candidates"
KEYS = (store_key("floods:candidates", "order"), store_key("floods:candidates", "lines"))
MAX_CANDIDATES = 1000
MAX_TEXT = 1000

_ADD = """
for i = 3, #ARGV, 2 do
  if redis.call('HSETNX', KEYS[2], ARGV[i], ARGV[i + 1]) == 1 then
    redis.call('ZADD', KEYS[1], ARGV[2] + i, ARGV[i])
  end
end
for _, id in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1 - ARGV[1])) do
  redis.call('ZREM', KEYS[1], id)
  redis.call('HDEL', KEYS[2], id)
end
"""
_NEWEST = """
local ids = redis.call('ZRANGE', KEYS[1], 0, ARGV[1] - 1, 'REV')
return #ids > 0 and redis.call('HMGET', KEYS[2], unpack(ids)) or {}
"""
_DISMISS = "redis.call('ZREM', KEYS[1], ARGV[1]) return redis.call('HDEL', KEYS[2], ARGV[1]) == 1"
_CLEAR = """
local count = redis.call('ZCARD', KEYS[1])
redis.call('DEL', KEYS[1], KEYS[2])
return count, {removed = count}"""


_Id = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$", examples=["9b1f04c27de3a856"])]


class FloodCandidate(TypedDict):
    """A `repeat` is one user's flood, and a `crowd` is many users'."""

    id: str
    kind: Literal["repeat", "crowd"]
    at: Time
    text: str
    room: RoomName
    user: UserId


class Candidates:
    def __init__(self, node: Node) -> None:
        self._node = node

    def routes(self) -> list[Route]:
        return [
            Route("GET", PATH, self.newest, scope="moderate"),
            Route("DELETE", PATH, self.clear, scope="moderate"),
            Route("DELETE", f"{PATH}/<id>", self.dismiss, scope="moderate"),
        ]

    async def add(self, findings: Sequence[Finding]) -> None:
        microseconds = time.time_ns() // 1000
        pairs: list[str | bytes] = []
        for kind, skeleton, message, *_ in findings:
            if message.room.startswith("@"):
                continue  # what is said in a private room is not for a corpus
            name = hashlib.blake2b(skeleton, digest_size=8).hexdigest()
            line = {"text": message.text[:MAX_TEXT], "room": message.room, "user": message.user}
            pairs += name, msgspec.json.encode({"id": name, "kind": kind, "at": microseconds // 1000, **line})
        if pairs:
            await self._node.store.script(_ADD, KEYS, [MAX_CANDIDATES, microseconds, *pairs])

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        for line in await self._of_user(user):
            yield {"kind": "candidate", "candidate": line}

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        lines = [line for line in await self._of_user(erasure.user) if erasure.covers(line["at"])]
        for line in lines:
            await self._node.store.script(_DISMISS, KEYS, [line["id"]])
        return {"candidate": len(lines)}

    async def _of_user(self, user: str) -> list[FloodCandidate]:
        stored = await self._node.store.call("HGETALL", KEYS[1])
        return [line for line in map(msgspec.json.decode, stored[1::2]) if line["user"] == user]

    @documented("listFloodCandidates", query={"limit": Limit}, answer={"candidates": list[FloodCandidate]})
    async def newest(self) -> dict[str, Any]:
        """List lines that were flooded, newest first."""
        lines = await self._node.store.script(_NEWEST, KEYS, [read_limit(MAX_CANDIDATES)])
        return {"candidates": [msgspec.json.decode(line) for line in lines if line]}

    @documented(
        "dismissFloodCandidate",
        path={"id": _Id},
        answer={"removed": int},
        errors={404: "`not_found`: there is no such candidate."},
    )
    async def dismiss(self, id: str) -> dict[str, Any]:
        """Remove one candidate."""
        async with self._node.audited("floods.dismiss", id=id) as action:
            if not await action.script(_DISMISS, KEYS, [id]):
                raise Refusal("not_found", "there is no such candidate")
        return {"removed": 1}

    @documented("clearFloodCandidates", answer={"removed": int})
    async def clear(self) -> dict[str, Any]:
        """Remove every candidate."""
        async with self._node.audited("floods.clear") as action:
            return {"removed": await action.script(_CLEAR, KEYS, [])}
