"""What the archive holds, as its routes and commands see it."""

from typing import Annotated, Any, Literal

import msgspec

from .looks import DATED, read_time

LATEST = 10**16
"""In milliseconds, either side of zero: no line's time is further."""
MAX_LINE_BYTES = 4 << 20
MAX_BATCH = 10_000
EVERY_ROOM = "*"
SHADOWED = "~"
"""No room's name begins so. Before a name, it holds the lines there that only their senders may see."""

Milliseconds = Annotated[int, msgspec.Meta(ge=-LATEST, lt=LATEST)]


class Line(msgspec.Struct, tag_field="kind", tag="chat", omit_defaults=True, kw_only=True):
    """A chat event, free of live chat's limits."""

    id: Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,128}\Z")]
    at: Milliseconds
    user: str
    name: str = ""
    text: str
    data: dict[str, Any] | None = None
    roles: tuple[str, ...] = ()
    profile: dict[str, Any] | None = None
    reply_to: str | None = None
    bilibili: dict[str, str] | None = None
    """The attributes of the `<d>` that it was imported from. Only an export has them."""

    def __post_init__(self) -> None:
        if not is_user_id(self.user):
            raise ValueError("`user` is 1-128 printable characters")

    def value(self, key: str) -> Any:
        return (self.data or {}).get(key)

    @property
    def time(self) -> float:
        """Seconds on the video's timeline. A line that names none belongs where it was sent."""
        named = read_time(self.value("time"))
        return self.at / 1000 if named is None else named

    def offset(self, origin: int) -> float:
        """Seconds into a recording that starts at `origin`, in Unix milliseconds."""
        return time if (time := self.time) < DATED else max(0, round(time - origin / 1000, 3))


class Span(msgspec.Struct, rename={"start": "from", "end": "to"}):
    """Some of a room's lines, by when they were sent or by their time in the video."""

    by: Literal["at", "time"] = "at"
    start: Milliseconds = -LATEST
    end: Milliseconds = LATEST


class Gap(msgspec.Struct, rename={"start": "from", "end": "to"}):
    """A stretch, in Unix milliseconds, whose lines left the log unread."""

    room: str
    start: int
    end: int
    missed: int | None
    """How many events, if that is known."""


def is_user_id(user: str) -> bool:
    return 0 < len(user) <= 128 and user.isprintable()


decode_line = msgspec.json.Decoder(Line).decode
