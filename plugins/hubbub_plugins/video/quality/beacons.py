"""A player's report, in our own JSON or as CMCD (CTA-5004)."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta

MAX_LABEL = 48
MAX_CMCD = 2048
Milliseconds = Annotated[float, Meta(ge=0, le=300_000)]
Label = Annotated[str, Meta(max_length=MAX_LABEL, pattern=r"^[^\x00-\x1f\x7f]*\Z")]
_MEMBER = re.compile(r'\s*([A-Za-z][\w.-]*)(?:=("(?:[^"\\]|\\.)*"|[^",]+))?\s*(?:,|\Z)')


class Beacon(msgspec.Struct, kw_only=True):
    """What happened since the player's last one."""

    rendition: Label | None = None
    startup_ms: Milliseconds | None = None
    played_ms: Milliseconds = 0
    stalls: Annotated[int, Meta(ge=0, le=100)] = 0
    stalled_ms: Milliseconds = 0
    loads_ms: Annotated[list[Milliseconds], Meta(max_length=300)] = []
    session: Label = ""
    region: Label = ""
    isp: Label = ""
    cdn: Label = ""
    device: Label = ""

    def __post_init__(self) -> None:
        if self.startup_ms is None and not (
            self.played_ms or self.stalls or self.stalled_ms or self.loads_ms
        ):
            raise ValueError("a beacon needs `startup_ms`, `played_ms`, `stalls`, `stalled_ms` or `loads_ms`")


def parse_cmcd(text: str) -> dict[str, str | None]:
    """A key without a value is a flag. Raises ValueError."""
    if len(text) > MAX_CMCD:
        raise ValueError(f"a CMCD report has at most {MAX_CMCD} characters")
    members: dict[str, str | None] = {}
    position = 0
    while position < len(text):
        if not (member := _MEMBER.match(text, position)):
            raise ValueError(f"this is not CMCD, from character {position + 1} on")
        key, value = member.groups()
        members[key] = value and re.sub(r"\\(.)", r"\1", value[1:-1] if value[0] == '"' else value.strip())
        position = member.end()
    return members


def beacon_of_cmcd(members: Mapping[str, str | None], rendition: str | None) -> Beacon | None:
    """None if it measures nothing. Raises ValueError."""
    duration, bitrate, throughput = (cmcd_number(members, key) for key in ("d", "br", "mtp"))
    fields: dict[str, Any] = {
        "startup_ms": cmcd_number(members, "msd"),
        "played_ms": duration,
        "stalls": 1 if members.get("bs", "?0") not in ("?0", "false") else None,
        # CMCD has no load times, but the player's measured throughput implies one.
        "loads_ms": [duration * bitrate / throughput] if duration and bitrate and throughput else None,
    }
    if not (fields := {name: value for name, value in fields.items() if value}):
        return None
    session = (members.get("sid") or "")[:MAX_LABEL]
    return msgspec.convert(fields | {"rendition": rendition, "session": session}, Beacon)


def cmcd_number(members: Mapping[str, str | None], key: str) -> float | None:
    """Version 2 writes some as a list, such as `(3000;v 128;a)`, of which the first will do."""
    if key not in members:
        return None
    if not (number := re.match(r"\(?([0-9]{1,12}(?:\.[0-9]+)?)(?:[; )]|\Z)", members[key] or "")):
        raise ValueError(f"CMCD's `{key}` is a number")
    return float(number[1])
