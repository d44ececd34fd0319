"""The built-in action that hands rows to the directory."""

from typing import Any

import msgspec

from hubbub import BackgroundNode, Database
from hubbub.kit import DurableStream

from .extensions import Change
from .records import MAX_TEXT
from .sql.rows import Row, read_all_after, read_row

INDEX = "videos"
SOURCE = "catalog"
RESENT_AT_ONCE = 200


class DirectoryUpdates:
    def __init__(self, node: BackgroundNode, database: Database) -> None:
        self._stream = DurableStream(node.store, "directory")
        self._database = database

    async def publish(self, change: Change) -> None:
        """Sends the row as it is now, since a change is only a part. A later reading has a higher version."""
        version = await self._stream.now()
        if row := await self._database.read(read_row, (change.site, change.url)):
            await self._stream.add(_as_item(row, version))

    async def resend(self) -> float:
        """Gives a directory that has lost some rows all of them again, and tells it of those removed."""
        return await self._stream.resend(SOURCE, self._read_page)

    async def _read_page(self, after: str) -> tuple[list[dict[str, Any]], str | None]:
        version = await self._stream.now()
        rows = await self._database.read(read_all_after, int(after or 0), RESENT_AT_ONCE)
        return [_as_item(row, version) for row in rows], str(rows[-1].id) if rows else None


def _as_item(row: Row, version: int) -> dict[str, Any]:
    item = {"index": INDEX, "source": SOURCE, "id": str(row.id), "version": version}
    if row.record is None:
        return item | {"deleted": True}
    record = {name: _flatten(value) for name, value in msgspec.structs.asdict(row.record).items()}
    return item | {"fields": {"site": row.site, "url": row.url, "work": row.work} | record | row.statistics}


def _flatten(value: str | int | tuple[str, ...]) -> str | int | None:
    """The directory has no lists, limits a text's length, and keeps an old value unless it is sent null."""
    if isinstance(value, tuple):
        value = " / ".join(value)
    return (value[:MAX_TEXT] if isinstance(value, str) else value) or None
