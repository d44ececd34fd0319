"""Reads a file of users or addresses to ban."""

import re
from collections.abc import Iterator
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import click

from hubbub.kit import (
    Header,
    TableRow,
    TextFile,
    UnreadableFile,
    find_headers,
    is_json,
    parse_table,
    read_id,
    read_json_list,
    read_text_file,
    without_total,
)

HEADINGS = {
    False: ["user", "users", "user id", "username", "login", "id"],
    True: ["address", "addresses", "ip", "ip address"],
}
"""These head a column of users, and one of addresses. The likeliest is first."""
SEPARATORS = "\t,;|"
_LISTED = re.compile(r" is banned in .+ (for good|until \d)")


def read_subjects(path: Path, address: bool = False, encoding: str | None = None) -> Iterator[str]:
    """Raises UnreadableFile, which names the line."""
    file, headings = read_text_file(path, encoding=encoding), HEADINGS[address]
    for number, line in enumerate(file.lines, 1):
        if _LISTED.search(line):
            problem = f"line {number} is a sentence from `hubbub bans list`; keep only the {headings[0]}"
            raise UnreadableFile(path, problem)
    if is_json(file):
        unit, entries = "entry", list(enumerate(read_json_list(file, headings), 1))
    else:
        unit, entries = "line", list(_read_column(file, headings))
    for number, entry in entries:
        subject = entry.strip() if address or unit == "entry" else read_id(path, number, entry)
        if not _is_subject(subject, address):
            raise UnreadableFile(path, f"{unit} {number} does not name one {headings[0]}")
        yield subject


def _is_subject(text: str, address: bool) -> bool:
    if not address:
        return text.isprintable() and 0 < len(text) <= 128
    try:
        ip_address(text.removesuffix("/64") if ":" in text else text)
    except ValueError:
        return False
    return True


def _read_column(file: TextFile, headings: list[str]) -> Iterator[tuple[int, str]]:
    rows = [row for row in parse_table(file).rows if not row.cells[0].startswith("# ")]
    header = _find_header(rows, headings)
    rows, width = (header.below, len(header.row.cells)) if header else (rows, 0)
    for number, cells in without_total(rows, width, partial(click.echo, err=True)):
        if header:
            yield number, "".join(cells[header.columns[0] :][:1])
            continue
        first, *others = (cell for cell in cells if cell.strip())
        if others or set(first) & set(SEPARATORS):
            raise UnreadableFile(file.path, f"line {number} has several cells; head a column `{headings[0]}`")
        yield number, first


def _find_header(rows: list[TableRow], headings: list[str]) -> Header | None:
    for header in find_headers(rows, headings):
        titles = [row.cells[0].strip() for row in header.above]
        # Alone on its line it may be someone's id, unless it is first or under a title.
        if header.row.cells[1:] or all(" " in title for title in titles):
            return header
    return None
