"""Holding something for as long as this worker lives, and carrying on through outages."""

import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

import trio

from hubbub import DatabaseError, Node, Store, StoreError, open_helpers

OUTAGE_PAUSE = 2
Result = TypeVar("Result")

_HOLD = """
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
if ARGV[2] == '0' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 1"""


async def store_time(store: Store) -> int:
    """Unix microseconds by the one clock that all workers share."""
    seconds, microseconds = await store.script("return redis.call('TIME')", ["hb1:{catalog}:clock"], [])
    return int(seconds) * 10**6 + int(microseconds)


async def while_held(
    renew: Callable[[], Awaitable[object]], seconds: float, work: Callable[[], Awaitable[Result]]
) -> Result | None:
    """Does `work`, but abandons it, with None, if `renew` fails to keep the lease."""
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


async def alone(store: Store, key: str, seconds: float, work: Callable[[], Awaitable[None]]) -> None:
    """Does `work` unless another worker is doing it."""
    token = secrets.token_hex(8)

    async def hold(seconds: float = seconds) -> object:
        return await store.script(_HOLD, [key], [token, round(seconds * 1000)])

    if await hold():
        await while_held(hold, seconds, work)
        await hold(0)


async def repeat(node: Node, step: Callable[[], Awaitable[float]]) -> NoReturn:
    """`step` gives the seconds to wait before the next."""
    while True:
        try:
            pause = await step()
        except (StoreError, DatabaseError) as error:
            node.log.warning("the catalogue is waiting for its store or database", error=str(error))
            pause = OUTAGE_PAUSE
        await trio.sleep(pause)
