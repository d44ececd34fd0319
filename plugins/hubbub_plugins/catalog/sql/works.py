"""Keeps rows in their works as they change, by linking a row's neighbourhood anew."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import combinations, product
from typing import Any

import sqlalchemy as sa

from hubbub import Refusal, upsert

from ..extensions import Change
from ..match.linking import MAX_MEMBERS, Linker, Pair, is_part_of
from ..match.model import Model
from ..match.profiles import Profile, profile_of
from ..records import Key, Record
from . import postings, titles
from .marks import Marks
from .rows import Row, read_row, read_rows
from .tables import MEMBERS, ROWS, RULINGS, WORKS

_LOCK = 0x63617461
_remembered_profile = lru_cache(maxsize=1000)(profile_of)


class Works:
    def __init__(self, model: Model, marks: Marks) -> None:
        self._model = model
        self._marks = marks

    def place(self, connection: sa.Connection, key: Key) -> None:
        """Matches the row as it is now."""
        _take_turn(connection)
        if row := read_row(connection, key):
            titles.keep(connection, row.id, row.record)
            if row.record is None:
                postings.unindex(connection, row.id)
            for displaced in self._regroup(connection, row):
                self._regroup(connection, read_rows(connection, ROWS.c.id == displaced)[0])

    def merge(self, connection: sa.Connection, one: int, other: int) -> int:
        _take_turn(connection)
        (work, ours), (second, theirs) = read_work(connection, one), read_work(connection, other)
        if work != second:
            if len(ours) + len(theirs) > MAX_MEMBERS:
                raise Refusal("too_large", f"a work has at most {MAX_MEMBERS} rows")
            _rule(connection, product(ours, theirs), same=True)
            self._settle(connection, [ours + theirs])
        return read_work(connection, work)[0]

    def split(self, connection: sa.Connection, key: Key) -> int:
        """Takes a row out of its work for good, and returns its new work. The others keep the id."""
        _take_turn(connection)
        row = require_row(connection, key)
        others = [
            other for other in read_rows(connection, MEMBERS.c.work == (row.work or 0)) if other.id != row.id
        ]
        if not others:
            raise Refusal("bad_request", "this row shares its work with no other")
        connection.execute(
            sa.delete(RULINGS).where(RULINGS.c.same, (RULINGS.c.low == row.id) | (RULINGS.c.high == row.id))
        )
        _rule(connection, product([row], others), same=False)
        self._move(connection, row, _new_work(connection))
        self.place(connection, key)
        return require_row(connection, key).work or 0

    def explain(self, connection: sa.Connection, one: Key, other: Key) -> dict[str, Any]:
        a, b = require_row(connection, one), require_row(connection, other)
        ruling = _rulings(connection, [a.id, b.id]).get((min(a.id, b.id), max(a.id, b.id)))
        verdict = {
            "same_work": a.work is not None and a.work == b.work,
            "ruling": {True: "merged", False: "split", None: None}[ruling],
        }
        return self._model.explain(_profile(a), _profile(b)) | verdict

    def _regroup(self, connection: sa.Connection, row: Row) -> list[int]:
        """Returns the other rows that lost their place in a work, and may have a second best."""
        works = {row.work, *(self._near(connection, row) if row.record else ())} - {None}
        rows = {member.id: member for member in read_rows(connection, MEMBERS.c.work.in_(works))}
        rows |= {row.id: row} if row.record else {}
        profiles = {member.id: _profile(member) for member in rows.values()}
        rulings = _rulings(connection, rows)
        together = [pair for pair, same in rulings.items() if same]
        linker = Linker(self._model, profiles, together, rulings.keys() - together)
        pairs = ((a, b) for a, b in combinations(sorted(rows), 2) if rows[a].site != rows[b].site)
        groups = [[rows[member] for member in group] for group in linker.link(pairs)]
        self._settle(connection, groups, row.id)
        sizes = Counter(member.work for member in rows.values())
        return [
            first.id for first, *rest in groups if not rest and first.id != row.id and sizes[first.work] > 1
        ]

    def _near(self, connection: sa.Connection, row: Row) -> Iterable[int | None]:
        """The works that the row could join."""
        ours = _profile(row)
        for other in read_rows(connection, ROWS.c.id.in_(postings.candidates(connection, ours, row.id))):
            theirs = _profile(other)
            if self._model.score(ours, theirs) >= self._model.threshold or is_part_of(theirs, ours):
                yield other.work
            if is_part_of(ours, theirs):
                siblings = read_rows(connection, ROWS.c.id.in_(postings.candidates(connection, theirs)))
                yield from (each.work for each in (other, *siblings))

    def _settle(self, connection: sa.Connection, groups: list[list[Row]], changed: int = 0) -> None:
        """An id stays with most of its rows. Where several meet, the others come to lead to the largest."""
        heirs: dict[int, list[Row]] = {}
        for work in {row.work for group in groups for row in group if row.work}:
            # On a tie, the row that has changed is the one that leaves.
            heirs[work] = max(
                groups, key=lambda group: sum(2 - (row.id == changed) for row in group if row.work == work)
            )
        for group in groups:
            sizes = Counter(row.work for row in group)
            ids = sorted((work for work in heirs if heirs[work] is group), key=lambda id: (-sizes[id], id))
            work, *retired = ids or [_new_work(connection)]
            if retired:
                leading_there = WORKS.c.id.in_(retired) | WORKS.c.merged_into.in_(retired)
                connection.execute(sa.update(WORKS).where(leading_there).values(merged_into=work))
                # Removed rows too, which may come back.
                connection.execute(
                    sa.update(MEMBERS)
                    .where(
                        MEMBERS.c.work.in_(retired),
                        MEMBERS.c.row_id.not_in([row.id for each in groups for row in each]),
                    )
                    .values(work=work)
                )
            for row in group:
                if row.work != work:
                    self._move(connection, row, work)

    def _move(self, connection: sa.Connection, row: Row, work: int) -> None:
        move = sa.update(MEMBERS).where(MEMBERS.c.row_id == row.id) if row.work else sa.insert(MEMBERS)
        connection.execute(move, {"row_id": row.id, "work": work})
        self._marks.add(connection, row.id, Change("work", row.site, row.url, row.version, work=work))


def read_work(connection: sa.Connection, work: int) -> tuple[int, list[Row]]:
    """Its present id, which differs if it has been merged, and its rows."""
    work = connection.scalar(sa.select(WORKS.c.merged_into).where(WORKS.c.id == work)) or work
    if not (rows := read_rows(connection, MEMBERS.c.work == work)):
        raise Refusal("not_found", f"there is no work {work}")
    return work, rows


def find_works(
    connection: sa.Connection, title: str, after: str, limit: int
) -> tuple[dict[int, list[Row]], str | None]:
    """A page of works with their rows, and where the next begins. With no `title`, it lists them all."""
    start = titles.Place.parse(after)
    if title:
        places = titles.matching(connection, title, start, limit + 1)
    else:
        places = titles.in_order(connection, start, limit + 1)
    ids = list(places) if places or after or not title else _alike(connection, title)
    works: dict[int, list[Row]] = {work: [] for work in ids[:limit]}
    for row in read_rows(connection, MEMBERS.c.work.in_(works)):
        works[row.work or 0].append(row)
    following = str(places[ids[limit - 1]]) if len(places) > limit else None
    return {work: rows for work, rows in works.items() if rows}, following


def _alike(connection: sa.Connection, title: str) -> list[int]:
    """The few works that a row of this title would be compared with, the likeliest first."""
    found = postings.candidates(connection, profile_of("", Record(title)), least=0)
    rows = sorted(read_rows(connection, ROWS.c.id.in_(found)), key=lambda row: found.index(row.id))
    return list(dict.fromkeys(row.work for row in rows if row.work))


def require_row(connection: sa.Connection, key: Key) -> Row:
    if (row := read_row(connection, key)) and row.record:
        return row
    raise Refusal("not_found", f"{key[0]} has no row for {key[1]}")


def _take_turn(connection: sa.Connection) -> None:
    """Writers take turns, as SQLite's always do, or two rows of one work could miss each other."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))


def _profile(row: Row) -> Profile:
    assert row.record
    return _remembered_profile(row.site, row.record)


def _new_work(connection: sa.Connection) -> int:
    work: int = connection.execute(
        sa.insert(WORKS).values(merged_into=None).returning(WORKS.c.id)
    ).scalar_one()
    return work


def _rulings(connection: sa.Connection, rows: Collection[int]) -> dict[Pair, bool]:
    query = sa.select(RULINGS).where(RULINGS.c.low.in_(list(rows)), RULINGS.c.high.in_(list(rows)))
    return {(low, high): same for low, high, same in connection.execute(query)} if len(rows) > 1 else {}


def _rule(connection: sa.Connection, pairs: Iterable[tuple[Row, Row]], same: bool) -> None:
    insert = upsert(connection, RULINGS).on_conflict_do_update(
        index_elements=["low", "high"], set_={"same": same}
    )
    connection.execute(
        insert, [{"low": min(a.id, b.id), "high": max(a.id, b.id), "same": same} for a, b in pairs]
    )
