"""Finds the users whom a JSON value names, for their export and erasure."""

from collections.abc import Iterator
from typing import Any

import msgspec


def named_users(value: object) -> Iterator[str]:
    """Yields each field `user`, at any depth."""
    if isinstance(value, dict):
        if (user := user_of(value)) is not None:
            yield user
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from named_users(item)


def user_of(fields: dict[str, Any]) -> str | None:
    """A site whose ids are whole numbers writes them so in its events, as it does in its tokens."""
    return str(user) if type(user := fields.get("user")) in (str, int) else None


def needle_of(user: str) -> bytes:
    """Gives bytes that any JSON has if it names the user, also as an actor or by their private room."""
    return user.encode() if user.removeprefix("-").isdecimal() else msgspec.json.encode(user)[1:]


def as_told_to(user: str, item: dict[str, Any]) -> dict[str, Any]:
    """Prepare a journal's item for a user's export. Who reported them, and why, is not theirs to know."""
    if "by" not in item or user in named_users(item["by"]):
        return item
    return {name: value for name, value in item.items() if name not in ("by", "reason")}
