"""The feed's items, and the rows that hold them. No I/O."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from hubbub import LoggedEvent

EVERY_ROOM = "*"
GAP = "gap"
"""The type of a row that is no item, but says that some may be missing."""
_LINES = frozenset({"chat", "notice", "custom"})


class Row(NamedTuple):
    type: str
    room: str
    stamp: int
    json: bytes

    def stored(self) -> bytes:
        return b"%b\t%b\t%d\t%b" % (self.type.encode(), self.room.encode(), self.stamp, self.json)

    @classmethod
    def parse(cls, stored: bytes) -> "Row":
        kind, room, stamp, json = stored.split(b"\t", 3)
        return cls(kind.decode(), room.decode(), int(stamp), json)


class Head(msgspec.Struct, omit_defaults=True, gc=False):
    """This much of an event is left once it is deleted."""

    kind: str = ""
    id: str = ""
    at: int = 0
    user: str | None = None
    target: str | None = None


class _Line(msgspec.Struct, gc=False):
    id: str
    type: str
    room: str
    at: int
    event: msgspec.Raw


class _LineHead(msgspec.Struct, gc=False):
    event: Head


_read_head = msgspec.json.Decoder(Head).decode
_read_line = msgspec.json.Decoder(_LineHead).decode


def item_id(kind: str, room: str, source: str) -> str:
    """It depends only on what happened, so an item that is made again has the same one."""
    return hashlib.blake2b(f"{kind}\n{room}\n{source}".encode(), digest_size=12).hexdigest()


def make_row(kind: str, room: str, stamp: int, source: str, fields: Mapping[str, Any] = {}) -> Row:
    item = {"id": item_id(kind, room, source), "type": kind, "room": None if room == EVERY_ROOM else room}
    more = {name: value for name, value in fields.items() if name not in item}
    return Row(kind, room, stamp, msgspec.json.encode({**item, "at": stamp // 1000, **more}))


def gap_row(room: str) -> Row:
    return Row(GAP, room, 0, b"{}")


def row_of_event(room: str, logged: LoggedEvent) -> Row | None:
    if logged.buckets == ():  # it was for named users alone
        return None
    head = _read_head(logged.json)
    if head.kind in _LINES:
        line = _Line(item_id("line", room, head.id), "line", room, head.at, msgspec.Raw(logged.json))
        return Row("line", room, logged.stamp, msgspec.json.encode(line))
    if head.kind == "delete":
        subject = {"target": head.target} if head.target else {"user": head.user}
        return make_row("delete", room, logged.stamp, head.id, {"at": head.at, **subject})
    if head.kind == "clear":
        return make_row("clear", room, logged.stamp, head.id, {"at": head.at})
    return None


def subject_of(deletion: Row) -> str:
    if deletion.type == "clear":
        return f"room {deletion.room}"
    item = msgspec.json.decode(deletion.json)  # a plugin may have recorded it, in any shape
    if target := item.get("target"):
        return f"line {deletion.room} {target}"
    return f"user {deletion.room} {item.get('user')}"


def subjects_covering(line: Row) -> list[str]:
    """Names the deletions that would cover it: its own, and then the purges."""
    head = _read_line(line.json).event
    purges = [f"room {line.room}", *(f"user {room} {head.user}" for room in (line.room, EVERY_ROOM))]
    return [f"line {line.room} {head.id}", *(purges if head.kind == "chat" else ())]


def without_text(line: Row) -> Row:
    item = msgspec.json.decode(line.json) | {"event": _read_line(line.json).event, "deleted": True}
    return line._replace(json=msgspec.json.encode(item))
