"""The built-in action that hands rows to the directory."""

from typing import Any

import msgspec

from hubbub import Database, Node

from .extensions import Change
from .leases import store_time
from .records import MAX_TEXT
from .sql.rows import read_row

FEED = "hb1:{feed:directory}:items"
FEED_LENGTH = 100_000
INDEX = "videos"


class DirectoryFeed:
    def __init__(self, node: Node, database: Database) -> None:
        self._node = node
        self._database = database

    async def publish(self, change: Change) -> None:
        """The row as it is now, since a change holds only a part. A later reading gets a higher version."""
        version = await store_time(self._node.store)
        if (row := await self._database.read(read_row, (change.site, change.url))) is None:
            return
        item: dict[str, Any] = {"index": INDEX, "source": "catalog", "id": str(row.id), "version": version}
        if row.record is None:
            item["deleted"] = True
        else:
            record = {name: _flatten(value) for name, value in msgspec.structs.asdict(row.record).items()}
            place = {"site": row.site, "url": row.url, "work": row.work}
            item["fields"] = place | record | row.statistics
        encoded = msgspec.json.encode(item)
        await self._node.store.call("XADD", FEED, "MAXLEN", "~", FEED_LENGTH, "*", "j", encoded)


def _flatten(value: str | int | tuple[str, ...]) -> str | int | None:
    """The directory has no lists, limits a text's length, and keeps an old value unless it is sent null."""
    if isinstance(value, tuple):
        value = " / ".join(value)
    return (value[:MAX_TEXT] if isinstance(value, str) else value) or None
