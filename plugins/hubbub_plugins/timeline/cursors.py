"""What one device has been given.

One position in the order of posts is not enough, because a new follow brings in posts from before it.
So a cursor is a staircase: a step says that, of the follows made up to `known`, every post up to `seen`
has been given. Newer follows have a lower step, or none, until the device has caught up with them.
"""

import base64
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple, Self
from zlib import crc32

import msgspec

from hubbub import Refusal

MAX_STEPS = 16
MAX_LENGTH = 1024
_Number = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Step(NamedTuple):
    known: _Number
    seen: _Number


class Cursor(msgspec.Struct, frozen=True, array_like=True):
    owner: _Number
    """A checksum of the user, since a position in one inbox would skip posts in another."""
    steps: Annotated[tuple[Step, ...], msgspec.Meta(max_length=MAX_STEPS)] = ()
    """The oldest follows first."""
    items: tuple[_Number, ...] = ()
    """Checksums of the ranked items that were given and have yet to expire."""
    format: Literal[1] = 1

    @classmethod
    def parse(cls, user: str, text: str | None = None) -> Self:
        """Without `text`, the start of the user's inbox."""
        if not text:
            return cls(checksum(user))
        try:
            packed = base64.urlsafe_b64decode(text[:MAX_LENGTH] + "==")
            cursor = msgspec.msgpack.decode(packed, type=cls)
            if cursor.owner == checksum(user) and cursor.encode() == text:
                return cursor
        except (ValueError, msgspec.DecodeError):
            pass
        raise Refusal("bad_cursor", "this is not a cursor of this user's inbox")

    def encode(self) -> str:
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).rstrip(b"=").decode()

    @property
    def known(self) -> int:
        return self.steps[-1].known if self.steps else 0

    @property
    def furthest(self) -> int:
        return self.steps[0].seen if self.steps else 0

    def is_level(self, follows: int) -> bool:
        """Whether `furthest` holds for every follow, in this version of the user's follows."""
        return not self.steps or self.steps[0].known >= follows

    def past(self, step: Step, items: Iterable[int] = ()) -> Self:
        # Past the limit, the follows of a forgotten step give some posts again, and skip none.
        higher = [each for each in self.steps if each.seen > step.seen][: MAX_STEPS - 1]
        return type(self)(self.owner, (*higher, step) if step.seen else (*higher,), tuple(sorted(items)))


def checksum(name: str) -> int:
    return crc32(name.encode())
