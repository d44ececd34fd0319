"""How a room is split into buckets, and who gets a line."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import count

from .filters import Message


@dataclass(frozen=True, slots=True, kw_only=True)
class Buckets:
    """One room over the whole cluster. `sizes` maps each occupied bucket to its viewers."""

    room: str
    sizes: Mapping[int, int]
    capacity: int

    def free_id(self) -> int:
        """The id for a new bucket. Low ids are used again, so that a refilled room shows its history."""
        return next(bucket for bucket in count() if bucket not in self.sizes)


class Bucketer(ABC):
    @abstractmethod
    def assign(self, user: str, buckets: Buckets) -> int:
        """The bucket for a newcomer.

        If other nodes fill it first, this is called again with the new sizes. A bucket that is
        already full in `buckets` is taken as meant, and grows past the capacity.
        """


@dataclass(frozen=True, slots=True, kw_only=True)
class Audience:
    """Everyone in the room, or else those in `buckets` together with the named `users`."""

    everyone: bool = False
    buckets: Collection[int] = ()
    users: Collection[str] = ()


Delivery = Callable[[Message, int, Buckets], Audience]
"""Takes the line, its sender's bucket, and the room's buckets."""
