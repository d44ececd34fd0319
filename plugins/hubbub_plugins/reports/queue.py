"""Each room's reported lines, in the store. `queue.lua` describes the keys."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import quote, unquote

import msgspec

from hubbub import Action, Refusal, Store, StoreError, Time, UserId
from hubbub.kit import store_key

MAX_LINES = 10_000
MAX_FILED_LINES = 5000
"""Plugins stop here, so that a filter which doubts everything leaves room for viewers."""
MAX_REPORTS = 500
MAX_REASONS = 20
MAX_ROOMS = 1000
SECONDS = 7 * 86_400
Verdict = Literal["upheld", "dismissed"]

_SCRIPT = Path(__file__).with_suffix(".lua").read_text()
_IN_A_FULL_STORE = "#!lua flags=allow-oom\n" + _SCRIPT
_ROOMS = store_key("reported", "rooms.v1")
_NOTE_ROOM = """
redis.call('ZADD', KEYS[1], ARGV[1], ARGV[2])
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -ARGV[3] - 1)
redis.call('EXPIRE', KEYS[1], ARGV[4])"""


class Complaint(msgspec.Struct, omit_defaults=True, kw_only=True):
    """One report of a line, by a `user` or from a plugin that is its `source`."""

    user: UserId | None = None
    source: str | None = None
    at: Time
    reason: str = ""


class ReportedLine(NamedTuple):
    event: dict[str, Any]
    complaints: list[Complaint]


class ReportQueues:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def add(
        self, room: str, event: dict[str, Any], reason: str, *, user: str | None, source: str | None
    ) -> int:
        """Returns how many reports the line now has, or 0 if this one is a repeat or comes too late."""
        bare = Complaint(user=user, source=source, at=time.time_ns() // 1_000_000)
        whole = msgspec.structs.replace(bare, reason=reason)
        stored = msgspec.json.encode(event), _opening(bare), *map(msgspec.json.encode, (whole, bare))
        limits = MAX_LINES if user else MAX_FILED_LINES, MAX_REPORTS, MAX_REASONS
        count = await self._store.script(
            _SCRIPT, _keys(room), ["add", SECONDS, event["id"], *stored, *limits]
        )
        if count < 0:
            raise Refusal("queue_full", "too many reported lines wait for a moderator", retry_after=60)
        if count and not room.startswith("@"):  # a private room's name is a user's id
            with suppress(StoreError):  # the room's own queue has the line
                await self._store.script(_NOTE_ROOM, [_ROOMS], [time.time(), room, MAX_ROOMS, SECONDS])
        return int(count)

    async def rooms(self) -> list[str]:
        """Gives those in which a line was lately reported, the latest first."""
        return [room.decode() for room in await self._store.call("ZREVRANGE", _ROOMS, 0, -1)]

    async def sizes(self, rooms: Iterable[str]) -> Counter[str]:
        return Counter({room: await self._store.call("ZCARD", _keys(room)[0]) for room in rooms})

    async def page(self, room: str, after: int, limit: int) -> tuple[int, list[ReportedLine], int | None]:
        """Gives how many lines wait, the oldest of them behind `after`, and the next page's `after`."""
        total, lines, last = await self._run(room, "page", after, limit)
        following = int(float(last)) if len(lines) == limit else None
        return total, [_parse(*line) for line in lines if line[0]], following

    async def get(self, room: str, target: str) -> ReportedLine | None:
        event, complaints = await self._run(room, "read", target)
        return _parse(event, complaints) if event else None

    async def settle(self, action: Action, room: str, target: str, verdict: Verdict) -> bool:
        """Says whether the line still waited."""
        return bool(
            await action.script(_SCRIPT, _keys(room), ["settle", SECONDS, target, verdict, MAX_LINES])
        )

    async def was_upheld(self, room: str, target: str) -> bool:
        return bool(await self._store.call("ZSCORE", _keys(room)[-1], f"upheld {target}"))

    async def remove(self, room: str, target: str) -> int:
        return int(await self._run(room, "remove", target))

    async def withdraw(self, room: str, target: str, complaint: Complaint) -> int:
        return int(await self._run(room, "withdraw", target, _opening(complaint)))

    async def everything(self) -> AsyncIterator[tuple[str, ReportedLine]]:
        """Yields every room's lines. This scans the whole store."""
        before, after = store_key("reports:*", "order.v1").split("*")
        found = {
            key.decode()[len(before) : -len(after)] async for key in self._store.scan(f"{before}*{after}")
        }
        for room in sorted(map(unquote, found)):
            following: int | None = 0
            while following is not None:
                _, lines, following = await self.page(room, following, 100)
                for line in lines:
                    yield room, line

    async def _run(self, room: str, operation: str, *arguments: bytes | str | int) -> Any:
        return await self._store.script(_IN_A_FULL_STORE, _keys(room), [operation, SECONDS, *arguments])


def _keys(room: str) -> list[str]:
    tag = f"reports:{quote(room, safe='')}"
    return [store_key(tag, f"{part}.v1") for part in ("order", "events", "reports", "settled")]


def _opening(complaint: Complaint) -> bytes:
    """Gives the start of its JSON, which says whose it is."""
    return msgspec.json.encode(complaint).partition(b',"at":')[0] + b","


def _parse(event: bytes, complaints: bytes | None) -> ReportedLine:
    records = (complaints or b"").split(b"\n")[1:]
    return ReportedLine(
        msgspec.json.decode(event), [msgspec.json.decode(record, type=Complaint) for record in records]
    )
