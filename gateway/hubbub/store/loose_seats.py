"""A room's seats while a cluster has its keys on two shards, where no script can reach them all.

Each key can still be read by itself. Seats that are given out meanwhile are **loose**: they are noted in a
key of their own, and counted only when nodes put their seats back after the move.
"""

from collections.abc import Mapping
from typing import NamedTuple

from .client import StoreClient
from .keys import room_key, urgent

# ARGV: the milliseconds for which to keep them, then each user and a bucket, or '' only to look.
_NOTE = urgent("""
local buckets = {}
for index = 2, #ARGV, 2 do
  if ARGV[index + 1] ~= '' then
    redis.call('HSETNX', KEYS[1], ARGV[index], ARGV[index + 1])
    redis.call('PEXPIRE', KEYS[1], ARGV[1])
  end
  buckets[index / 2] = redis.call('HGET', KEYS[1], ARGV[index])
end
return buckets""")


class _Stored(NamedTuple):
    bucket: int
    is_held: bool


async def read_apart(store: StoreClient, room: str) -> tuple[list[bytes | int], list[bytes]]:
    """Gives the sizes and the merges, as `lua/seats.lua` would."""
    sizes = await store.call("HGETALL", room_key(room, "sizes"))
    sizes[1::2] = map(int, sizes[1::2])
    return sizes, await store.call("HGETALL", room_key(room, "merged"))


async def buckets_of(
    store: StoreClient, room: str, given: Mapping[str, int | None], milliseconds: int
) -> dict[str, int]:
    """Notes the seats that were `given`, unless their users have one, and finds those given as None."""
    seats = await store.call("HMGET", room_key(room, "seats"), *given)
    stored = {user: _parse(seat) for user, seat in zip(given, seats, strict=True) if seat}
    buckets = {user: seat.bucket for user, seat in stored.items()}
    if unheld := [user for user in given if not (user in stored and stored[user].is_held)]:
        pairs = ("" if part is None else part for user in unheld for part in (user, given[user]))
        loose = await store.script(_NOTE, [room_key(room, "loose")], [milliseconds, *pairs])
        buckets |= {user: int(bucket) for user, bucket in zip(unheld, loose, strict=True) if bucket}
    return buckets


def _parse(seat: bytes) -> _Stored:
    bucket, *holders = seat.split()
    return _Stored(int(bucket.rstrip(b"t")), bool(holders))
