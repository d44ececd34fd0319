"""Lists works in the order of their titles, and finds them by the beginnings of their words."""

import re
from typing import NamedTuple, Self

import sqlalchemy as sa

from hubbub import Refusal

from ..match.spelling import search_words, spell_titles
from ..records import Record
from .tables import MEMBERS, TITLES

MAX_WORDS = 20
_TITLED = TITLES.join(MEMBERS, MEMBERS.c.row_id == TITLES.c.row_id)


class Place(NamedTuple):
    """Where a work comes in a listing. As text, it is a page's `next`."""

    rank: int
    filed_as: str
    row: int

    def __str__(self) -> str:
        return f"{self.rank}.{self.row}.{self.filed_as}"

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := re.fullmatch(r"([0-9])\.([0-9]{1,18})\.([^\0]*)", text or "0.0.")):
            raise Refusal("bad_request", "give as `after` only an earlier `next`")
        return cls(int(parts[1]), parts[3], int(parts[2]))


def keep(connection: sa.Connection, row: int, record: Record | None) -> None:
    connection.execute(sa.delete(TITLES).where(TITLES.c.row_id == row))
    if record:
        spelling = spell_titles(record.title, record.aliases)
        connection.execute(sa.insert(TITLES), {"row_id": row, **spelling._asdict()})


def in_order(connection: sa.Connection, after: Place, limit: int) -> dict[int, Place]:
    """All works by id, each filed under the title of its earliest row."""
    order = TITLES.c.filed_as, TITLES.c.row_id
    earlier, its_title = MEMBERS.alias(), TITLES.alias()
    is_first = ~sa.exists().where(
        earlier.c.work == MEMBERS.c.work,
        earlier.c.row_id < MEMBERS.c.row_id,
        its_title.c.row_id == earlier.c.row_id,
    )
    query = (
        sa.select(MEMBERS.c.work, *order)
        .select_from(_TITLED)
        .where(is_first, sa.tuple_(*order) > (after.filed_as, after.row))
    )
    return {
        work: Place(0, filed_as, row)
        for work, filed_as, row in connection.execute(query.order_by(*order).limit(limit))
    }


def matching(connection: sa.Connection, title: str, after: Place, limit: int) -> dict[int, Place]:
    """The works that have every word's beginning. Whole titles come first, then those that begin so."""
    if not (words := search_words(title)[:MAX_WORDS]):
        return {}
    # Words hold only letters and digits, so LIKE has nothing to escape.
    has, phrase = TITLES.c.words.contains, " ".join(words)
    rank = sa.case((has(f"| {phrase} |"), 0), (has(f"| {phrase}"), 1), else_=2)
    found = (
        sa.select(
            MEMBERS.c.work,
            sa.func.min(rank).label("rank"),
            sa.func.min(TITLES.c.filed_as).label("filed_as"),
            sa.func.min(TITLES.c.row_id).label("row"),
        )
        .select_from(_TITLED)
        .where(*(has(f" {word}") for word in words))
        .group_by(MEMBERS.c.work)
        .subquery()
    )
    order = [found.c[name] for name in Place._fields]
    query = sa.select(found).where(sa.tuple_(*order) > tuple(after)).order_by(*order).limit(limit)
    return {work: Place(*place) for work, *place in connection.execute(query)}
