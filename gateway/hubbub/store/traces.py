"""What became of recent lines, and the rooms in which each user has lately spoken.

A line's record is in one of 256 capped lists, chosen by its user. A line's id begins with the list's
name, so that either finds it. Sixteen lists and their users' rooms share a hash tag, and so one write.
"""

import math
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NoReturn

import msgspec
import trio

from ..api.filters import Message
from ..api.node import StoreError
from ..api.outcomes import Outcome, Step
from ..budget.meter import charge_work
from ..kit.rates import RateLimit
from ..kit.streams import stream_key
from ..tasks import Nudge
from .client import StoreClient
from .deeds import act
from .keys import tagged, urgent

SHARD_LINES = 500
MAX_TEXT = 200
MAX_UNWRITTEN = 5000
FLUSH_SECONDS = 0.2
WRITTEN_SECONDS = FLUSH_SECONDS + 0.1
"""By then other nodes have written what they have just answered."""
RETRY_SECONDS = 1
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
MAX_SEARCH_CHARGE = 0.25
NAMED_IN_A_LIST = 20
# Lua lowers only ASCII letters, as `bytes.lower` does.
_FIND_NAMED = """
local found = {}
for _, record in ipairs(redis.call('LRANGE', KEYS[1], 0, -1)) do
  if #found < tonumber(ARGV[2]) and string.find(string.lower(record), ARGV[1], 1, true) then
    found[#found + 1] = record
  end
end
return found"""
# ARGV: how each wanted record's fields begin. Recent senders come first, so it reads in small steps.
_FIND_LAST = """
local found, wanted, first = {}, ARGV, 0
repeat
  local records = redis.call('LRANGE', KEYS[1], first, first + 24)
  for _, record in ipairs(records) do
    for index, needle in ipairs(wanted) do
      if string.find(record, needle, 1, true) and not string.find(record, '"address":""', 1, true) then
        found[#found + 1] = record
        table.remove(wanted, index)
        break
      end
    end
  end
  first = first + 25
until #wanted == 0 or #records == 0
return found"""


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
        self._outcomes: list[tuple[Outcome, int]] = []
        self._places: set[tuple[str, str]] = set()
        self._nudge = Nudge()
        # Or one user who hammers at a limit would push everyone else out of a list.
        self._refusals = RateLimit(1, burst=50)
        self._guests_refusals = RateLimit(5, burst=500)
        """By address, since a guest can take a new id at will."""
        self.note_afresh()

    def add(self, outcome: Outcome) -> None:
        """The work is left to the flush, where it runs warm and holds up no line."""
        if outcome.status == "rejected" and not outcome.decided_by and self._is_hammering(outcome.message):
            return
        if len(self._outcomes) < MAX_UNWRITTEN:
            self._outcomes.append((outcome, time.time_ns() // 1_000_000))
        elif outcome.status != "rejected":
            self._places.add((outcome.message.user, outcome.message.room))
        self._nudge()

    def _is_hammering(self, message: Message) -> bool:
        return bool(
            self._refusals.take(message.user)
            or (message.guest and self._guests_refusals.take(message.subscriber))
        )

    def note_room(self, user: str, room: str) -> None:
        self._places.add((user, room))
        self._nudge()

    async def note_purge(self, user: str) -> None:
        """For the archive, which has rooms that the store has forgotten."""
        item = msgspec.json.encode({"user": user})
        await act(self._store, urgent(_NOTE_PURGE), [PURGES], [MAX_PURGES, item])

    async def rooms_of(self, user: str) -> list[str]:
        """The traces have any room that was noted just before the store lost it."""
        traced = [line["room"] for line in await self.find(user=user) if line["status"] != "rejected"]
        return list(dict.fromkeys([*await self.noted_rooms(user), *traced]))

    async def noted_rooms(self, user: str) -> list[str]:
        return [room.decode() for room in await self._store.call("ZRANGE", _rooms_key(user), 0, -1)]

    def note_afresh(self) -> None:
        """An erasure takes away a user's rooms, so their next line must note its own again."""
        self._noted = RateLimit(1 / min(RENOTE_SECONDS, self._retention / 2), burst=1)

    async def erase(self, user: str, until: int | None) -> int:
        """Removes the user's records and rooms, or those up to that millisecond, and counts the records."""
        await self.flush()
        key, count = _key(shard_of(user)), 0
        for stored in await self._store.call("LRANGE", key, 0, -1):
            record = msgspec.json.decode(stored)
            if record["user"] == user and record["at"] <= (until or record["at"]):
                count += await self._store.call("LREM", key, 0, stored)
        await self._store.call("ZREMRANGEBYSCORE", _rooms_key(user), 0, until / 1000 if until else "+inf")
        return count

    async def last_addresses(self, users: Iterable[str], room: str | None = None) -> dict[str, str]:
        found: dict[str, str] = {}
        wanted = set(users)

        async def search(shard: str, users: list[str]) -> None:
            fields = ({"room": room, "user": user} if room else {"user": user} for user in users)
            needles = [msgspec.json.encode(each)[1:-1] + b',"name":' for each in fields]
            for record in map(
                msgspec.json.decode, await self._store.script(_FIND_LAST, [_key(shard)], needles)
            ):
                found[record["user"]] = record["address"]

        # Twice, since another node may not yet have written what it has just answered.
        for delay in (0, WRITTEN_SECONDS):
            missing = defaultdict(list)
            for user in wanted - found.keys():
                missing[shard_of(user)].append(user)
            await trio.sleep(delay if missing else 0)
            await self.flush()
            began = trio.current_time()
            for shard, its_users in missing.items():
                await search(shard, its_users)
            charge_work(min(trio.current_time() - began, MAX_SEARCH_CHARGE))
        return found

    async def run(self) -> NoReturn:
        while True:
            await self._nudge.wait(RETRY_SECONDS if self._places else math.inf)
            await trio.sleep(FLUSH_SECONDS)
            await self.flush()

    async def flush(self) -> None:
        outcomes, self._outcomes, places, self._places = self._outcomes, [], self._places, set()
        # The first letter of a list's name is its hash tag, which only a cluster minds.
        groups, tag = defaultdict[str, _Pending](_Pending), slice(self._store.is_sharded)
        for outcome, at in outcomes:
            shard = shard_of(user := outcome.message.user)
            groups[shard[tag]].lines[shard].append(msgspec.json.encode(_record(outcome, at)).decode())
            if outcome.status != "rejected" and not self._noted.take(place := (user, outcome.message.room)):
                places.add(place)
        for place in places:
            groups[shard_of(place[0])[tag]].places.add(place)
        async with trio.open_nursery() as nursery:
            for group in groups.values():
                nursery.start_soon(self._write, group)

    async def _write(self, group: _Pending) -> None:
        keys = [*map(_key, group.lines), *(_rooms_key(user) for user, _ in group.places)]
        settings = SHARD_LINES, MAX_ROOMS_OF_A_USER, self._retention, time.time(), len(group.lines)
        lists = (msgspec.msgpack.encode(lines[-SHARD_LINES:]) for lines in group.lines.values())
        try:
            await self._store.script(_ADD, keys, [*settings, *lists, *(room for _, room in group.places)])
        except StoreError:
            if len(self._places) < MAX_UNWRITTEN:
                self._places |= group.places  # a purge needs them, so they go with the next flush

    async def find(self, **wanted: str) -> list[dict[str, Any]]:
        """The records with these fields, newest first. One of them is `id`, `user` or `name`."""
        await trio.sleep(WRITTEN_SECONDS)
        await self.flush()
        if "id" not in wanted and "user" not in wanted:
            named = await self._named(wanted.pop("name"))
            return sorted(
                (each for each in named if wanted.items() <= each.items()), key=lambda each: -each["at"]
            )
        shard = wanted["id"][:2] if "id" in wanted else shard_of(wanted["user"])
        records = list(map(msgspec.json.decode, await self._store.call("LRANGE", _key(shard), 0, -1)))
        # A log has no refs, so what was said of a published line is found by the line's id.
        ids = {record["id"] for record in records if wanted.items() <= record.items()}
        found = [
            each
            for each in records
            if wanted.items() <= each.items() or ("after" in each and each["id"] in ids)
        ]
        return sorted(found, key=lambda record: -record["at"])

    async def _named(self, name: str) -> list[dict[str, Any]]:
        """Nothing is kept by name, so each list is searched in turn for its latest."""
        arguments = (b'"name":' + msgspec.json.encode(name)).lower(), NAMED_IN_A_LIST
        found, began = [], trio.current_time()
        for shard in range(256):
            found += await self._store.script(_FIND_NAMED, [_key(f"{shard:02x}")], arguments)
        charge_work(min(trio.current_time() - began, MAX_SEARCH_CHARGE))  # it was the store's time
        return list(map(msgspec.json.decode, found))


def _rooms_key(user: str) -> str:
    return tagged("trace", shard_of(user)[0], f"rooms:{user}")


def _key(shard: str) -> str:
    return tagged("trace", shard[:1], f"lines:{shard}")


def describe_steps(steps: Iterable[Step]) -> list[dict[str, Any]]:
    return [
        {
            "filter": name,
            "verdict": type(verdict).__name__.lower(),
            "reason": getattr(verdict, "reason", None),
            "causes": verdict.causes,
        }
        for name, verdict in steps
    ]


def _record(outcome: Outcome, at: int) -> dict[str, Any]:
    message, audience = outcome.message, outcome.audience
    return {
        "at": at,
        "room": message.room[:200].encode(errors="replace").decode(),
        "user": message.user,
        "name": message.name.encode(errors="replace").decode(),
        "address": message.address,
        "ref": outcome.ref,
        "id": outcome.id,
        "text": message.text[:MAX_TEXT].encode(errors="replace").decode(),
        "status": outcome.status,
        "reason": outcome.reason,
        "steps": describe_steps(outcome.steps),
        "audience": audience
        and {
            "everyone": audience.everyone,
            "buckets": [*audience.buckets][:20],
            "users": [*audience.users][:20],
        },
        "decided_by": outcome.decided_by,
    } | ({"after": True} if outcome.after else {})
