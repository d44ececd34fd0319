"""Rows by site and URL. A write counts only if its version is higher than the row's."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from hubbub import upsert

from ..extensions import Change
from ..records import Key, Record, Write
from .marks import Marks, encode
from .tables import MEMBERS, ROWS, STATISTICS

Effect = Literal["changed", "unchanged", "stale", "unknown"]

_WHOLE = sa.select(ROWS, MEMBERS.c.work, STATISTICS.c.amounts).select_from(
    ROWS.outerjoin(MEMBERS, MEMBERS.c.row_id == ROWS.c.id).outerjoin(
        STATISTICS, STATISTICS.c.row_id == ROWS.c.id
    )
)
_AT = (ROWS.c.site == sa.bindparam("at_site")) & (ROWS.c.url == sa.bindparam("at_url"))
_LOCK = sa.select(ROWS).where(_AT).with_for_update()
_BY_KEY = _WHOLE.where(_AT)
IS_LIVE = ROWS.c.record.is_not(None)


class Row(msgspec.Struct, frozen=True):
    id: int
    site: str
    url: str
    version: int
    work: int | None
    record: Record | None
    statistics: dict[str, float]


class Rows:
    def __init__(self, marks: Marks) -> None:
        self._marks = marks

    def write_all(self, connection: sa.Connection, writes: Iterable[Write]) -> Counter[Effect]:
        # In the keys' order, so that two batches cannot each wait for a row that the other has locked.
        return Counter(self.write(connection, write) for write in sorted(writes, key=lambda write: write.key))

    def write(self, connection: sa.Connection, write: Write) -> Effect:
        site, url = write.key
        describes = write.record is not None or write.removed
        if describes:
            blank = {"site": site, "url": url, "version": -1}
            connection.execute(upsert(connection, ROWS).on_conflict_do_nothing(), blank)
        if (row := connection.execute(_LOCK, {"at_site": site, "at_url": url}).first()) is None:
            return "unknown"
        effects = {
            self._describe(connection, row, write) if describes else "unchanged",
            self._count(connection, row.id, write) if write.statistics else "unchanged",
        }
        return "changed" if "changed" in effects else "stale" if "stale" in effects else "unchanged"

    def _describe(self, connection: sa.Connection, row: sa.Row[Any], write: Write) -> Effect:
        record = write.record and encode(write.record)
        if write.version > row.version:
            connection.execute(
                sa.update(ROWS).where(ROWS.c.id == row.id), {"version": write.version, "record": record}
            )
        if record == row.record:
            return "unchanged"
        if write.version <= row.version:
            return "stale"
        change = Change("record" if record else "removed", *write.key, write.version, write.record)
        self._marks.add(connection, row.id, change)
        return "changed"

    def _count(self, connection: sa.Connection, row: int, write: Write) -> Effect:
        """Statistics have a version of their own, and a write keeps those that it does not name."""
        old = connection.execute(sa.select(STATISTICS).where(STATISTICS.c.row_id == row)).first()
        before = msgspec.json.decode(old.amounts) if old else {}
        after = before | (write.statistics or {})
        if old and write.version <= old.version:
            return "unchanged" if after == before else "stale"
        new = {"row_id": row, "version": write.version, "amounts": encode(after)}
        connection.execute(
            sa.update(STATISTICS).where(STATISTICS.c.row_id == row) if old else sa.insert(STATISTICS), new
        )
        if after == before:
            return "unchanged"
        self._marks.add(connection, row, Change("statistics", *write.key, write.version, statistics=after))
        return "changed"

    def mark_again(self, connection: sa.Connection, action: str, after: int, limit: int) -> list[int]:
        """Gives `action` a page of rows as if each were new, and returns their ids."""
        page = sa.select(ROWS.c.id).where(ROWS.c.id > after, IS_LIVE).order_by(ROWS.c.id).limit(limit)
        ids = list(connection.scalars(page.with_for_update()))
        for row in read_rows(connection, ROWS.c.id.in_(ids)):
            key = row.site, row.url, row.version
            self._marks.add(connection, row.id, Change("record", *key, row.record), action)
            if row.statistics:
                self._marks.add(
                    connection, row.id, Change("statistics", *key, statistics=row.statistics), action
                )
            if row.work:
                self._marks.add(connection, row.id, Change("work", *key, work=row.work), action)
        return ids


def confirm(connection: sa.Connection, key: Key, version: int) -> None:
    """Notes that the row was still true at `version`, so that no older write replaces it."""
    stale = sa.update(ROWS).where(ROWS.c.site == key[0], ROWS.c.url == key[1], ROWS.c.version < version)
    connection.execute(stale.values(version=version))


def read_row(connection: sa.Connection, key: Key) -> Row | None:
    """A removed one too."""
    found = connection.execute(_BY_KEY, {"at_site": key[0], "at_url": key[1]}).first()
    return _decode(found) if found else None


def read_rows(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Row]:
    return list(map(_decode, connection.execute(_WHOLE.where(condition, IS_LIVE).order_by(ROWS.c.id))))


def read_all_after(connection: sa.Connection, after: int, limit: int) -> list[Row]:
    """Removed ones too, in the order of their ids."""
    query = _WHOLE.where(ROWS.c.id > after).order_by(ROWS.c.id).limit(limit)
    return list(map(_decode, connection.execute(query)))


def scan(connection: sa.Connection, site: str, after: str, limit: int) -> list[Row]:
    query = _WHOLE.where(ROWS.c.site == site, ROWS.c.url > after, IS_LIVE).order_by(ROWS.c.url).limit(limit)
    return list(map(_decode, connection.execute(query)))


def count_by_site(connection: sa.Connection) -> dict[str, int]:
    query = (
        sa.select(ROWS.c.site, sa.func.count().label("rows"))
        .where(IS_LIVE)
        .group_by(ROWS.c.site)
        .order_by(ROWS.c.site)
    )
    return {row.site: row.rows for row in connection.execute(query)}


def _decode(row: sa.Row[Any]) -> Row:
    record = msgspec.json.decode(row.record, type=Record) if row.record else None
    return Row(
        row.id, row.site, row.url, row.version, row.work, record, msgspec.json.decode(row.amounts or "{}")
    )
