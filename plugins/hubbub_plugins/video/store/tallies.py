"""Sums for each minute, kept in the store: by each dimension alone, for each room and for all of them."""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import msgspec
import trio

from hubbub import Store, StoreError
from hubbub.kit import store_key

from ..quality.beacons import Beacon
from ..quality.groups import Group

EVERY_ROOM = "*"
DIMENSIONS = ("room", *Group._fields, "rendition")
MAX_VALUES = 100
"""Of one dimension in one minute. The rest are summed as `other`."""
MAX_GROUPS = 500
MAX_PENDING = 20_000
MAX_MINUTES = 180
FLUSH_SECONDS = 1
STALLER_SECONDS = 300
MAX_STALLERS = 2000

# Each key has an argument: JSON of its most fields, and of the sums to add to each.
_ADD = """
for index, key in ipairs(KEYS) do
  local most, additions = unpack(cjson.decode(ARGV[index + 1]))
  for field, sums in pairs(additions) do
    local name = field
    if redis.call('HEXISTS', key, name) == 0 and redis.call('HLEN', key) >= most then name = 'other' end
    for column, sum in ipairs(cjson.decode(redis.call('HGET', key, name) or '[]')) do
      sums[column] = sums[column] + sum
    end
    redis.call('HSET', key, name, cjson.encode(sums))
  end
  redis.call('EXPIRE', key, ARGV[1])
end"""
_ADD_STALLERS = """
for index = 4, #ARGV do redis.call('ZADD', KEYS[1], ARGV[1], ARGV[index]) end
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -ARGV[2] - 1)
redis.call('EXPIRE', KEYS[1], ARGV[3])"""
_READ = """
local hashes = {}
for index, key in ipairs(KEYS) do hashes[index] = redis.call('HGETALL', key) end
return cjson.encode(hashes)"""


class Sums(NamedTuple):
    """Stored as an array in this order, so add fields only at the end."""

    reports: float = 0
    played_ms: float = 0
    stalls: float = 0
    stalled_ms: float = 0
    starts: float = 0
    startup_ms: float = 0
    loads: float = 0
    load_ms: float = 0

    @classmethod
    def of(cls, beacon: Beacon) -> "Sums":
        start = int(beacon.startup_ms is not None), beacon.startup_ms or 0.0
        loads = len(beacon.loads_ms), sum(beacon.loads_ms)
        return cls(1, beacon.played_ms, beacon.stalls, beacon.stalled_ms, *start, *loads)

    @classmethod
    def total(cls, all: Iterable["Sums"]) -> "Sums":
        return cls(*map(sum, zip(*all, strict=True)))

    @property
    def stalls_per_minute(self) -> float:
        return 60_000 * self.stalls / max(self.played_ms + self.stalled_ms, 1000)

    def figures(self) -> dict[str, Any]:
        return {
            "reports": int(self.reports),
            "minutes_played": round(self.played_ms / 60_000, 2),
            "stalls": int(self.stalls),
            "stalls_per_minute": round(self.stalls_per_minute, 2),
            "stalled_share": round(self.stalled_ms / max(self.played_ms + self.stalled_ms, 1), 4),
            "starts": int(self.starts),
            "startup_ms": round(self.startup_ms / self.starts) if self.starts else None,
            "load_ms": round(self.load_ms / self.loads) if self.loads else None,
        }


class Tallies:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._pending: dict[tuple[str, Group, str], Sums] = {}
        self._stallers: dict[str, set[str]] = defaultdict(set)

    def add(self, room: str, group: Group, rendition: str, sums: Sums, staller: str | None) -> bool:
        """Returns False if too much is waiting for the store."""
        cell = room, group, rendition
        if cell not in self._pending and len(self._pending) >= MAX_PENDING:
            return False
        self._pending[cell] = Sums.total([sums, self._pending.get(cell, Sums())])
        if staller and len(self._stallers[room]) < MAX_STALLERS:
            self._stallers[room].add("\t".join([*group, rendition, staller]))
        return True

    async def flush(self) -> NoReturn:
        while True:
            await trio.sleep(FLUSH_SECONDS)
            pending, self._pending = self._pending, {}
            stallers, self._stallers = self._stallers, defaultdict(set)
            scopes: dict[str, dict[str, dict[str, Sums]]] = defaultdict(lambda: defaultdict(dict))
            for number, ((room, group, rendition), sums) in enumerate(pending.items(), 1):
                values = dict(zip(DIMENSIONS, (room, *group, rendition), strict=True))
                places = [(scope, *each) for scope in (room, EVERY_ROOM) for each in values.items()]
                for scope, dimension, value in (*places, (room, "group", "\t".join([*group, rendition]))):
                    by_value = scopes[scope][dimension]
                    by_value[value] = Sums.total([sums, by_value[value]]) if value in by_value else sums
                if number % 100 == 0:
                    await trio.lowlevel.checkpoint()
            async with trio.open_nursery() as nursery:
                for scope, dimensions in scopes.items():
                    nursery.start_soon(self._write, scope, dimensions, stallers.get(scope, set()))

    async def read(self, scope: str, dimension: str, minutes: int) -> dict[int, dict[str, Sums]]:
        """Gives the sums by the minute's number, and then by value."""
        span = range(_minute() - minutes + 1, _minute() + 1)
        answer = await self._store.script(_READ, [_key(scope, dimension, minute) for minute in span], [])
        return {
            minute: {
                name: Sums(*msgspec.json.decode(sums)) for name, sums in zip(*[iter(flat)] * 2, strict=True)
            }
            for minute, flat in zip(span, msgspec.json.decode(answer), strict=True)
        }

    async def stallers(self, room: str) -> list[str]:
        """Gives, for each viewer who has lately stalled, their value of the dimension `group`."""
        found = await self._store.call(
            "ZRANGEBYSCORE", _stallers_key(room), time.time() - STALLER_SECONDS, "inf"
        )
        return [member.decode().rpartition("\t")[0] for member in found]

    async def _write(self, scope: str, dimensions: dict[str, dict[str, Sums]], stallers: set[str]) -> None:
        keys = [_key(scope, dimension, _minute()) for dimension in dimensions]
        additions = [
            msgspec.json.encode([MAX_GROUPS if dimension == "group" else MAX_VALUES, by_value])
            for dimension, by_value in dimensions.items()
        ]
        with suppress(StoreError):
            await self._store.script(_ADD, keys, [(MAX_MINUTES + 1) * 60, *additions])
            if stallers:
                limits = [time.time(), MAX_STALLERS, STALLER_SECONDS]
                await self._store.script(_ADD_STALLERS, [_stallers_key(scope)], [*limits, *stallers])


def by_value(minutes: dict[int, dict[str, Sums]]) -> dict[str, Sums]:
    listed = defaultdict(list)
    for values in minutes.values():
        for value, sums in values.items():
            listed[value].append(sums)
    return {value: Sums.total(each) for value, each in listed.items()}


def _minute() -> int:
    return int(time.time() // 60)


def _key(scope: str, dimension: str, minute: int) -> str:
    return store_key(f"quality:{scope}", f"{dimension}:{minute}")


def _stallers_key(room: str) -> str:
    return store_key(f"quality:{room}", "stallers")
