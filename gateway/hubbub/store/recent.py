"""The names that were used most lately, such as the rooms in which a user has spoken."""

import time
from contextlib import suppress

from ..api.node import StoreError
from .client import StoreClient

MAX_NAMES = 1000
_NOTE = """
redis.call('ZADD', KEYS[1], ARGV[1], ARGV[2])
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -ARGV[3] - 1)
redis.call('EXPIRE', KEYS[1], ARGV[4])"""


async def note_name(store: StoreClient, key: str, name: str, seconds: int) -> None:
    with suppress(StoreError):
        await store.script(_NOTE, [key], [time.time(), name, MAX_NAMES, seconds])


async def recent_names(store: StoreClient, key: str) -> list[str]:
    """The latest first."""
    return [name.decode() for name in await store.call("ZREVRANGE", key, 0, -1)]
