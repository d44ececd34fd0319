"""Lets one process at a time do a job, and another take over when that one dies."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import trio

from ..api.node import Store, StoreError
from ..tasks import open_helpers

Result = TypeVar("Result")

# ARGV: the holder, and the milliseconds for which to hold it, or 0 to let go.
# It runs in a full store too, since the job may be the one that makes room.
_CLAIM = """#!lua flags=allow-oom
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
if ARGV[2] == '0' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 1"""


class Lease:
    """A lease saves double work, but is no lock: a holder that stalls can overlap with the next."""

    def __init__(self, store: Store, key: str, seconds: float, holder: str | None = None) -> None:
        self._store = store
        self._key = key
        self._seconds = seconds
        self._holder = holder or secrets.token_hex(8)

    async def take(self) -> bool:
        """Takes or renews the lease. Returns False if another holder has it."""
        return await self._claim(self._seconds)

    async def release(self) -> None:
        """Frees the lease, unless it has gone to another holder."""
        await self._claim(0)

    async def run(self, work: Callable[[], Awaitable[object]]) -> None:
        """Does `work` under the lease, or nothing if another holder has it."""
        if await self.take():
            await while_held(self.take, self._seconds, work)
            await self.release()

    async def _claim(self, seconds: float) -> bool:
        return bool(await self._store.script(_CLAIM, [self._key], [self._holder, round(seconds * 1000)]))


async def while_held(
    renew: Callable[[], Awaitable[object]], seconds: float, work: Callable[[], Awaitable[Result]]
) -> Result | None:
    """Does `work`, but abandons it and returns None if `renew` fails to keep a lease of `seconds`."""
    async with open_helpers() as nursery:
        scope = nursery.cancel_scope
        scope.relative_deadline = seconds

        async def keep_renewing() -> None:
            while True:
                await trio.sleep(seconds / 4)
                with suppress(StoreError):
                    asked = trio.current_time()
                    scope.deadline = asked + seconds if await renew() else asked

        nursery.start_soon(keep_renewing)
        return await work()
    return None
