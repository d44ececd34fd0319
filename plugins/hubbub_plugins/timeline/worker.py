"""The fan-out: takes each shard through the posts and the follows that it has yet to apply.

The queue is the database itself, so no committed post can be missing from it. One script appends to a batch
of inboxes and moves the shard's position, so each batch is applied exactly once.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NoReturn

from hubbub import BackgroundNode, Database, StoreError
from hubbub.kit import repeat

from .settings import Settings
from .sql import changes, clock
from .sql.changes import Position
from .sql.clock import Tick
from .sql.graph import in_batches
from .sql.merging import merge
from .store.inboxes import Inboxes, Overtaken, Progress
from .store.shards import SHARDS

# Readers merge in what is still queued, so nothing waits for a round, and a pause makes fuller batches.
PAUSE = 0.5
# Chat shares the store, which does nothing else while it runs one script.
INBOXES_AT_ONCE = 150
ENTRIES_AT_ONCE = 20_000
REBUILDS_AT_ONCE = 200


class Worker:
    def __init__(self, node: BackgroundNode, database: Database, settings: Settings) -> None:
        self._log = node.log
        self._database = database
        self._settings = settings
        self._inboxes = Inboxes(node.store, settings)

    async def run(self) -> NoReturn:
        async def step() -> float:
            await self.round()
            return PAUSE

        await repeat(self._log, "the fan-out", step)

    async def round(self) -> None:
        """Brings each shard that no other worker has up to the latest change."""
        found = await self._inboxes.survey()
        now = await self._database.read(clock.latest)
        problem = None
        for shard in random.sample(range(SHARDS), SHARDS):
            try:
                await self._visit(shard, found.get(shard), now)
            except StoreError as error:  # in a Cluster, the other shards may well be there
                problem = error
        if problem:
            raise problem

    async def _visit(self, shard: int, found: Progress | None, now: Tick) -> None:
        if found and found.is_of(now.origin):
            if max(found.posts.done, found.follows.done) > now.seq:
                self._log.warning("the database has gone back, so its inboxes are built anew", shard=shard)
                await self._inboxes.disown(shard)
            elif found.posts.done == found.follows.done == now.seq:
                return
        if progress := await self._inboxes.claim(shard, now):
            with suppress(Overtaken):
                while progress.posts.done < now.seq:
                    await self._deliver(progress, now.seq)
                while progress.follows.done < now.seq:
                    await self._rebuild(progress, now.seq)
            await self._inboxes.release(shard)

    async def _deliver(self, progress: Progress, head: int) -> None:
        followers, end = await self._database.read(changes.deliveries, progress.shard, progress.posts, head)
        for part, position in _in_parts(followers, end):
            await self._inboxes.deliver(progress, part, position)

    async def _rebuild(self, progress: Progress, head: int) -> None:
        queued = await self._database.read(
            changes.changed_users, progress.shard, progress.follows, head, REBUILDS_AT_ONCE
        )
        if not queued:
            await self._inboxes.replace(progress, {}, head, Position(head))
            return
        now, inboxes = await self._database.read(merge, [each.user for each in queued], self._settings.cap)
        largest = max(len(inbox.posts) + len(inbox.following or ()) for inbox in inboxes.values())
        for batch in in_batches(queued, max(ENTRIES_AT_ONCE // (largest + 1), 1)):
            part = {each.user: inboxes[each.user] for each in batch}
            await self._inboxes.replace(progress, part, now.seq, batch[-1])


def _in_parts(
    followers: dict[int, Sequence[str]], end: Position
) -> Iterator[tuple[dict[int, Sequence[str]], Position]]:
    """What each script is to write, and the position behind it."""
    part: dict[int, Sequence[str]] = {}
    room = INBOXES_AT_ONCE
    for post, audience in followers.items():
        start = 0
        while start < len(audience):
            part[post] = taken = audience[start : start + room]
            start, room = start + len(taken), room - len(taken)
            if not room:
                yield part, Position(post - 1, taken[-1])
                part, room = {}, INBOXES_AT_ONCE
    yield part, end
