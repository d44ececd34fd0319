"""Users are spread over shards. A shard's keys share a hash tag, and one worker at a time serves it."""

from zlib import crc32

from hubbub.kit import store_key

SHARDS = 32
"""Part of the stored formats."""


def shard_of(user: str) -> int:
    return crc32(user.encode()) % SHARDS


def key_of(shard: int, name: str) -> str:
    return store_key(f"timeline:{shard}", name)
