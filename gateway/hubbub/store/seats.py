"""The cluster's record of who is in which bucket. The rules are in `lua/seats.lua`."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from ..api.audience import Buckets
from ..api.node import StoreError
from ..tasks import Coalescer, Promise, Tasks
from .client import StoreClient
from .keys import room_key, room_keys
from .lease import NodeLease
from .log import Logs, channel_of
from .loose_seats import buckets_of, read_apart

NO_BUCKET = -1
TALKATIVE = -2
BATCH = 500
LIFETIME = 1800
"""A room's seats are kept for this long after any node last looked at them."""
ROLL_CALL = b"seats"
OPENED, COUNTED = b"opened ", b"counted "
"""These come on a room's channel, before the id of a node that has opened a bucket or changed a count."""
Kind = Literal["claim", "take", "keep", "release", "clear", "speak", "talk", "merge", "watch", "find", "call"]
_HOLDS = ("claim", "take", "keep")
_PARTS = ("seats", "leases", "viewers", "talkers", "sizes")


class Change(NamedTuple):
    """One step on a room's seats.

    | kind | does |
    |---|---|
    | keep | seats the user in `bucket`, full or not |
    | take | the same, if it has space |
    | claim | the same, but prefers the user's last bucket, and answers TALKATIVE for a known talker |
    | release | gives up this node's hold |
    | clear | gives up some holds of the lapsed term `subject` |
    | speak | gives a mere sender `bucket`, or with none its last, but no place in it |
    | talk | notes that the user is talkative |
    | merge | merges the bucket `subject` into `bucket` |
    | watch | keeps the log alive, for `subject` seconds if it is empty, and answers its last stamp |
    | find | only looks |
    | call | calls the roll |
    """

    kind: Kind
    subject: str | int
    bucket: int = NO_BUCKET


class Census(NamedTuple):
    buckets: Buckets
    since: int
    """When the store began its record of the room's seats. It changes if they were lost."""
    terms: Collection[int] = ()
    """These hold seats in the room."""
    timed: bool = False
    """A node of release 0.1 shares the room, and drops any seat that is not renewed."""
    roll_call: float = 0
    """For this many more seconds, nodes may still be putting seats back."""
    apart: bool = False
    """A cluster has the room on two shards, so there may be loose seats, which the sizes leave out."""


class Seated(NamedTuple):
    bucket: int
    census: Census


class Seats:
    def __init__(self, store: StoreClient, logs: Logs, tasks: Tasks, node_id: str) -> None:
        self._store = store
        self._logs = logs
        self.tasks = tasks
        self.node_id = node_id
        self.lease = NodeLease(store, logs.terms)
        self.watch = Change("watch", logs.silent_retention)
        self.longest_unwatched = min(LIFETIME, logs.silent_retention) / 3
        self._changes = Coalescer(tasks, self._apply, BATCH)

    def change(self, room: str, changes: Sequence[Change]) -> Promise[Sequence[Seated]]:
        """A room's changes are made in the order of these calls, whether or not anyone awaits them."""
        return self._changes.submit(room, changes)

    def is_journalled(self, room: str) -> bool:
        return bool(self._logs.journal.keys(room))

    async def call_roll(self, room: str) -> None:
        """Has every node that follows the room put its seats back at once."""
        await self.change(room, [Change("call", "")]).result()

    async def buckets(self, room: str) -> Buckets:
        return (await self.census(room)).buckets

    async def census(self, room: str) -> Census:
        return (await self._run(room, []))[0]

    async def count(self, room: str) -> int:
        return sum((await self.buckets(room)).sizes.values())

    async def viewers(self, room: str, after: str | None, limit: int) -> dict[str, int]:
        """A page of viewers in the order of their ids, each with its bucket."""
        await self.buckets(room)  # which forgets those whose leases have lapsed
        start = "-" if after is None else f"({after}"
        page = await self._store.call("ZRANGEBYLEX", room_key(room, "viewers"), start, "+", "LIMIT", 0, limit)
        users = [user.decode() for user in page]
        _, buckets = await self._run(room, [Change("find", user) for user in users])
        return dict(zip(users, buckets, strict=True))

    async def _apply(self, room: str, changes: list[Change]) -> list[Seated]:
        try:
            census, results = await self._run(room, changes)
        except StoreError:
            self.lease.doubt()
            raise
        return [Seated(bucket, census) for bucket in results]

    async def _run(self, room: str, changes: list[Change]) -> tuple[Census, list[int]]:
        """Whoever meets the seats of a node that has died clears them."""
        census, results = await self._run_script(room, changes)
        while lapsed := await self.lease.lapsed_among(census.terms):
            before = census
            census, _ = await self._run_script(room, [Change("clear", term) for term in lapsed])
            if census == before:
                break
        return census, results

    async def _run_script(self, room: str, changes: list[Change]) -> tuple[Census, list[int]]:
        terms = await self._logs.terms.current()
        capacity, lease = self._logs.terms.bucket_size_in(room), int(terms.lease * 1000)
        settings = self.node_id, self.lease.term, lease, max(LIFETIME * 1000, 2 * lease), capacity
        arguments = [*settings, *(part for change in changes for part in change)]
        # Moderators must be able to watch in a full store, and seats are no more than viewers.
        keys = room_keys(room, _PARTS) + self._logs.journal.keys(room)
        counts, aliases, results, holders, timed, unrecorded, calling, notices, noted = await self._logs.run(
            "journal seats", room, keys, arguments, urgent=True, split=True
        )
        if noted:
            await self._logs.journal.finish(room, noted)
        if notices and self._store.is_moving(channel_of(room)):
            await self._announce(room, *notices)  # its subscribers are still on the other shard
        if unrecorded:
            if changes:
                self.lease.doubt()
            counts, aliases = await read_apart(self._store, room)
        fields = dict(zip(counts[::2], counts[1::2], strict=True))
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
        if unrecorded:
            results = await self._answer_apart(buckets, changes, results, 2 * lease)
        since = fields.get(b"since", 0)
        return Census(buckets, since, tuple(holders), bool(timed), calling / 1000, bool(unrecorded)), results

    async def _answer_apart(
        self, buckets: Buckets, changes: list[Change], results: list[int], milliseconds: int
    ) -> list[int]:
        """Corrects the answers of a script that could not see every seat."""
        asked = {
            index: str(change.subject)
            for index, change in enumerate(changes)
            if change.kind in (*_HOLDS, "speak", "find")
        }
        if not asked:
            return results
        given = {
            user: results[index]
            for index, user in asked.items()
            if changes[index].kind in _HOLDS and results[index] >= 0
        }
        seats = {user: given.get(user) for user in asked.values()}
        found = await buckets_of(self._store, buckets.room, seats, milliseconds)
        for user in found:
            while found[user] in buckets.merged:
                found[user] = buckets.merged[found[user]]
        if any(found.get(user) not in buckets.sizes for user in given):
            await self._announce(buckets.room, OPENED + self.node_id.encode())
        return [found.get(asked[index], old) if index in asked else old for index, old in enumerate(results)]

    async def _announce(self, room: str, *notices: bytes) -> None:
        with suppress(StoreError):
            for notice in notices:
                await self._store.call("SPUBLISH", channel_of(room), notice)
