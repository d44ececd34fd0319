"""What workers, probes and nodes send each other."""

import base64
import re
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlsplit

from msgspec import Meta, Struct

State = Literal["live", "stalled", "black", "frozen", "ended", "stopped"]
Picture = Literal["live", "black", "frozen"]
Stage = Literal["ingest", "transcode", "moderation", "storage", "relay", "delivery"]
Id = Annotated[str, Meta(pattern=r"^[0-9a-f]{16}\Z")]
Count = Annotated[int, Meta(ge=0, le=1 << 40)]
Side = Annotated[int, Meta(ge=2, le=16_384)]
Text = Annotated[str, Meta(max_length=300)]

STALL_TARGETS = 2.25
"""A playlist has stalled after this many target durations, which leaves time to say so within three."""
RTMP_APP = "live"


class Rendition(Struct, frozen=True):
    width: Side
    height: Side
    fps: Annotated[int, Meta(ge=1, le=120)]
    peak: Count
    """Bits a second, as is `average`."""
    average: Count
    codecs: Annotated[str, Meta(pattern=r"^[0-9a-z.,]{1,64}\Z")]

    @property
    def size(self) -> int:
        return min(self.width, self.height)


class Take(Struct, frozen=True):
    """One run of the transcoder. Its renditions are largest first, and its segments `seconds` long."""

    id: Id
    seconds: Annotated[int, Meta(ge=1, le=6)]
    renditions: Annotated[tuple[Rendition, ...], Meta(min_length=1, max_length=8)]
    keep: bool = False


class Counts(Struct):
    """Since the worker began."""

    restarts: Count = 0
    decode_errors: Count = 0
    dropped_segments: Count = 0
    scored_frames: Count = 0
    skipped_frames: Count = 0


class Report(Struct):
    worker: Id
    stages: dict[Stage, Text | None]
    """What is wrong with each stage that is in use."""
    counts: Counts
    picture: Picture = "live"


class Upload(Struct):
    """A segment in every rendition."""

    report: Report
    take: Take
    index: Count
    seconds: Annotated[float, Meta(gt=0, le=6)]
    age: Annotated[float, Meta(ge=0, le=86_400)]
    """Seconds since its first frame was ingested. Unlike a time, it needs no agreement between clocks."""
    files: list[bytes]
    claim: bool = False
    """A worker's first: it takes the room from any other."""
    key: Text | None = None
    """The stream key that let the source in."""
    title: Text | None = None


class Flagged(Struct):
    score: Annotated[float, Meta(ge=0, le=1)]
    thumbnail: Annotated[bytes, Meta(max_length=48 << 10)]


class Finding(Struct):
    """What a probe sees."""

    state: Literal["live", "stalled", "black", "frozen", "ended"]
    problems: Annotated[list[Text], Meta(max_length=20)] = []


class Order(Struct):
    """A node's answer to a worker that is about to broadcast in a room."""

    plan: dict[str, Any]
    keep: bool
    relay: str | None
    public_url: str | None


def room_path(room: str) -> str:
    return f"/v1/video/{quote(room, safe='')}"


def rtmp_name(room: str) -> str:
    """MediaMTX allows few characters in a path. No room starts with `_`."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", room):
        return room
    return "_" + base64.urlsafe_b64encode(room.encode()).decode().rstrip("=")


def room_of_rtmp_path(path: str) -> str:
    """Raises ValueError unless it is the one path that a room has."""
    name = path.removeprefix(f"{RTMP_APP}/")
    room = base64.urlsafe_b64decode(name[1:] + "==").decode() if name.startswith("_") else name
    if not room or path != f"{RTMP_APP}/{rtmp_name(room)}":
        raise ValueError(f"a stream's path is {RTMP_APP}/ROOM")
    return room


def check_relay(url: str) -> str:
    """Raises ValueError for what is no RTMP address."""
    parts = urlsplit(url)
    if parts.scheme not in ("rtmp", "rtmps") or not parts.hostname or not re.fullmatch("[!-~]{1,2000}", url):
        raise ValueError("a relay is an rtmp:// or rtmps:// address, with no spaces")
    return url


def without_secrets(text: str) -> str:
    """Cuts each URL down to its scheme and host: keys hide in all of its other parts."""
    return re.sub(r"(\w+://)(?:[^/\s]*@)?([^/?#\s'\"]*)[^\s'\"]*?(:?)(?=[\s'\"]|$)", r"\1\2\3", text)
