"""Posts' JSON by their numbers, which is all that inboxes hold. Most readers want the same few."""

from collections import OrderedDict
from collections.abc import Sequence

from hubbub import Database

from .sql import outboxes

MAX_BYTES = 16 << 20


class Bodies:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._kept: OrderedDict[int, bytes] = OrderedDict()
        self._size = 0

    async def of(self, posts: Sequence[int]) -> dict[int, bytes]:
        """In order. A deleted post may still be here, so ask only for those that are not."""
        found = {post: self._kept[post] for post in posts if post in self._kept}
        if len(found) < len(posts):
            fetched = await self._database.read(
                outboxes.bodies, [post for post in posts if post not in found]
            )
            self._keep(fetched)
            found = dict(sorted((found | fetched).items()))
        return found

    def _keep(self, bodies: dict[int, bytes]) -> None:
        for post in bodies.keys() - self._kept.keys():
            self._kept[post] = bodies[post]
            self._size += len(bodies[post])
        while self._size > MAX_BYTES:
            self._size -= len(self._kept.popitem(last=False)[1])
