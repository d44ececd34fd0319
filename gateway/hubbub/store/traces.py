"""What became of recent lines, and the rooms in which each user has lately spoken.

A line's record is in one of 256 capped lists, chosen by its user. A line's id begins with the list's
name, so that either finds it. Sixteen lists and their users' rooms share a hash tag, and so one write.
"""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NoReturn

import msgspec
import trio

from ..api.filters import Message
from ..api.node import StoreError
from ..api.outcomes import Outcome
from ..kit.rates import RateLimit
from ..kit.streams import stream_key
from ..tasks import Nudge
from .client import StoreClient
from .deeds import act
from .keys import tagged

SHARD_LINES = 500
MAX_TEXT = 200
FLUSH_SECONDS = 0.1
RENOTE_SECONDS = 60
MAX_ROOMS_OF_A_USER = 1000
PURGES = stream_key("purges")
MAX_PURGES = 100_000
_NOTE_PURGE = "redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[1], '*', 'j', ARGV[2])"
# ARGV: three settings, the time, the number of lists, then each list's lines and each user's room.
_ADD = """
local lines_kept, rooms_kept, retention, now, lists = unpack(ARGV, 1, 5)
for index, key in ipairs(KEYS) do
  if index <= tonumber(lists) then
    redis.call('LPUSH', key, unpack(cmsgpack.unpack(ARGV[5 + index])))
    redis.call('LTRIM', key, 0, lines_kept - 1)
  else
    redis.call('ZADD', key, now, ARGV[5 + index])
    redis.call('ZREMRANGEBYRANK', key, 0, -rooms_kept - 1)
  end
  redis.call('EXPIRE', key, retention)
end"""


def shard_of(user: str) -> str:
    return f"{zlib.crc32(user.encode()) & 0xFF:02x}"


class _Pending:
    def __init__(self) -> None:
        self.lines: dict[str, list[str]] = defaultdict(list)
        self.places: set[tuple[str, str]] = set()


class Traces:
    def __init__(self, store: StoreClient, retention: int) -> None:
        self._store = store
        self._retention = retention
        self._pending: dict[str, _Pending] = defaultdict(_Pending)
        self._nudge = Nudge()
        # Or one user who hammers at a limit would push everyone else out of a list.
        self._refusals = RateLimit(1, burst=50)
        self._guests_refusals = RateLimit(5, burst=500)
        """By address, since a guest can take a new id at will."""
        self._noted = RateLimit(1 / min(RENOTE_SECONDS, retention / 2), burst=1)

    def add(self, outcome: Outcome) -> None:
        message = outcome.message
        if outcome.status == "rejected":
            if not outcome.decided_by and self._is_hammering(message):
                return
        elif not self._noted.take(place := (message.user, message.room)):
            self.note_room(*place)
        shard = shard_of(message.user)
        lines = self._pending[shard[0]].lines[shard]
        lines.append(msgspec.json.encode(_record(outcome)).decode())
        del lines[:-SHARD_LINES]
        self._nudge()

    def _is_hammering(self, message: Message) -> bool:
        return bool(
            self._refusals.take(message.user)
            or (message.guest and self._guests_refusals.take(message.subscriber))
        )

    def note_room(self, user: str, room: str) -> None:
        self._pending[shard_of(user)[0]].places.add((user, room))
        self._nudge()

    async def note_purge(self, user: str) -> None:
        """For the archive, which has rooms that the store has forgotten."""
        item = msgspec.json.encode({"user": user})
        await act(self._store, _NOTE_PURGE, [PURGES], [MAX_PURGES, item])

    async def rooms_of(self, user: str) -> list[str]:
        """The traces have any room that was noted just before the store lost it."""
        traced = [line["room"] for line in await self.find(user=user) if line["status"] != "rejected"]
        noted = await self._store.call("ZRANGE", _rooms_key(user), 0, -1)
        return list(dict.fromkeys([*(room.decode() for room in noted), *traced]))

    async def last_addresses(self, users: Iterable[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        missing = set(users)
        # Twice, since another node may not yet have written what it has just answered.
        for delay in (0, 2 * FLUSH_SECONDS):
            await trio.sleep(delay if missing else 0)
            await self.flush()
            for shard in set(map(shard_of, missing)):
                for record in map(msgspec.json.decode, await self._store.call("LRANGE", _key(shard), 0, -1)):
                    if record["user"] in missing and record["address"]:
                        missing.remove(record["user"])
                        found[record["user"]] = record["address"]
        return found

    async def run(self) -> NoReturn:
        while True:
            await self._nudge.wait()
            await trio.sleep(FLUSH_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        pending, self._pending = self._pending, defaultdict(_Pending)
        async with trio.open_nursery() as nursery:
            for group in pending.values():
                nursery.start_soon(self._write, group)

    async def _write(self, group: _Pending) -> None:
        keys = [*map(_key, group.lines), *(_rooms_key(user) for user, _ in group.places)]
        settings = SHARD_LINES, MAX_ROOMS_OF_A_USER, self._retention, time.time(), len(group.lines)
        lists = map(msgspec.msgpack.encode, group.lines.values())
        with suppress(StoreError):
            await self._store.script(_ADD, keys, [*settings, *lists, *(room for _, room in group.places)])

    async def find(self, **wanted: str) -> list[dict[str, Any]]:
        """The records with these fields, newest first. One of them is `id` or `user`."""
        await trio.sleep(2 * FLUSH_SECONDS)  # for other nodes to write what they have just answered
        await self.flush()
        shard = wanted["id"][:2] if "id" in wanted else shard_of(wanted["user"])
        records = map(msgspec.json.decode, await self._store.call("LRANGE", _key(shard), 0, -1))
        found = [record for record in records if wanted.items() <= record.items()]
        return sorted(found, key=lambda record: -record["at"])


def _rooms_key(user: str) -> str:
    return tagged("trace", shard_of(user)[0], f"rooms:{user}")


def _key(shard: str) -> str:
    return tagged("trace", shard[:1], f"lines:{shard}")


def _record(outcome: Outcome) -> dict[str, Any]:
    message = outcome.message
    steps = [
        {
            "filter": name,
            "verdict": type(verdict).__name__.lower(),
            "reason": getattr(verdict, "reason", None),
            "causes": verdict.causes,
        }
        for name, verdict in outcome.steps
    ]
    audience = outcome.audience
    return {
        "at": time.time_ns() // 1_000_000,
        "room": message.room[:200].encode(errors="replace").decode(),
        "user": message.user,
        "address": message.address,
        "ref": outcome.ref,
        "id": outcome.id,
        "text": message.text[:MAX_TEXT].encode(errors="replace").decode(),
        "status": outcome.status,
        "reason": outcome.reason,
        "steps": steps,
        "audience": audience
        and {
            "everyone": audience.everyone,
            "buckets": [*audience.buckets][:20],
            "users": [*audience.users][:20],
        },
        "decided_by": outcome.decided_by,
    }
