"""What became of recent lines, and the rooms in which each user has lately spoken.

A line's record is in one of 256 capped lists, chosen by its user. A line's id begins with the list's
name, so that either finds it.
"""

import time
import zlib
from collections import defaultdict
from contextlib import suppress
from typing import Any, NoReturn

import msgspec
import trio

from ..api.node import StoreError
from ..api.outcomes import Outcome
from ..api.rates import RateLimit
from ..tasks import Nudge, Tasks
from .client import StoreClient
from .keys import tagged
from .recent import note_name, recent_names

SHARD_LINES = 500
MAX_TEXT = 200
FLUSH_SECONDS = 0.1
RENOTE_SECONDS = 60
_ADD = """
redis.call('LPUSH', KEYS[1], unpack(ARGV, 3))
redis.call('LTRIM', KEYS[1], 0, ARGV[1] - 1)
redis.call('EXPIRE', KEYS[1], ARGV[2])"""


def shard_of(user: str) -> str:
    return f"{zlib.crc32(user.encode()) & 0xFF:02x}"


class Traces:
    def __init__(self, store: StoreClient, tasks: Tasks, retention: int) -> None:
        self._store = store
        self._tasks = tasks
        self._retention = retention
        self._pending: dict[str, list[bytes]] = defaultdict(list)
        self._nudge = Nudge()
        # Or one user who hammers at a limit would push everyone else out of a list.
        self._refusals = RateLimit(1, burst=50)
        self._noted = RateLimit(1 / min(RENOTE_SECONDS, retention / 2), burst=1)

    def add(self, outcome: Outcome) -> None:
        message = outcome.message
        if outcome.status == "rejected":
            if self._refusals.wait_for(message.user):
                return
            self._refusals.use(message.user)
        elif not self._noted.wait_for(place := (message.user, message.room)):
            self._noted.use(place)
            self._tasks.spawn(self.note_room, *place)
        lines = self._pending[shard_of(message.user)]
        lines.append(msgspec.json.encode(_record(outcome)))
        del lines[:-SHARD_LINES]
        self._nudge()

    async def note_room(self, user: str, room: str) -> None:
        await note_name(self._store, _rooms_key(user), room, self._retention)

    async def rooms_of(self, user: str) -> list[str]:
        """The traces have any room that was noted just before the store lost it."""
        traced = [line["room"] for line in await self.find(user=user) if line["status"] != "rejected"]
        return list(dict.fromkeys([*await recent_names(self._store, _rooms_key(user)), *traced]))

    async def run(self) -> NoReturn:
        while True:
            await self._nudge.wait()
            await trio.sleep(FLUSH_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        async def write(shard: str, lines: list[bytes]) -> None:
            with suppress(StoreError):
                await self._store.script(_ADD, [_key(shard)], [SHARD_LINES, self._retention, *lines])

        pending, self._pending = self._pending, defaultdict(list)
        async with trio.open_nursery() as nursery:
            for shard, lines in pending.items():
                nursery.start_soon(write, shard, lines)

    async def find(self, **wanted: str) -> list[dict[str, Any]]:
        """The records with these fields, newest first. One of them is `id` or `user`."""
        await trio.sleep(2 * FLUSH_SECONDS)  # for other nodes to write what they have just answered
        await self.flush()
        shard = wanted["id"][:2] if "id" in wanted else shard_of(wanted["user"])
        records = map(msgspec.json.decode, await self._store.call("LRANGE", _key(shard), 0, -1))
        found = [record for record in records if wanted.items() <= record.items()]
        return sorted(found, key=lambda record: -record["at"])


def _rooms_key(user: str) -> str:
    return tagged("user", user, "rooms")


def _key(shard: str) -> str:
    return tagged("trace", shard, "lines")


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
