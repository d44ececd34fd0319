"""Finds a table's header, under any title rows, its columns by their headings, and its total."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from .tables import TableRow

TITLE_ROWS = 10
_TOTAL = re.compile(
    r"(grand )?(totals?|sum|summe|gesamt|итого|toplam|합계|[合总總][计計])(?:[:：] ?[\d,.]*)?", re.I
)


class Header(NamedTuple):
    """A header has its `row`, the places of the wanted `columns`, and the rows `above` and `below` it."""

    row: TableRow
    columns: list[int]
    """These are the places of the columns that were asked for."""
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


def without_total(rows: list[TableRow], width: int, note: Callable[[str], object]) -> list[TableRow]:
    """Leaves out a last row such as `Total,12`, with any notes under it, and tells `note` of each.

    `width` is the header's, or 0 if there is none.
    """
    for at in reversed(range(len(rows))):
        cells = [cell for cell in map(str.strip, rows[at].cells) if cell]
        if cells and _is_total(cells, width):
            for row in rows[at:]:
                note(f"Line {row.number} is a total or a note, and is left out")
            return rows[:at]
        if len(cells) > 1 or width <= 1:
            break
    return rows


def _is_total(cells: list[str], width: int) -> bool:
    """A row that is full, and has words besides, is about someone who is called Total."""
    is_bare = len(cells) < width or not re.search(r"[^\W\d]", "".join(cells[1:]))
    # In a list with no header, the word alone is an entry like any other.
    return is_bare and bool(_TOTAL.fullmatch(cells[0]) and (width or re.search(r"\d", "".join(cells))))
