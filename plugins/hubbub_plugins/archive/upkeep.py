"""What the background process removes apart from any room's log: purges of all rooms, and old lines."""

import time
from collections.abc import Awaitable, Callable, Mapping
from typing import NoReturn

import msgspec
import trio

from hubbub import Database, DatabaseError, Node, StoreError

from .sql import changes

PURGES_KEY = "hb1:{feed:purges}:items"
PURGES_AT_ONCE = 100
PURGE_SECONDS = 1
EXPIRE_SECONDS = 60
RETRY_SECONDS = 1


async def repeat(node: Node, work: Callable[[], Awaitable[float]]) -> NoReturn:
    """`work` gives the seconds until it is next due. An outage is logged once."""
    failing = False
    while True:
        try:
            pause, failing = await work(), False
        except (StoreError, DatabaseError) as error:
            if not failing:
                node.log.warning("the archive has to wait, and may fall behind", problem=str(error))
            pause, failing = RETRY_SECONDS, True
        await trio.sleep(pause)


async def apply_purges(node: Node, database: Database) -> float:
    """The logs carry a purge only to rooms in which the user has lately spoken. Twice does no harm."""
    purges = await node.store.call("XRANGE", PURGES_KEY, "-", "+", "COUNT", PURGES_AT_ONCE)
    for item, (_, json) in purges:
        until = (int(item.partition(b"-")[0]) + 1) * 1000
        seconds, _ = await node.store.script("return redis.call('TIME')", [PURGES_KEY], [])
        await _delete_all(
            database, changes.purge_of(msgspec.json.decode(json)["user"], until, int(seconds) * 10**6)
        )
        await node.store.call("XDEL", PURGES_KEY, item)
    return changes.WRITERS_TURN if purges else PURGE_SECONDS


async def expire(database: Database, retention: float) -> float:
    before = int((time.time() - retention) * 1_000_000)
    await _delete_all(database, {"before": before})
    await database.write(changes.forget_gaps, None, before // 1000)
    return max(1, min(EXPIRE_SECONDS, retention / 10))


async def _delete_all(database: Database, which: Mapping[str, object]) -> None:
    while await database.write(changes.delete_some, which) == changes.DELETED_AT_ONCE:
        await trio.sleep(changes.WRITERS_TURN)
