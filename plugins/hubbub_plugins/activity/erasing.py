"""Gives out and erases a user's items."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import Any

import msgspec

from hubbub import Erasure
from hubbub.kit import as_told_to, named_users, needle_of

from .items import Row
from .store.feed import Feed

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
        if not self.notices and needle_of(self.user) not in row.json:
            return False
        item = msgspec.json.decode(row.json)
        return self.user in named_users(item) or (row.type == "line" and item["event"]["id"] in self.notices)


async def export_user(feed: Feed, user: str) -> AsyncIterator[dict[str, Any]]:
    order, needle = Order(user, 0), needle_of(user)
    async for chunk in feed.chunks():
        for row in (Row.parse(stored) for stored in chunk.rows if needle in stored):
            if row.type != "delete" and order.is_about(row):
                yield {"kind": row.type, "item": as_told_to(user, msgspec.json.decode(row.json))}


async def erase_user(feed: Feed, erasure: Erasure) -> Mapping[str, int]:
    until = (erasure.until + 1) * 1000 if erasure.until else await feed.run("now")
    order = Order(erasure.user, until, erasure.notices)
    await feed.run("order", order.user, msgspec.json.encode(order))
    erased = Counter[str]()
    needles = [needle_of(order.user), *(notice.encode() for notice in order.notices)]
    async for number, stamp, rows in feed.chunks():
        before = erased.total()
        for index, stored in enumerate(rows):
            if any(map(stored.__contains__, needles)) and order.covers(row := Row.parse(stored)):
                rows[index] = b""
                erased[row.type] += 1
        if erased.total() > before:
            await feed.run("replace", number, stamp, b"\n".join(rows))
    return erased
