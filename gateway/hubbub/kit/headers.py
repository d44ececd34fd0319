"""Finds a table's header, under any title rows, and its columns by their headings."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .tables import TableRow

TITLE_ROWS = 10


class Header(NamedTuple):
    row: TableRow
    columns: list[int]
    """The place of each column that was asked for."""
    above: list[TableRow]
    below: list[TableRow]
    """It leaves out the header's repeats, which come from joining files."""


def plain_heading(heading: str) -> str:
    """Takes away the case, width, quotation marks and spacing in which one heading's spellings differ."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", heading).casefold()).strip("\"'")


def find_headers(
    rows: list[TableRow],
    *wanted: Sequence[str],
    within: int = TITLE_ROWS,
    gist: Callable[[str], str] = plain_heading,
) -> Iterator[Header]:
    """Yields each of the first rows that has a heading for every `wanted` column, the likeliest one first.

    A heading may also be someone's name or a listed word, so the caller judges which row is the header.
    """
    for at, row in enumerate(rows[:within]):
        headings = list(map(gist, row.cells))
        found = ([headings.index(name) for name in map(gist, names) if name in headings] for names in wanted)
        columns = [places[0] for places in found if places]
        if len(set(columns)) == len(wanted):
            below = [other for other in rows[at + 1 :] if other.cells != row.cells]
            yield Header(row, columns, rows[:at], below)
