"""This node's share of a room's seats."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import trio

from ..api.audience import Buckets
from ..api.node import StoreError
from ..host.policies import MAX_BUCKET, BucketPolicy
from ..store.seats import NO_BUCKET, TALKATIVE, Change, Kind, Seats
from ..tally import Tally
from .batches import Line

CLAIM_ATTEMPTS = 20
FRESH_SECONDS = 0.5
TALKATIVE_LINES = 5
RATE_SECONDS = 2
MERGE_MEMORY = 60
# Lines wait for the store while it renews seats.
RENEWED_AT_ONCE = 100
RENEWAL_PAUSE = 0.002
ROLL_CALL_SECONDS = 1.5
ROLL_CALL_PAUSE = 0.05


@dataclass(slots=True)
class _Seat:
    sessions: int = 0
    bucket: int = NO_BUCKET
    lines: int = 0


class Seating:
    """A user has one seat in a room, however many sessions on however many nodes."""

    def __init__(self, room: str, seats: Seats, policy: BucketPolicy) -> None:
        self._room = room
        self._seats = seats
        self._policy = policy
        self._present: dict[str, _Seat] = {}
        self._known: Buckets
        self._known_at = float("-inf")
        self._claims = Tally[int]()
        self._talker_claims = Tally[int]()
        self._merges: dict[int, tuple[int, float]] = {}
        self._disputed: dict[str, int] = {}
        self._spoken: Counter[int] = Counter()
        self._counted_since = trio.current_time()
        self._rates: dict[int, float] | None = None
        self._since = 0
        self._roll_call_ends = float("-inf")

    def __len__(self) -> int:
        return len(self._present)

    @property
    def buckets(self) -> Buckets:
        """They are as the store last gave them."""
        if self._rates is not None and (elapsed := trio.current_time() - self._counted_since) > RATE_SECONDS:
            self._rates = {bucket: lines / elapsed for bucket, lines in self._spoken.items()}
            self._spoken.clear()
            self._counted_since += elapsed
        if self._known.rates is not self._rates:
            self._known = replace(self._known, rates=self._rates)
        return self._known

    @property
    def viewers(self) -> int:
        return sum(self._known.sizes.values())

    async def load(self) -> None:
        """A node calls this before it follows the room's log."""
        self._known, self._known_at = await self._seats.buckets(self._room), trio.current_time()
        self._rates = self._rates or {}

    def enter(self, user: str) -> None:
        """Each call needs a `leave`."""
        self._present.setdefault(user, _Seat()).sessions += 1

    def leave(self, user: str) -> None:
        seat = self._present[user]
        seat.sessions -= 1
        if not seat.sessions:
            del self._present[user]
            self._seats.change(self._room, [Change("release", user)])

    def bucket_of(self, user: str) -> int | None:
        seat = self._present.get(user)
        return None if seat is None or seat.bucket == NO_BUCKET else seat.bucket

    async def seat(self, user: str, resumed: int | None) -> None:
        """Give a user who is present the bucket that they have, or had if it has space, or else a new one."""
        seat = self._present[user]
        try:
            bucket = NO_BUCKET if resumed is None else await self._change("take", user, resumed)
            if bucket == NO_BUCKET:
                bucket = await self._claim(user)
        except StoreError:
            # The next renewal tells the store.
            known = self.buckets
            bucket = self._policy.assign(user, known) if resumed is None else resumed
            self._known = replace(known, sizes={**known.sizes, bucket: known.sizes.get(bucket, 0) + 1})
        seat.bucket = self._after_merges(bucket)

    def _after_merges(self, bucket: int) -> int:
        """A merge may have been heard of while the store's answer was on its way."""
        while bucket in self._merges:
            bucket = self._merges[bucket][0]
        return bucket

    async def _claim(self, user: str) -> int:
        talkative, asked_at = False, trio.current_time()
        for _ in range(CLAIM_ATTEMPTS):
            # Claims on their way count, or a crowd that joins at once would all want the same bucket.
            known = self.buckets
            sizes, talkers = _plus(known.sizes, self._claims), _plus(known.talkers, self._talker_claims)
            expected = replace(known, sizes=sizes, talkers=talkers)
            wanted = self._policy.assign(user, expected, talkative)
            # Opening a bucket is not undone by a refusal, so it needs sizes from after the viewer came.
            if self._known_at < asked_at - (0 if sizes and wanted not in sizes else FRESH_SECONDS):
                await self._change("find", user, NO_BUCKET)
                continue
            if sizes.get(wanted, 0) >= known.capacity:
                break
            tallies = (self._claims, self._talker_claims) if talkative else (self._claims,)
            for tally in tallies:
                tally.up(wanted)
            try:
                bucket = await self._change("take" if talkative else "claim", user, wanted)
            finally:
                for tally in tallies:
                    tally.down(wanted)
            if bucket >= 0:
                return bucket
            talkative |= bucket == TALKATIVE
        return await self._change("keep", user, wanted)

    async def bucket_of_sender(self, user: str) -> int:
        """A sender who is not watching gets a bucket that has viewers, and takes no space in it."""
        bucket = self.bucket_of(user)
        if bucket is None:
            bucket = await self._change("speak", user, NO_BUCKET)
        # The sender may be watching on another node, which is about to put a lost seat back.
        while bucket == NO_BUCKET and trio.current_time() < self._roll_call_ends:
            await trio.sleep(ROLL_CALL_PAUSE)
            bucket = await self._change("speak", user, NO_BUCKET)
        if bucket == NO_BUCKET:
            wanted = self._policy.assign(user, replace(self.buckets, capacity=MAX_BUCKET))
            bucket = await self._change("speak", user, wanted)
        return bucket

    def begin_roll_call(self) -> None:
        """The store may have lost seats. With one bucket, no sender can be given the wrong one."""
        if len(self._known.sizes) > 1:
            self._roll_call_ends = trio.current_time() + ROLL_CALL_SECONDS

    def heard(self, lines: Sequence[Line]) -> None:
        """Every node reads the whole log, so it learns who talks and where at no cost to the store."""
        for line in lines:
            if line.sender and line.buckets:
                self._spoken[line.buckets[0]] += 1
                if seat := self._present.get(line.sender):
                    seat.lines += 1
                    if seat.lines == TALKATIVE_LINES:
                        self._seats.change(self._room, [Change("talk", line.sender)])

    def merged(self, source: int, target: int) -> None:
        self._merges.pop(target, None)
        self._merges[source] = target, trio.current_time()
        for seat in self._present.values():
            if seat.bucket == source:
                seat.bucket = target

    async def renew(self) -> int | None:
        """Extends the leases, and puts back the seats that an emptied store has lost.

        Returns the log's last stamp, or None if a seat is in dispute.
        """
        recent = trio.current_time() - MERGE_MEMORY
        self._merges = {source: merge for source, merge in self._merges.items() if merge[1] > recent}
        users = list(self._present)
        for first in range(0, len(users) or 1, RENEWED_AT_ONCE):
            if first:
                await trio.sleep(RENEWAL_PAUSE)
            seats = ((user, self.bucket_of(user)) for user in users[first : first + RENEWED_AT_ONCE])
            seated = {user: bucket for user, bucket in seats if bucket is not None}
            *stored, stamp = await self._apply(
                [*(Change("keep", *seat) for seat in seated.items()), self._seats.watch]
            )
            self._disputed |= {
                user: bucket for user, bucket in zip(seated, stored, strict=True) if bucket != seated[user]
            }
        return None if self._disputed else stamp

    def take_disputes(self) -> dict[str, int]:
        """Returns the users whom the store, at the last renewal, had in another bucket."""
        disputed, self._disputed = self._disputed, {}
        return disputed

    def settle(self, disputed: dict[str, int]) -> set[str]:
        """The store wins, unless the log read since explains the difference. Returns those who must move."""
        moved = set()
        for user, stored in disputed.items():
            if self.bucket_of(user) not in (None, bucket := self._after_merges(stored)):
                self._present[user].bucket = bucket
                moved.add(user)
        return moved

    def forget_merges(self) -> None:
        self._merges.clear()

    async def merge_thin_buckets(self) -> None:
        """Any node may ask. The store makes each merge once, as an entry in the log."""
        if len(self._known.sizes) > 1:
            await self._apply([Change("merge", *pair) for pair in self._policy.merges(self.buckets)])

    async def release_all(self) -> None:
        await self._apply([Change("release", user) for user in self._present])

    async def _change(self, kind: Kind, user: str, bucket: int) -> int:
        [bucket] = await self._apply([Change(kind, user, bucket)])
        return bucket

    async def _apply(self, changes: list[Change]) -> list[int]:
        if not changes:
            return []
        results = await self._seats.change(self._room, changes).result()
        since, self._since = self._since, results[0].since
        if lost := since not in (0, self._since):
            self.begin_roll_call()
        self._known, self._known_at = results[0].buckets, trio.current_time()
        if lost:
            with suppress(StoreError):
                await self._seats.call_roll(self._room)
        return [result.bucket for result in results]


def _plus(counts: Mapping[int, int], more: Mapping[int, int]) -> dict[int, int]:
    total = dict(counts)
    for bucket, count in more.items():
        total[bucket] = total.get(bucket, 0) + count
    return total
