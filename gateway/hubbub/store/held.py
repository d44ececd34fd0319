"""Each room's queue of lines that wait for a moderator. `Logs.write` adds to it."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from ..api.node import StoreError
from .client import StoreClient
from .keys import room_of, tagged, urgent
from .log import Held, Logs, Record, decode_held, held_keys, script_fields
from .traces import shard_of

SIZE = 10_000
LAPSE_BATCH = 200
MAX_ROOMS = 1000
_ROOMS = tagged("held", "all", "rooms")
_SURVEY = tagged("held", "all", "survey")
_CLAIM = urgent("return redis.call('SET', KEYS[1], 1, 'NX', 'PX', ARGV[1])")
_PAGE = """
local ids = redis.call('ZRANGE', KEYS[1], ARGV[1], '+inf', 'BYSCORE', 'LIMIT', 0, ARGV[2])
local lines = #ids > 0 and redis.call('HMGET', KEYS[2], unpack(ids)) or {}
return {redis.call('ZCARD', KEYS[1]), lines, redis.call('ZSCORE', KEYS[1], ids[#ids] or '')}"""
_NOTE_ROOM = """
redis.call('ZADD', KEYS[1], ARGV[1], ARGV[2])
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -ARGV[3] - 1)
redis.call('EXPIRE', KEYS[1], ARGV[4])"""


class HoldQueues:
    def __init__(self, store: StoreClient, logs: Logs, retention: int) -> None:
        self._store = store
        self._logs = logs
        self.journal = logs.journal
        self.retention = retention

    async def page(self, room: str, after: int, limit: int) -> tuple[int, list[Held], int | None]:
        """How many wait, the oldest of them behind `after`, and the `after` of the next page."""
        total, lines, last = await self._store.script(_PAGE, held_keys(room), [f"({after}", limit])
        return (
            total,
            list(map(decode_held, filter(None, lines))),
            int(float(last)) if len(lines) == limit else None,
        )

    async def size(self, room: str) -> int:
        return int(await self._store.call("ZCARD", held_keys(room)[0]))

    async def get(self, room: str, line_id: str) -> Held | None:
        stored = await self._store.call("HGET", held_keys(room)[1], line_id)
        return stored and decode_held(stored)

    async def events(self, room: str, ids: Sequence[str]) -> list[dict[str, Any]]:
        stored = await self._store.call("HMGET", held_keys(room)[1], *ids) if ids else []
        return [msgspec.to_builtins(decode_held(each).event) for each in stored if each]

    async def of_user(self, room: str, user: str) -> list[Held]:
        pattern = f"{shard_of(user)}*"  # how the ids of the user's lines begin
        _, fields = await self._store.call("HSCAN", held_keys(room)[1], 0, "MATCH", pattern, "COUNT", 1 << 20)
        return [held for held in map(decode_held, fields[1::2]) if held.event.user == user]

    async def decide(self, room: str, records: Mapping[str, Sequence[Record]]) -> set[str]:
        """Appends each line's records, if it still waits, and returns the ids of those that did."""
        fields = [
            field for id_, own in records.items() for record in own for field in (id_, *script_fields(record))
        ]
        taken = await self._logs.run_writing(
            "hold decide", room, held_keys(room), fields, urgent=True, split=True
        )
        return set(map(bytes.decode, taken or ()))

    async def overdue(self, room: str) -> list[tuple[Held, str]]:
        """A batch of the lines that can wait no longer, each with the reason."""
        limits = SIZE, LAPSE_BATCH
        expired, lines = await self._logs.run("hold overdue", room, held_keys(room), limits, urgent=True)
        return [
            (decode_held(line), "held_too_long" if index < expired else "queue_full")
            for index, line in enumerate(lines)
        ]

    async def survey(self, interval: float) -> list[str]:
        """Every room with a queue, for one node in each `interval`. It scans, since a list could be lost."""
        if not await self._store.script(_CLAIM, [_SURVEY], [int(interval * 1000)]):
            return []
        return [room_of(key.decode()) async for key in self._store.scan(held_keys("*")[1])]

    async def note_room(self, room: str) -> None:
        with suppress(StoreError):
            await self._store.script(_NOTE_ROOM, [_ROOMS], [time.time(), room, MAX_ROOMS, self.retention])

    async def rooms(self) -> list[str]:
        """Those in which a line was held lately, the latest first."""
        return [room.decode() for room in await self._store.call("ZREVRANGE", _ROOMS, 0, -1)]
