"""The plugin's parts in one node."""

from collections.abc import Sequence
from functools import partial

from hubbub import Node, Service
from hubbub.kit import repeat

from .backlog import Gauges
from .broadcasts import Broadcasts
from .live import Teller
from .posting import Posting
from .ranking import Ranking
from .reading import Reading
from .recent import Recent
from .settings import Settings
from .sql import graph, open_database
from .store.inboxes import Inboxes
from .store.offers import Offers


class Timelines:
    def __init__(self, node: Node, settings: Settings) -> None:
        self.node = node
        self.settings = settings
        self.database = database = open_database(node)
        self.recent = recent = Recent(node, database)
        self.inboxes = Inboxes(node.store, settings)
        self.offers = Offers(node.store)
        self.posting = Posting(node, database, recent, settings)
        ranking = Ranking(node, self.offers, settings)
        self.reading = Reading(database, self.inboxes, recent, ranking, settings.cap)
        self._teller = Teller(node, database, recent)

    def services(self) -> list[Service]:
        gauges = Gauges(self.node.metrics, self.database, self.inboxes)
        measure = partial(repeat, self.node.log, "measuring the backlog", gauges.update)
        always: list[Service] = [self.recent.listen, self.recent.follow, self._teller.run, measure]
        return [*always, Broadcasts(self.node, self.posting).run] if self.settings.announce_live else always

    async def follow(self, pairs: Sequence[graph.Pair], limit: int | None = None) -> int:
        """Returns how many are new."""
        seq, added = await self.database.write(graph.follow, pairs, self.settings.backfill, limit)
        await self.recent.announce(seq)
        return added

    async def unfollow(self, pairs: Sequence[graph.Pair]) -> int:
        seq, removed = await self.database.write(graph.unfollow, pairs)
        await self.recent.announce(seq)
        return removed
