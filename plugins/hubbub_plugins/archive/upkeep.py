"""What the background process removes apart from any room's log: purges of all rooms, and old lines."""

import time

import msgspec

from hubbub import BackgroundNode, Database
from hubbub.kit import DurableStream

from .sql import changes

PURGE_SECONDS = 1
EXPIRE_SECONDS = 60


class _Purge(msgspec.Struct):
    user: str


async def apply_purges(node: BackgroundNode, database: Database) -> float:
    """The logs carry a purge only to rooms in which the user has lately spoken. Twice does no harm."""
    stream = DurableStream(node.store, "purges")
    async with stream.take("archive", _Purge, node.log, remove=True) as purges:
        for at, purge in purges.items:
            await changes.delete_all(
                database, changes.purge_of(purge.user, (at + 1) * 1000, await stream.now())
            )
    return changes.WRITERS_TURN if purges.items else PURGE_SECONDS


async def expire(database: Database, retention: float) -> float:
    before = int((time.time() - retention) * 1_000_000)
    await changes.delete_all(database, {"before": before})
    await database.write(changes.forget_gaps, None, before // 1000)
    return max(1, min(EXPIRE_SECONDS, retention / 10))
