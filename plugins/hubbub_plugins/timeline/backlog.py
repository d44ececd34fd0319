"""What the workers have yet to do. Nodes measure it, since it matters most when no worker runs."""

from prometheus_client import CollectorRegistry, Gauge

from hubbub import Database, StoreError

from .sql import changes
from .sql.changes import Backlog, Position
from .store.inboxes import Inboxes
from .store.shards import SHARDS

INTERVAL = 3
_MEANINGS = {
    "queued_posts": "Shows how many posts have yet to reach some inboxes.",
    "queued_inboxes": "Shows how many inboxes wait to be built after a change of follows.",
    "lag_seconds": "Shows how long the oldest queued post has waited.",
}


async def measure_backlog(database: Database, inboxes: Inboxes) -> Backlog:
    shards = await inboxes.survey()
    if len(shards) < SHARDS:
        raise StoreError("some shards do not answer")
    posts_done = min((each.posts.done for each in shards.values() if each), default=0)
    follows_done = {shard: each.follows if each else Position(0) for shard, each in shards.items()}
    return await database.read(changes.backlog, posts_done, follows_done)


class Gauges:
    def __init__(self, registry: CollectorRegistry, database: Database, inboxes: Inboxes) -> None:
        self._database = database
        self._inboxes = inboxes
        self._gauges = {
            name: Gauge(f"hubbub_timeline_{name}", meaning, registry=registry)
            for name, meaning in _MEANINGS.items()
        }

    async def update(self) -> float:
        backlog = await measure_backlog(self._database, self._inboxes)
        for name, gauge in self._gauges.items():
            gauge.set(getattr(backlog, name))
        return INTERVAL
