"""Gives out and erases a user's items."""

import msgspec

from .items import Row

_KEPT = frozenset({"delete", "ban", "unban"})
"""These hold only the id, and a site needs them to erase its own copies and keep its own bans."""


class Order(msgspec.Struct, frozen=True):
    """It stays in the feed for the writer, which may not yet have read all that it covers."""

    user: str
    until: int
    notices: frozenset[str] = frozenset()

    def covers(self, row: Row) -> bool:
        return row.stamp <= self.until and row.type not in _KEPT and self.is_about(row)

    def is_about(self, row: Row) -> bool:
        if not self.notices and msgspec.json.encode(self.user) not in row.json:
            return False
        item = msgspec.json.decode(row.json)
        return _names(item, self.user) or (row.type == "line" and item["event"]["id"] in self.notices)


def _names(value: object, user: str) -> bool:
    if isinstance(value, dict):
        return value.get("user") == user or any(_names(each, user) for each in value.values())
    return isinstance(value, list) and any(_names(each, user) for each in value)
