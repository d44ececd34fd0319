"""The cluster's record of who is in which bucket. The rules are in `lua/seats.lua`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..api.audience import Buckets
from ..config import RoomsConfig
from ..tasks import Coalescer, Promise, Tasks
from .client import StoreClient
from .keys import lua, room_key

NO_BUCKET = -1
BATCH = 500
Kind = Literal["claim", "keep", "release", "speak"]


class Change(NamedTuple):
    """`claim` takes a seat if there is space and `keep` whether or not; `speak` is for a mere sender."""

    kind: Kind
    user: str
    bucket: int = NO_BUCKET


class Seated(NamedTuple):
    bucket: int
    buckets: Buckets


class Seats:
    def __init__(self, store: StoreClient, config: RoomsConfig, tasks: Tasks, node_id: str) -> None:
        self._store = store
        self._config = config
        self._node_id = node_id
        self._changes = Coalescer(tasks, self._apply, BATCH)

    def change(self, room: str, changes: Sequence[Change]) -> Promise[Sequence[Seated]]:
        """A room's changes are made in the order of these calls, whether or not anyone awaits them."""
        return self._changes.submit(room, changes)

    async def buckets(self, room: str) -> Buckets:
        return (await self._run(room, []))[0]

    async def _apply(self, room: str, changes: list[Change]) -> list[Seated]:
        buckets, results = await self._run(room, changes)
        return [Seated(bucket, buckets) for bucket in results]

    async def _run(self, room: str, changes: list[Change]) -> tuple[Buckets, list[int]]:
        keys = [room_key(room, part) for part in ("seats", "leases", "sizes")]
        capacity = self._config.bucket_size
        settings = (self._node_id, int(self._config.lease * 1000), capacity)
        flat, results = await self._store.script(
            lua("seats"), keys, [*settings, *(part for change in changes for part in change)]
        )
        sizes = dict(sorted(zip(map(int, flat[::2]), map(int, flat[1::2]), strict=True)))
        return Buckets(room=room, sizes=sizes, capacity=capacity), results
