"""Has one background process of the cluster at a time do a job."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

import trio

from hubbub import BackgroundNode, StoreError
from hubbub.kit import Lease, repeat, store_key

LEASE_SECONDS = 6
RETRY_SECONDS = 1
Work = Callable[[], Awaitable[object]]


async def take_turns(
    node: BackgroundNode, name: str, job: str, work: Work, idle: Work | None = None
) -> NoReturn:
    lease = Lease(node.store, store_key("activity:all", f"lease:{name}"), LEASE_SECONDS)

    async def try_once() -> float:
        await lease.run(work)
        if idle:
            await idle()
        return RETRY_SECONDS

    try:
        await repeat(node.log, job, try_once)
    finally:
        with trio.move_on_after(RETRY_SECONDS, shield=True), suppress(StoreError):
            await lease.release()
