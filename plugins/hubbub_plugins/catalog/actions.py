"""The built-in action that hands rows to the directory."""

from typing import Any

import msgspec

from hubbub import BackgroundNode, Database
from hubbub.kit import DurableStream

from .extensions import Change
from .records import MAX_TEXT
from .sql.rows import read_row

INDEX = "videos"


class DirectoryUpdates:
    def __init__(self, node: BackgroundNode, database: Database) -> None:
        self._stream = DurableStream(node.store, "directory")
        self._database = database

    async def publish(self, change: Change) -> None:
        """Sends the row as it is now, since a change is only a part. A later reading has a higher version."""
        version = await self._stream.now()
        if (row := await self._database.read(read_row, (change.site, change.url))) is None:
            return
        item: dict[str, Any] = {"index": INDEX, "source": "catalog", "id": str(row.id), "version": version}
        if row.record is None:
            item["deleted"] = True
        else:
            record = {name: _flatten(value) for name, value in msgspec.structs.asdict(row.record).items()}
            place = {"site": row.site, "url": row.url, "work": row.work}
            item["fields"] = place | record | row.statistics
        await self._stream.add(item)


def _flatten(value: str | int | tuple[str, ...]) -> str | int | None:
    """The directory has no lists, limits a text's length, and keeps an old value unless it is sent null."""
    if isinstance(value, tuple):
        value = " / ".join(value)
    return (value[:MAX_TEXT] if isinstance(value, str) else value) or None
