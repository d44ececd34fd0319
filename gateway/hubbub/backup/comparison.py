"""Compares a site with a backup, by the fingerprints of their items, on disk and not in memory."""

import sqlite3
import time
from collections.abc import Iterable, Iterator
from typing import Literal, TypedDict

import msgspec

from .catalogue import LINES, Claim
from .file import Audit, Content, Entries, Item, Piece, Rows, Version

SCHEMA = """CREATE TABLE items (kind, holder, name, label, counted, replaces, site, file,
    PRIMARY KEY (kind, holder, name)) WITHOUT ROWID"""
Side = Literal["site", "file"]
Kind = Literal["key", "ledger", "value", "audit", "table", "item"]

_NOTE = """INSERT INTO items (kind, holder, name, label, counted, replaces, {0}) VALUES (?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (kind, holder, name) DO UPDATE
    SET {0} = (coalesce({0}, 0) + excluded.{0}) & 0xFFFFFFFFFFFFFFF"""
_COUNT = """SELECT label, sum(site IS NULL AND file NOT NULL), total(replaces AND site != file),
    sum(replaces AND site NOT NULL AND file IS NULL), sum(replaces AND site NOT NULL)
    FROM items WHERE counted GROUP BY label ORDER BY label"""
_DIFFERS = "site IS NOT file AND (replaces OR site IS NULL)"


class Change(TypedDict):
    kind: str
    added: int
    replaced: int
    removed: int


def holder_of_items(plugin: str, part: str) -> str:
    return f"{plugin}\n{part}"


def _mark(value: object) -> int:
    return hash(msgspec.msgpack.encode(value)) & 0xFFFFFFFFFFFFFFF


class Comparison:
    """An item is named by its kind, the key, ledger or table that holds it, and its name there."""

    def __init__(self, scratch: sqlite3.Connection) -> None:
        self._scratch = scratch

    def note(self, side: Side, claim: Claim, record: Content) -> None:
        if isinstance(record, Piece) and record.first:
            forget = f"UPDATE items SET {side} = NULL WHERE kind = 'key' AND holder = ?"
            self._scratch.execute(forget, [record.key])
        kind, holder, marks = _marks_of(record, is_log=claim.part is LINES)
        label, counted, replaces = claim.label, not claim.part.bookkeeping, claim.part.policy == "replace"
        rows = [(kind, holder, name, label, counted, replaces, mark) for name, mark in marks]
        if claim.part is LINES:  # a log with no events still has the place that its viewers' cursors name
            rows.append((kind, holder, "", label, False, replaces, 0))
        self._scratch.executemany(_NOTE.format(side), rows)

    def summary(self) -> tuple[list[Change], bool]:
        """Gives the changes, and whether the site has anything that a restore could take away."""
        rows = self._scratch.execute(_COUNT).fetchall()
        changes = [
            Change(kind=label, added=added, replaced=int(replaced), removed=removed)
            for label, added, replaced, removed, _ in rows
            if added or replaced or removed
        ]
        return changes, any(row[-1] for row in rows)

    def differs(self, kind: Kind, holder: str, name: str | None = None) -> bool:
        """Says whether a restore has to write the item, or without a name any of the holder's."""
        named = "" if name is None else "AND name = :name"
        query = f"SELECT 1 FROM items WHERE kind = :kind AND holder = :holder {named} AND {_DIFFERS} LIMIT 1"
        return bool(self._scratch.execute(query, {"kind": kind, "holder": holder, "name": name}).fetchone())

    def surplus(self, kind: Kind) -> Iterator[tuple[str, str]]:
        """Yields the holder and name of each item that is to be removed."""
        query = (
            "SELECT holder, name FROM items WHERE kind = ? AND replaces AND site NOT NULL AND file IS NULL"
        )
        return self._scratch.execute(query, [kind])

    def take_surplus_keys(self, start: str, limit: int) -> list[str]:
        """Gives some of the keys that begin so and are to be removed, each only once."""
        query = """SELECT holder FROM items WHERE kind = 'key' AND holder >= ? AND holder < ? AND name = ''
            AND replaces AND site NOT NULL AND file IS NULL ORDER BY holder LIMIT ?"""
        keys = [key for (key,) in self._scratch.execute(query, (start, f"{start}\U0010ffff", limit))]
        for key in keys:
            self._scratch.execute("DELETE FROM items WHERE kind = 'key' AND holder = ? AND name = ''", [key])
        return keys

    def next_surplus_key(self, after: str) -> str | None:
        query = """SELECT min(holder) FROM items WHERE kind = 'key' AND holder >= ? AND name = ''
            AND replaces AND site NOT NULL AND file IS NULL"""
        key: str | None = self._scratch.execute(query, [after]).fetchone()[0]
        return key


def _marks_of(record: Content, *, is_log: bool) -> tuple[Kind, str, Iterable[tuple[str | bytes, int]]]:
    """A key's marks add up, so it does not matter in what order or pieces a server gives its items."""
    match record:
        case Piece() if is_log:
            events = (item for item in record.items if b'"e":' in item[2])
            return "key", record.key, ((item[0], _mark(item[2])) for item in events)
        case Piece():
            items = (
                [[each[0], float(each[1])] for each in record.items]
                if record.type == "zset"
                else record.items
            )
            return "key", record.key, [("", sum(map(_mark, items)) & 0xFFFFFFFFFFFFFFF)]
        case Entries():
            now = time.time()
            return "ledger", record.ledger, ((row[0], _mark(row[2:])) for row in record.rows if row[2] > now)
        case Version():
            return "value", record.collection, [(record.name, _mark(record.value))] * record.current
        case Audit():
            return "audit", "", ((id_, 0) for id_, _ in record.entries)
        case Item():
            return "item", holder_of_items(record.plugin, record.part), [(record.name, _mark(record.value))]
        case Rows():
            places = [record.columns.index(name) for name in record.primary_key or record.columns]
            marks = ((msgspec.msgpack.encode([row[at] for at in places]), _mark(row)) for row in record.rows)
            return "table", record.table, marks
