"""The slow queries, and each day's totals by the shape of a query."""

from collections.abc import AsyncIterator, Callable
from datetime import UTC, date, datetime
from typing import Any

import msgspec

from hubbub import Store
from hubbub.kit import Lease, rewrite_stream, search_stream

from .signals import key

MAX_SLOW = 10_000
MAX_SHAPES = 1000
MAX_LOGGED_SQL = 2000
KEPT_DAYS = 31
_SLOW = key("slow")
_RECORD = f"""
local shape, ms, caller, slow_entry = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[5]
if redis.call('HEXISTS', KEYS[1], shape) == 0 and redis.call('HLEN', KEYS[1]) >= {MAX_SHAPES} then
  shape = '(other shapes)'
end
local totals = cjson.decode(
  redis.call('HGET', KEYS[1], shape) or '{{"count":0,"slow":0,"failed":0,"total_ms":0,"max_ms":-1}}')
totals.count, totals.failed, totals.total_ms = totals.count + 1, totals.failed + ARGV[4], totals.total_ms + ms
if ms > totals.max_ms then totals.max_ms, totals.slowest_caller = ms, caller end
if slow_entry ~= '' then
  totals.slow = totals.slow + 1
  redis.call('XADD', KEYS[2], 'MAXLEN', {MAX_SLOW}, '*', 'j', slow_entry)
end
redis.call('HSET', KEYS[1], shape, cjson.encode(totals))
redis.call('EXPIRE', KEYS[1], {KEPT_DAYS * 86_400})
"""


class Run(msgspec.Struct):
    """Bound values are left out, as they may be personal."""

    caller: str
    request_id: str
    sql: str
    ms: float
    error: str | None


class QueryLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def record(self, run: Run, shape: str, *, slow: bool) -> None:
        entry = msgspec.json.encode(run) if slow else ""
        arguments = (shape[:MAX_LOGGED_SQL], run.ms, run.caller, int(bool(run.error)), entry)
        await self._store.script(_RECORD, [key(f"shapes:{today()}"), _SLOW], arguments)

    async def slow(self, after: str | None, limit: int) -> list[dict[str, Any]]:
        """Newest first."""
        entries = await self._store.call(
            "XREVRANGE", _SLOW, f"({after}" if after else "+", "-", "COUNT", limit
        )
        return [
            {"id": id_.decode(), "at": int(id_.split(b"-")[0]), **msgspec.json.decode(run)}
            for id_, (_, run) in entries
        ]

    async def slow_by(self, caller: str) -> AsyncIterator[dict[str, Any]]:
        async for _, run in search_stream(self._store, _SLOW, _needle(caller)):
            yield msgspec.json.decode(run)

    async def forget(self, caller: str, covers: Callable[[int], bool]) -> int:
        """Drops the SQL of the caller's slow queries, if their time is covered, and counts them."""

        def change(id_: str, run: bytes) -> bytes:
            covered = covers(int(id_.partition("-")[0]))
            return msgspec.json.encode(msgspec.json.decode(run) | {"sql": ""}) if covered else run

        if not [run async for run in self.slow_by(caller) if run["sql"]]:
            return 0
        return await rewrite_stream(self._store, _SLOW, _needle(caller), change)

    async def report(self, day: date) -> list[dict[str, Any]]:
        """The shapes that took the most time come first."""
        flat = await self._store.call("HGETALL", key(f"shapes:{day}"))
        shapes = [
            {"shape": shape.decode(), **totals, "mean_ms": round(totals["total_ms"] / totals["count"], 1)}
            for shape, totals in zip(flat[::2], map(msgspec.json.decode, flat[1::2]), strict=True)
        ]
        return sorted(shapes, key=lambda shape: -shape["total_ms"])

    async def claim_report(self, day: date) -> bool:
        """True for the first to ask."""
        return await Lease(self._store, key(f"reported:{day}"), 2 * 86_400).take()


def _needle(caller: str) -> bytes:
    return b'"caller":' + msgspec.json.encode(caller)


def today() -> date:
    return datetime.now(UTC).date()
