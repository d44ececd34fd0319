"""The built-in action that hands rows to the directory."""

from typing import Any

import msgspec

from hubbub import Database, Node

from .extensions import Change
from .leases import store_time
from .records import FIELDS
from .store.rows import read_row

FEED = "hb1:{feed:directory}:items"
FEED_LENGTH = 100_000
INDEX = "videos"
MAX_DESCRIPTION = 2000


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
            record = msgspec.structs.replace(row.record, description=row.record.description[:MAX_DESCRIPTION])
            place = {"site": row.site, "url": row.url, "work": row.work}
            # The directory keeps a field that an update leaves out, so an empty one is sent as null.
            item["fields"] = place | dict.fromkeys(FIELDS) | msgspec.to_builtins(record) | row.statistics
        encoded = msgspec.json.encode(item)
        await self._node.store.call("XADD", FEED, "MAXLEN", "~", FEED_LENGTH, "*", "j", encoded)
