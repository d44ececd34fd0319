"""The cluster's record of who is in which bucket. The rules are in `lua/seats.lua`."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..api.audience import Buckets
from ..tasks import Coalescer, Promise, Tasks
from .client import StoreClient
from .keys import room_key
from .log import Logs, channel_of

NO_BUCKET = -1
TALKATIVE = -2
BATCH = 500
ROLL_CALL = b"seats"
Kind = Literal["claim", "take", "keep", "release", "speak", "talk", "merge", "watch", "find"]


class Change(NamedTuple):
    """One step on a room's seats.

    | kind | does |
    |---|---|
    | keep | seats the user in `bucket`, full or not |
    | take | the same, if it has space |
    | claim | the same, but prefers the user's last bucket, and answers TALKATIVE for a known talker |
    | release | gives up this node's lease |
    | speak | gives a bucket, but no place in it, to a mere sender |
    | talk | notes that the user is talkative |
    | merge | merges the bucket `subject` into `bucket` |
    | watch | keeps the log alive, for `subject` seconds if it is empty, and answers its last stamp |
    | find | only looks |
    """

    kind: Kind
    subject: str | int
    bucket: int = NO_BUCKET


class Seated(NamedTuple):
    bucket: int
    buckets: Buckets
    since: int
    """When the store began its record of the room's seats. It changes if they were lost."""


class Seats:
    def __init__(self, store: StoreClient, logs: Logs, tasks: Tasks, node_id: str) -> None:
        self._store = store
        self._logs = logs
        self._node_id = node_id
        self.watch = Change("watch", logs.silent_retention)
        self._changes = Coalescer(tasks, self._apply, BATCH)

    def change(self, room: str, changes: Sequence[Change]) -> Promise[Sequence[Seated]]:
        """A room's changes are made in the order of these calls, whether or not anyone awaits them."""
        return self._changes.submit(room, changes)

    async def call_roll(self, room: str) -> None:
        """Has every node that follows the room put its seats back at once."""
        await self._store.call("SPUBLISH", channel_of(room), ROLL_CALL)

    async def buckets(self, room: str) -> Buckets:
        return (await self._run(room, []))[0]

    async def count(self, room: str) -> int:
        return sum((await self.buckets(room)).sizes.values())

    async def viewers(self, room: str, after: str | None, limit: int) -> dict[str, int]:
        """A page of viewers in the order of their ids, each with its bucket."""
        await self.buckets(room)  # which forgets those whose leases have lapsed
        start = "-" if after is None else f"({after}"
        page = await self._store.call("ZRANGEBYLEX", room_key(room, "viewers"), start, "+", "LIMIT", 0, limit)
        users = [user.decode() for user in page]
        _, buckets, _ = await self._run(room, [Change("find", user) for user in users])
        return dict(zip(users, buckets, strict=True))

    async def _apply(self, room: str, changes: list[Change]) -> list[Seated]:
        buckets, results, since = await self._run(room, changes)
        return [Seated(bucket, buckets, since) for bucket in results]

    async def _run(self, room: str, changes: list[Change]) -> tuple[Buckets, list[int], int]:
        keys = [room_key(room, part) for part in ("seats", "leases", "viewers", "talkers", "sizes")]
        terms = await self._logs.terms.current()
        capacity = self._logs.terms.bucket_size_in(room)
        settings = (self._node_id, int(terms.lease * 1000), capacity)
        arguments = [*settings, *(part for change in changes for part in change)]
        # Moderators must be able to watch in a full store, and seats are no more than viewers.
        counts, aliases, results = await self._logs.run(
            "seats", room, keys, arguments, urgent=True, split=True
        )
        fields = dict(zip(counts[::2], map(int, counts[1::2]), strict=True))
        sizes = dict(sorted((int(field), size) for field, size in fields.items() if field.isdigit()))
        buckets = Buckets(
            room=room,
            sizes=sizes,
            capacity=capacity,
            talkers={bucket: fields.get(b"t%d" % bucket, 0) for bucket in sizes},
            merged={
                int(old): int(new.split()[0]) for old, new in zip(aliases[::2], aliases[1::2], strict=True)
            },
        )
        return buckets, results, fields.get(b"since", 0)
