"""Rows of cells from text, whichever way its columns are separated and quoted."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .files import TextFile, UnreadableFile, is_json, read_text_file

SEPARATORS = "\t,;|，"
_STATED = re.compile(f"sep=([{SEPARATORS}])")
_RULE = re.compile(r"[-= ]+|```\w*")
_REFORMATTED = re.compile(r"\d+\.0+|\d([.,]\d+)?[eE]\+\d+|\d{1,3}([.,]\d{3})+")
_SAMPLE = 1000
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


class TableRow(NamedTuple):
    """A row has the `number` of its line in the file, and its `cells`."""

    number: int
    cells: list[str]


class Table(NamedTuple):
    """`rows` has no empty rows, no `#` comments or ruled lines, and no empty cells at the end of a row."""

    rows: list[TableRow]
    separator: str
    encoding: str


def read_table(path: Path, content: bytes | None = None, *, encoding: str | None = None) -> Table:
    """Reads a CSV or TSV file, as `read_text_file` takes it. Raises UnreadableFile."""
    return parse_table(read_text_file(path, content, encoding=encoding))


def parse_table(file: TextFile) -> Table:
    """Split a `TextFile` into a `Table`, as `read_table` does."""
    if is_json(file):
        raise UnreadableFile(file.path, "this is JSON, and a table is needed; save it as CSV")
    for number, line in enumerate(file.lines, 1):
        if "\x00" in line:
            raise UnreadableFile(file.path, f"line {number} holds a zero byte; is this a text file?")
    # Files that were joined keep their byte order marks.
    lines = [line.removeprefix("\ufeff") for line in file.lines]
    if stated := lines and _STATED.fullmatch(lines[0]):
        lines[0] = ""
    file = file._replace(lines=lines)
    separator = stated[1] if stated else _find_separator(file)
    return Table(_split_rows(file, separator), separator, file.encoding)


def read_id(path: Path, number: int, cell: str) -> str:
    """Refuses an id that a spreadsheet took for a number and rewrote, since it may now be another's."""
    if _REFORMATTED.fullmatch(text := cell.strip()):
        raise UnreadableFile(path, f"line {number}: {text} is a formatted number; save the ids as text")
    return text


def _find_separator(file: TextFile) -> str:
    """It is the one that most lines have. Texts are full of commas, so a tab wins if half have one."""
    sample = [line for line in file.lines if line.strip() and not line.startswith("#")][:_SAMPLE]
    counts = {separator: sum(separator in line for line in sample) for separator in SEPARATORS}
    if 2 * counts["\t"] >= len(sample):
        return "\t"
    firsts = [found[0] for line in sample if (found := re.search(f"[{SEPARATORS}]", line))]
    return max(SEPARATORS, key=lambda separator: counts[separator] + firsts.count(separator))


def _split_rows(file: TextFile, separator: str) -> list[TableRow]:
    if separator == "\t" and not _is_quoted(file):
        rows = [TableRow(number, line.split("\t")) for number, line in enumerate(file.lines, 1)]
    else:
        rows = list(_unquote(file, separator))
    for _, cells in rows:
        while cells and not cells[-1].strip():
            cells.pop()
    rows = [row for row in rows if row.cells and not _RULE.fullmatch(" ".join(row.cells))]
    return [row for row in rows if not (row.cells[0].startswith("#") and len(row.cells) == 1)]


def _is_quoted(file: TextFile) -> bool:
    """Says whether a spreadsheet wrote it. In plain `label<TAB>text`, a quotation mark is text."""
    text = "\n".join(file.lines)
    if any("\n" in cell and "\t" in cell for cell in _QUOTED.findall(text)):
        return False
    cells = re.split("[\t\n]", _QUOTED.sub('"', text))
    return all(cell == '"' or '"' not in cell for cell in cells) and text.count('"') % 2 == 0


def _unquote(file: TextFile, separator: str) -> Iterator[TableRow]:
    reader = csv.reader((f"{line}\n" for line in file.lines), delimiter=separator, strict=True)
    number = 1
    try:
        for cells in reader:
            yield TableRow(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise UnreadableFile(file.path, f"line {number} is not valid CSV: {error}") from None
