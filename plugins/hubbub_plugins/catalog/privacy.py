"""The rows of a host's replays. Other sites' uploaders are no users of this one, whatever their names."""

import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

import msgspec
import sqlalchemy as sa
import trio

from hubbub import Erasure, Refusal
from hubbub.kit import DurableStream

from .context import Catalog
from .records import Write
from .replays import SITE
from .sql import rows
from .sql.marks import encode
from .sql.tables import MARKS, ROWS

PAGE = 200
ACTING_SECONDS = 20
_REMOVED = sa.select(ROWS.c.id).where(ROWS.c.site == SITE, ROWS.c.record.is_(None))


class CatalogData:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._database = catalog.database

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        async for row in self._rows_of(user):
            yield {"kind": "row", "site": row.site, "url": row.url, "record": row.record}

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        count = 0
        async for row in self._rows_of(erasure.user):
            if erasure.covers(row.version):
                version = max(time.time_ns() // 1_000_000, row.version + 1)
                removal = Write((row.site, row.url), version, removed=True)
                await self._database.write(self._catalog.rows.write_all, [removal])
                count += 1
        await self._database.write(_drop_outdated_marks)
        await self._wait_for_actions()
        await self._take_back_updates(erasure)
        return {"row": count}

    async def _rows_of(self, user: str) -> AsyncIterator[rows.Row]:
        after = 0
        while page := await self._database.read(_mentioning, user, after):
            for row in page:
                if row.record and row.record.uploader == user:
                    yield row
            after = page[-1].id

    async def _wait_for_actions(self) -> None:
        """These take a removed row's title out of the indexes."""
        with trio.move_on_after(ACTING_SECONDS):
            while await self._database.read(_has_removals_to_act_on):
                await trio.sleep(0.1)
            return
        raise Refusal("overloaded", "no worker of the catalogue has acted on the removals yet")

    async def _take_back_updates(self, erasure: Erasure) -> None:
        def change(entry_id: str, stored: bytes) -> bytes:
            item = msgspec.json.decode(stored)
            fields = item.pop("fields", {})
            theirs = (item["source"], fields.get("site"), fields.get("uploader")) == ("catalog", SITE, user)
            covered = theirs and erasure.covers(int(entry_id.partition("-")[0]))
            return msgspec.json.encode(item | {"deleted": True}) if covered else stored

        stream, user = DurableStream(self._catalog.node.store, "directory"), erasure.user
        needle = b'"uploader":' + msgspec.json.encode(user)
        if [item async for item, _ in stream.search(needle)]:
            await stream.rewrite(needle, change)


def _mentioning(connection: sa.Connection, user: str, after: int) -> list[rows.Row]:
    named = ROWS.c.record.contains(f'"uploader":{encode(user)}', autoescape=True)
    page = sa.select(ROWS.c.id).where(ROWS.c.site == SITE, ROWS.c.id > after, named).order_by(ROWS.c.id)
    return rows.read_rows(connection, ROWS.c.id.in_(list(connection.scalars(page.limit(PAGE)))))


def _drop_outdated_marks(connection: sa.Connection) -> None:
    """A mark holds the record as it was, for as long as its action fails or is switched off."""
    has_record = MARKS.c.change.contains('"title":')
    connection.execute(sa.delete(MARKS).where(MARKS.c.row_id.in_(_REMOVED), has_record))


def _has_removals_to_act_on(connection: sa.Connection) -> bool:
    own = MARKS.c.action.in_(["match", "directory"])
    return bool(connection.scalar(sa.select(MARKS.c.id).where(own, MARKS.c.row_id.in_(_REMOVED)).limit(1)))
