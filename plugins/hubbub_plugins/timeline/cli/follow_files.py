"""Reads a table of follows."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import dropwhile
from pathlib import Path

import click

from hubbub import Refusal, check_user_id
from hubbub.kit import Header, TableRow, UnreadableFile, find_headers, read_id, read_table, without_total

HEADINGS = (
    "follower from source src fan subscriber viewer 粉丝 关注者 user",
    "followed followee following follows to target dst friend streamer channel 被关注者 主播 user",
)
"""These head the follower's column, and the other. The likeliest is first."""
NUMBERED_ROWS = 20


def read_follows(
    path: Path, header: bool | None = None, encoding: str | None = None
) -> list[tuple[str, str]]:
    """Returns pairs of follower and followed. `header` says whether row 1 is a header, whatever its words."""
    rows = read_table(path, encoding=encoding).rows
    if all(len(row.cells) == 1 and len(row.cells[0].split()) == 2 for row in rows):  # a graph's edge list
        rows = [TableRow(number, line.split()) for number, [line] in rows]
    if header is not False and (found := _find_header(rows)):
        width, columns, rows = len(found.row.cells), found.columns, found.below
    else:
        width, columns = 2, [0, 1]
        rows = list(dropwhile(lambda row: len(row.cells) == 1 and " " in row.cells[0].strip(), rows))
        rows = rows[1:] if header or (header is None and _heads_numbers(rows)) else rows
    rows = without_total(rows, width, partial(click.echo, err=True))
    if not rows:
        raise UnreadableFile(path, "it has no follows: rows of a follower and a followed user")
    return [_read_pair(path, row, columns, width) for row in rows]


def _find_header(rows: list[TableRow]) -> Header | None:
    """Only a title may be above it."""
    header = next(find_headers(rows, *map(str.split, HEADINGS), gist=_gist), None)
    return header if header and all(map(_is_title, header.above)) else None


def _is_title(row: TableRow) -> bool:
    return len(row.cells) == 1 or any(" " in cell.strip() or cell.endswith(":") for cell in row.cells)


def _gist(heading: str) -> str:
    """`Follower ID` is `follower`, and `user_name` is `user`."""
    letters = re.sub(r"[\W_]", "", heading.lower())
    return re.sub("(?<=.)(user)?(id|name|login)?$", "", letters, count=1)


def _heads_numbers(rows: Sequence[TableRow]) -> bool:
    numeric = [[cell.strip().isdigit() for cell in row.cells] for row in rows[:NUMBERED_ROWS]]
    return len(numeric) > 1 and not any(numeric[0]) and all(map(all, numeric[1:]))


def _read_pair(path: Path, row: TableRow, columns: list[int], width: int) -> tuple[str, str]:
    if not max(columns) < len(row.cells) <= width:
        advice = "; head two columns `follower` and `followed`" * (len(row.cells) > width)
        raise UnreadableFile(
            path, f"line {row.number} does not hold one follower and one followed user{advice}"
        )
    return _read_user(path, row, columns[0]), _read_user(path, row, columns[1])


def _read_user(path: Path, row: TableRow, column: int) -> str:
    user = read_id(path, row.number, row.cells[column])
    try:
        return check_user_id(user)
    except Refusal as refusal:
        raise UnreadableFile(path, f"line {row.number}: {refusal.message}, not {user[:60]!r}") from None
