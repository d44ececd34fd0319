"""This node's share of a room's seats."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import trio

from ..api.audience import Buckets
from ..api.node import StoreError
from ..host.policies import MAX_BUCKET, BucketPolicy
from ..store.seats import NO_BUCKET, OPENED, TALKATIVE, Census, Change, Kind, Seats
from .batches import Line

CLAIM_ATTEMPTS = 20
FRESH_SECONDS = 0.5
TALKATIVE_LINES = 5
RATE_SECONDS = 2
MERGE_MEMORY = 60
# Lines wait for the store while seats are put back.
RENEWED_AT_ONCE = 100
RENEWAL_PAUSE = 0.002
ROLL_CALL_SECONDS = 1.5
ROLL_CALL_PAUSE = 0.05
RECORDING_PAUSE = 0.1
ONLOOKER = ""
"""It stands for all who watch uncounted, as overlays do. It is no user's id, and the store never hears it."""
_NEVER = -math.inf


@dataclass(slots=True)
class _Seat:
    sessions: int = 0
    bucket: int = NO_BUCKET
    lines: int = 0


class Seating:
    """A user has one seat in a room, however many sessions on however many nodes."""

    __slots__ = (
        "_apart",
        "_claims",
        "_counted_since",
        "_disputed",
        "_known",
        "_known_at",
        "_merges",
        "_policy",
        "_present",
        "_rates",
        "_reshaped_at",
        "_roll_call_ends",
        "_room",
        "_seats",
        "_since",
        "_spoken",
        "_term",
        "_terms",
        "_timed",
        "_unrecorded",
        "changed_at",
        "watched_at",
    )

    def __init__(self, room: str, seats: Seats, policy: BucketPolicy) -> None:
        self._room = room
        self._seats = seats
        self._policy = policy
        self._present: dict[str, _Seat] = {}
        self._known: Buckets
        self._known_at = self._roll_call_ends = _NEVER
        self._reshaped_at = math.inf
        """A bucket may have opened unseen up to this time. Only a node that follows the room hears of it."""
        self.changed_at = _NEVER
        """This is when the node last heard of other nodes' viewers coming or going."""
        self._claims: dict[tuple[int, bool], int] = {}
        self._merges: dict[int, tuple[int, float]] = {}
        self._disputed: dict[str, int] = {}
        self._spoken: dict[int, int] = {}
        self._counted_since = self.watched_at = trio.current_time()
        self._rates: dict[int, float] | None = None
        self._since = 0
        self._term: int | None = seats.lease.term
        """The store has all of this node's seats under this term."""
        self._terms: Collection[int] = ()
        self._timed = self._apart = False
        self._unrecorded: list[str] | None = None
        """These users were seated while the store did not answer."""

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
        self._reshaped_at = asked_at = trio.current_time()
        self._learn(await self._seats.census(self._room), asked_at)
        if self._terms:
            self.changed_at = trio.current_time()  # other nodes' next changes may go untold for a while
        self._rates = self._rates or {}

    def _learn(self, census: Census, asked_at: float) -> None:
        if census.roll_call and not self._is_undivided:
            self._roll_call_ends = max(self._roll_call_ends, trio.current_time() + census.roll_call)
        self._known, self._known_at = census.buckets, asked_at
        self._terms, self._timed, self._apart = census.terms, census.timed, census.apart

    def hear(self, notice: bytes = OPENED) -> None:
        """Takes what the store has published of the seats, or assumes the most if it may have been missed."""
        if notice.partition(b" ")[2] != self._seats.node_id.encode():
            self.changed_at = trio.current_time()
            if notice.startswith(OPENED):
                self._reshaped_at = self.changed_at

    @property
    def _is_undivided(self) -> bool:
        """Says whether the room is known to have at most one bucket, without asking the store."""
        is_current = self._known_at >= self._reshaped_at and not (self._timed or self._apart)
        return is_current and len(self._known.sizes) <= 1

    @property
    def is_in_doubt(self) -> bool:
        """Says whether the store may lack some of this node's seats."""
        return self._term != self._seats.lease.term or self._timed

    def doubt(self) -> None:
        self._term = None

    @property
    def needs_watching(self) -> bool:
        """Says whether there may be seats to put back or to clear, or buckets to merge."""
        lease = self._seats.lease
        return self.is_in_doubt or len(self._known.sizes) > 1 or not all(map(lease.is_live, self._terms))

    @property
    def viewers_here(self) -> int:
        return len(self._present) - (ONLOOKER in self._present)

    def enter(self, user: str) -> None:
        """Each call needs a `leave`."""
        self._present.setdefault(user, _Seat()).sessions += 1

    def leave(self, user: str) -> None:
        seat = self._present[user]
        seat.sessions -= 1
        if not seat.sessions:
            del self._present[user]
            if user == ONLOOKER:
                return
            self._seats.change(self._room, [Change("release", user)])
            self.watched_at = _NEVER  # no one reads that answer, so the next round must learn the count

    def bucket_of(self, user: str) -> int | None:
        seat = self._present.get(user)
        return None if seat is None or seat.bucket == NO_BUCKET else seat.bucket

    async def seat(self, user: str, resumed: int | None) -> None:
        """Give a user who is present the bucket that they have, or had if it has space, or else a new one."""
        seat, term = self._present[user], self._seats.lease.term
        if user == ONLOOKER:
            seat.bucket = self._after_merges(self._bucket_to_look_at(resumed))
            return
        try:
            bucket = NO_BUCKET if resumed is None else await self._change("take", user, resumed)
            if bucket == NO_BUCKET:
                bucket = await self._claim(user)
        except StoreError:
            if self._seats.is_journalled(self._room):
                raise  # the join would be told after the viewer's lines, or never
            self._record_later(user)
            known = self.buckets
            bucket = self._policy.assign(user, known) if resumed is None else resumed
            self._known = replace(known, sizes={**known.sizes, bucket: known.sizes.get(bucket, 0) + 1})
        seat.bucket = self._after_merges(bucket)
        if term != self._seats.lease.term:
            self.doubt()

    def _record_later(self, user: str) -> None:
        """Other nodes need the seat for the user's lines, and the node's next term may be seconds away."""
        if self._unrecorded is None:
            self._unrecorded = []
            self._seats.tasks.spawn(self._record, self._unrecorded)
        self._unrecorded.append(user)

    async def _record(self, users: list[str]) -> None:
        """Any dispute is left for the next term to find."""
        try:
            while users:
                try:
                    await self._put_back(some := users[:RENEWED_AT_ONCE])
                except StoreError:
                    users[:] = self._present.keys() & users
                    await trio.sleep(RECORDING_PAUSE)
                else:
                    del users[: len(some)]
        finally:
            self._unrecorded = None

    async def _put_back(self, users: Iterable[str]) -> tuple[dict[str, int], int]:
        """Returns those whom the store has in another bucket, and the log's last stamp."""
        seated = {user: bucket for user in users if (bucket := self.bucket_of(user)) is not None}
        *stored, stamp = await self._apply(
            [*(Change("keep", *seat) for seat in seated.items()), self._seats.watch]
        )
        return {
            user: bucket for user, bucket in zip(seated, stored, strict=True) if bucket != seated[user]
        }, stamp

    def _bucket_to_look_at(self, last: int | None) -> int:
        """An onlooker stays with a bucket for as long as it has viewers, or no other has."""
        if last is not None and (last in self._known.sizes or not self._known.sizes):
            return last
        return min(self._known.sizes) if self._known.sizes else self._bucket_for_stranger(ONLOOKER)

    def move_onlookers(self) -> bool:
        """Says whether their bucket had emptied, so that they now have another."""
        if (last := self.bucket_of(ONLOOKER)) is None:
            return False
        self._present[ONLOOKER].bucket = self._after_merges(self._bucket_to_look_at(last))
        return self.bucket_of(ONLOOKER) != last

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
            expected = _with_claims(known, self._claims) if self._claims else known
            sizes, wanted = expected.sizes, self._policy.assign(user, expected, talkative)
            # Opening a bucket is not undone by a refusal, so it needs sizes from after the viewer came.
            fresh = 0 if sizes and wanted not in sizes else math.inf if self._is_undivided else FRESH_SECONDS
            if self._known_at < asked_at - fresh:
                await self._change("find", user, NO_BUCKET)
                continue
            if sizes.get(wanted, 0) >= known.capacity:
                break
            claims, claim = self._claims, (wanted, talkative)
            claims[claim] = claims.get(claim, 0) + 1
            try:
                bucket = await self._change("take" if talkative else "claim", user, wanted)
            finally:
                if left := claims.pop(claim) - 1:
                    claims[claim] = left
            if bucket >= 0:
                return bucket
            talkative |= bucket == TALKATIVE
        return await self._change("keep", user, wanted)

    async def bucket_of_sender(self, user: str, watched: int | None = None) -> int:
        """A sender who is not watching gets a bucket that has viewers, and takes no space in it.

        `watched` is the bucket in the sender's cursor, which stands in for a seat that the store has lost.
        """
        if (bucket := self.bucket_of(user)) is not None:
            return bucket
        if watched is not None:
            is_only = self._is_undivided and watched in self._known.sizes
            return watched if is_only else await self._change("speak", user, watched)
        undivided = self._is_undivided and trio.current_time() >= self._roll_call_ends
        if undivided and (only := self._bucket_for_stranger(user)) in self._known.sizes:
            return only
        asked_at = trio.current_time()
        bucket = await self._change("speak", user, NO_BUCKET)
        # The sender may be watching on another node, which is about to put a lost seat back.
        patient_until = trio.current_time() + ROLL_CALL_SECONDS
        while bucket == NO_BUCKET and trio.current_time() < min(self._roll_call_ends, patient_until):
            await trio.sleep(ROLL_CALL_PAUSE)
            bucket = await self._change("speak", user, NO_BUCKET)
        if bucket == NO_BUCKET:
            # During a roll call the store does not offer the sender's last bucket.
            was_called = self._roll_call_ends > asked_at
            last = await self._change("find", user, NO_BUCKET) if was_called else NO_BUCKET
            guess = last if last in self._known.sizes else self._bucket_for_stranger(user)
            bucket = await self._change("speak", user, guess)
        return bucket

    def _bucket_for_stranger(self, user: str) -> int:
        known = self.buckets
        if sum(known.sizes.values()) >= known.capacity:
            known = replace(known, capacity=MAX_BUCKET)
        return self._policy.assign(user, known)

    def begin_roll_call(self) -> None:
        """The store may have lost seats. With one bucket, no sender can be given the wrong one."""
        if len(self._known.sizes) > 1:
            self._roll_call_ends = trio.current_time() + ROLL_CALL_SECONDS

    def heard(self, lines: Sequence[Line]) -> None:
        """Every node reads the whole log, so it learns who talks and where at no cost to the store."""
        for line in lines:
            if line.sender and line.buckets:
                self._spoken[line.buckets[0]] = self._spoken.get(line.buckets[0], 0) + 1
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

    async def watch(self) -> int | None:
        """Learns the sizes, keeps the room's keys alive, and puts back any seats that are in doubt.

        Returns the log's last stamp, or None if a seat is in dispute.
        """
        self.watched_at = trio.current_time()
        recent = self.watched_at - MERGE_MEMORY
        self._merges = {source: merge for source, merge in self._merges.items() if merge[1] > recent}
        users = self._seated_users() if self.is_in_doubt else []
        self._term = self._seats.lease.term
        for first in range(0, len(users) or 1, RENEWED_AT_ONCE):
            if first:
                await trio.sleep(RENEWAL_PAUSE)
            disputed, stamp = await self._put_back(users[first : first + RENEWED_AT_ONCE])
            self._disputed |= disputed
        return None if self._disputed else stamp

    def take_disputes(self) -> dict[str, int]:
        """Returns the users whom the store, when they were last put back, had in another bucket."""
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
        await self._apply([Change("release", user) for user in self._seated_users()])

    def _seated_users(self) -> list[str]:
        return [user for user in self._present if user != ONLOOKER]

    async def _change(self, kind: Kind, user: str, bucket: int) -> int:
        [bucket] = await self._apply([Change(kind, user, bucket)])
        return bucket

    async def _apply(self, changes: list[Change]) -> list[int]:
        if not changes:
            return []
        asked_at = trio.current_time()
        results = await self._seats.change(self._room, changes).result()
        census = results[0].census
        since, self._since = self._since, census.since
        if lost := since not in (0, self._since):
            self.begin_roll_call()
            self.doubt()
        self._learn(census, asked_at)
        if lost:
            with suppress(StoreError):
                await self._seats.call_roll(self._room)
        return [result.bucket for result in results]


def _with_claims(known: Buckets, claims: Mapping[tuple[int, bool], int]) -> Buckets:
    sizes, talkers = dict(known.sizes), dict(known.talkers)
    for (bucket, talkative), count in claims.items():
        sizes[bucket] = sizes.get(bucket, 0) + count
        if talkative:
            talkers[bucket] = talkers.get(bucket, 0) + count
    return replace(known, sizes=sizes, talkers=talkers)
