"""How a room is split into buckets, and who gets a line."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from itertools import count

from .filters import Message


@dataclass(frozen=True, slots=True, kw_only=True)
class Buckets:
    """These are one room's buckets over the whole cluster. `sizes` maps each occupied one to its viewers."""

    room: str
    sizes: Mapping[int, int]
    capacity: int
    talkers: Mapping[int, int] = field(default_factory=dict)
    """How many of each bucket's viewers are talkative."""
    rates: Mapping[int, float] | None = None
    """Lines a second sent in each bucket lately; None on a node that has no viewers in the room."""
    merged: Mapping[int, int] = field(default_factory=dict)
    """Buckets that were lately merged away, and into which."""

    def free_id(self) -> int:
        """Give the id for a new bucket. Low ids are used again, so that a refilled room shows its history."""
        return next(bucket for bucket in count() if bucket not in self.sizes and bucket not in self.merged)


class Bucketer(ABC):
    """A bucketer places viewers. It needs no locks, since the store checks each choice against the sizes."""

    @abstractmethod
    def assign(self, user: str, buckets: Buckets) -> int:
        """Choose the bucket for a newcomer.

        If other nodes fill it first, this is called again with the new sizes. A bucket that is already full
        in `buckets` is taken as meant, and grows past the capacity.
        """

    def assign_talker(self, user: str, buckets: Buckets) -> int:
        """Choose the bucket for a newcomer who was talkative on an earlier visit."""
        return self.assign(user, buckets)

    def merges(self, buckets: Buckets) -> list[tuple[int, int]]:
        """List up to 500 pairs of a bucket and the one to merge it into. A pair that overflows is skipped."""
        return []


@dataclass(frozen=True, slots=True, kw_only=True)
class Audience:
    """A line goes to everyone in the room, or else to up to 1,000 `buckets` and `users`.

    A privileged user's line to any bucket is widened to the whole room.
    """

    everyone: bool = False
    buckets: Collection[int] = ()
    users: Collection[str] = ()


Delivery = Callable[[Message, int, Buckets], Audience]
"""Takes the line, its sender's bucket, and the room's buckets."""
