"""Rows of cells from text, whichever way its columns are separated and quoted."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hubbub import TextFile, UnreadableFile, read_text_file

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars", "，": "full-width commas"}
_SAMPLE = 1000
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')


class TableRow(NamedTuple):
    number: int
    cells: list[str]


def read_lines(path: Path) -> TextFile:
    file = read_text_file(path)
    for number, line in enumerate(file.lines, 1):
        if "\x00" in line:
            raise UnreadableFile(path, f"line {number} holds a zero byte; is this a text file?")
    # Files that were joined keep their byte order marks.
    return file._replace(lines=[line.removeprefix("\ufeff") for line in file.lines])


def find_separator(file: TextFile) -> str:
    """The one that most lines have. Texts are full of commas, so a tab wins if half of them have one."""
    sample = [line for line in file.lines if line.strip() and not line.startswith("#")][:_SAMPLE]
    counts = {separator: sum(separator in line for line in sample) for separator in SEPARATORS}
    if 2 * counts["\t"] >= len(sample):
        return "\t"
    firsts = [found[0] for line in sample if (found := re.search(f"[{''.join(SEPARATORS)}]", line))]
    return max(SEPARATORS, key=lambda separator: counts[separator] + firsts.count(separator))


def split_rows(file: TextFile, separator: str) -> list[TableRow]:
    """Without empty rows, comments, and empty cells at the end of a row."""
    if separator == "\t" and not _is_quoted(file):
        rows = [TableRow(number, line.split("\t")) for number, line in enumerate(file.lines, 1)]
    else:
        rows = list(_unquote(file, separator))
    for _, cells in rows:
        while cells and not cells[-1].strip():
            cells.pop()
    rows = [row for row in rows if row.cells]
    return [row for row in rows if not (row.cells[0].startswith("#") and len(row.cells) == 1)]


def _is_quoted(file: TextFile) -> bool:
    """Whether a spreadsheet wrote it. In plain `label<TAB>text`, a quotation mark is part of the text."""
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
