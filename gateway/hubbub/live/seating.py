"""This node's share of a room's seats."""

from collections import Counter
from dataclasses import dataclass, replace

from ..api.audience import Buckets
from ..api.node import StoreError
from ..host.guard import Guard
from ..host.policies import MAX_BUCKET, assign
from ..store.seats import BATCH, NO_BUCKET, Change, Kind, Seats

CLAIM_ATTEMPTS = 20


@dataclass(slots=True)
class _Seat:
    holders: int = 0
    bucket: int = NO_BUCKET


class Seating:
    """A user has one seat in a room, however many sessions on however many nodes."""

    __slots__ = ("_bucketer", "_claims", "_held", "_room", "_seats", "buckets")

    def __init__(self, room: str, seats: Seats, bucketer: Guard) -> None:
        self._room = room
        self._seats = seats
        self._bucketer = bucketer
        self._held: dict[str, _Seat] = {}
        self._claims = Counter[int]()
        self.buckets: Buckets
        """As of the store's last answer."""

    def __bool__(self) -> bool:
        return bool(self._held)

    async def load(self) -> None:
        self.buckets = await self._seats.buckets(self._room)

    def hold(self, user: str) -> None:
        """Each call needs a `let_go`."""
        self._held.setdefault(user, _Seat()).holders += 1

    def let_go(self, user: str) -> None:
        seat = self._held[user]
        seat.holders -= 1
        if not seat.holders:
            del self._held[user]
            self._seats.change(self._room, [Change("release", user)])

    async def bucket_of(self, user: str, resumed: int | None) -> int:
        """The bucket of a user who is held: the one they have, the one they had, or a new one."""
        seat = self._held[user]
        if seat.bucket == NO_BUCKET:
            try:
                seat.bucket = await (
                    self._claim(user) if resumed is None else self._change("keep", user, resumed)
                )
            except StoreError:
                # The next renewal tells the store.
                seat.bucket = assign(self._bucketer, user, self.buckets) if resumed is None else resumed
        return seat.bucket

    async def _claim(self, user: str) -> int:
        for _ in range(CLAIM_ATTEMPTS):
            # Claims on their way count, or a crowd that joins at once would all want the same bucket.
            sizes = Counter(self.buckets.sizes) + self._claims
            wanted = assign(self._bucketer, user, replace(self.buckets, sizes=dict(sizes)))
            if sizes[wanted] >= self.buckets.capacity:
                break
            self._claims[wanted] += 1
            try:
                bucket = await self._change("claim", user, wanted)
            finally:
                self._claims -= {wanted: 1}
            if bucket != NO_BUCKET:
                return bucket
        return await self._change("keep", user, wanted)

    async def bucket_of_sender(self, user: str) -> int:
        """A sender who is not watching gets a bucket that has viewers, and takes no space in it."""
        if (seat := self._held.get(user)) and seat.bucket != NO_BUCKET:
            return seat.bucket
        bucket = await self._change("speak", user, NO_BUCKET)
        if bucket == NO_BUCKET:
            wanted = assign(self._bucketer, user, replace(self.buckets, capacity=MAX_BUCKET))
            bucket = await self._change("speak", user, wanted)
        return bucket

    async def renew(self) -> None:
        """Extends the leases, and puts back the seats that an emptied store has lost."""
        users = list(self._held)
        for first in range(0, len(users), BATCH):
            seats = ((user, self._held.get(user)) for user in users[first : first + BATCH])
            changes = [
                Change("keep", user, seat.bucket) for user, seat in seats if seat and seat.bucket != NO_BUCKET
            ]
            if changes:
                self.buckets = (await self._seats.change(self._room, changes).result())[0].buckets

    async def _change(self, kind: Kind, user: str, bucket: int) -> int:
        [(bucket, self.buckets)] = await self._seats.change(self._room, [Change(kind, user, bucket)]).result()
        return bucket
