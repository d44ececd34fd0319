"""A ban in the ledger `bans`. Its key is `ROOM\\nKIND\\nSUBJECT`, with no room for all rooms."""

import math
from typing import Any, Literal

import msgspec

from hubbub import LedgerEntry

Kind = Literal["user", "address"]


class Details(msgspec.Struct):
    at: int
    reason: str = ""
    format: Literal[1] = 1
    message: str = ""
    """This is for the banned user, where `reason` is for moderators."""
    shadow: bool = False


def key_of(kind: Kind, subject: str, room: str | None) -> str:
    return f"{room or ''}\n{kind}\n{subject}"


def read_details(entry: LedgerEntry) -> Details:
    return msgspec.json.decode(entry.value, type=Details)


def describe(entry: LedgerEntry) -> dict[str, Any]:
    room, kind, subject = entry.key.split("\n")
    details = read_details(entry)
    until = entry.until and math.ceil(entry.until * 1000)
    return {kind: subject, "room": room or None, **terms_of(details), "until": until}


def terms_of(details: Details) -> dict[str, Any]:
    return {name: getattr(details, name) for name in ("reason", "message", "shadow", "at")}
