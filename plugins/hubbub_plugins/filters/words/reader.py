"""Reads a word list as people keep them.

The first layout that fits is used: JSON, a table with a known heading, words with numeric tags, separated
words, or a word on each line. Rows that look like a table but have no known heading are refused.
"""

import csv
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hubbub.kit import (
    TableRow,
    TextFile,
    UnreadableFile,
    find_headers,
    is_json,
    plain_heading,
    read_json_list,
    without_total,
)

from .lists import CONTROL, MAX_WORD, MAX_WORDS
from .scripts import CHINESE

SEPARATORS = "\t,;|，、；"
WORD_HEADINGS = ["word", "words", "keyword", "keywords", "term", "terms", "phrase", "phrases", "text"]
WORD_HEADINGS += ["敏感词", "关键词", "词", "词语"]
HEADING_SEARCH = 10
MAX_COLUMNS = 20
"""A lone line with more cells than this is a list of words, and no header."""
_TAGGED = re.compile(r"(\S.*?)\s(\d{1,2}(?:,\d{1,2})*)")

Row = tuple[int, str]


class UnreadableList(ValueError):
    pass


class Reading(NamedTuple):
    words: list[str]
    layout: str


def read_list(file: TextFile, *, plain: bool = False) -> Reading:
    """With `plain`, each line is one word, whatever it looks like."""
    try:
        return _read(file, plain)
    except UnreadableList as error:
        raise UnreadableFile(file.path, str(error)) from None


def _read(file: TextFile, plain: bool) -> Reading:
    rows = []
    for number, line in enumerate(file.lines, 1):
        if damage := CONTROL.search(line):
            raise UnreadableList(
                f"line {number} holds the character U+{ord(damage[0]):04X}; is the file damaged?"
            )
        line = line.strip("\ufeff ")
        if line.strip(SEPARATORS + ' "\xa0\u3000') and not re.match(r"(#|//)(\s|$)|sep=.$|```\w*$", line):
            rows.append((number, line))
    notes: list[str] = []
    if plain:
        layout, cells = "a word a line", iter(rows)
    elif is_json(file):
        layout, cells = (
            "a JSON array",
            ((rows[0][0], word) for word in read_json_list(file, WORD_HEADINGS)),
        )
    else:
        layout, cells = _find_layout(rows, notes.append)
    words: dict[str, None] = {}
    for number, cell in cells:
        if len(cell) > MAX_WORD:
            raise UnreadableList(f"line {number} has an entry of more than {MAX_WORD} characters")
        if word := " ".join(cell.split()):
            words[word] = None
    if not 0 < len(words) <= MAX_WORDS:
        raise UnreadableList(f"a list has 1 to {MAX_WORDS:,} words, and this has {len(words):,}")
    return Reading(list(words), "; ".join([layout, *map(str.lower, notes)]))


def _find_layout(rows: list[Row], note: Callable[[str], None]) -> tuple[str, Iterator[Row]]:
    top = [TableRow(number, _split(line, _separator_of(line))) for number, line in rows[:HEADING_SEARCH]]
    for (_, headings), [column], above, _ in find_headers(top, WORD_HEADINGS):
        header, *below = rows[len(above) :]
        separator = _separator_of(header[1])
        # Alone on its line, only the first can be a heading; further down it is a word like any other.
        if _heads_a_table(headings, below, separator) if headings[1:] else not above:
            body = _without_total([row for row in below if row[1] != header[1]], len(headings), note)
            layout = f"the column {headings[column].strip().casefold()!r}"
            return layout, _column(body, separator, column, len(headings))
    rows = _without_total(rows, 0, note)
    tagged = [_TAGGED.fullmatch(line) for _, line in rows]
    tags = [match[2] for match in tagged if match]
    # Tags repeat or come in lists, which tells them from the numbers in "area 51" and "route 66".
    chinese = all(CHINESE.search(match[1]) for match in tagged if match)
    if (
        tags
        and len(tags) >= 0.8 * len(rows)
        and (chinese or len(set(tags)) < len(tags) or "," in "".join(tags))
    ):
        words = (
            (number, match[1] if match else line) for (number, line), match in zip(rows, tagged, strict=True)
        )
        return "a word and its tags a line", words
    separator = max(SEPARATORS, key=lambda mark: sum(line.count(mark) for _, line in rows))
    if 2 * sum(separator in line for _, line in rows) <= len(rows):
        return "a word a line", ((number, _unquote(line)) for number, line in rows)
    table = [_split(line.rstrip(separator), separator) for _, line in rows]
    if (
        len(rows) > 1
        and len({*map(len, table)}) == 1
        and (width := len(table[0])) > 1
        and _looks_like_columns(table, separator)
    ):
        raise UnreadableList(
            f"line {rows[0][0]} starts a table of {width} columns; head the one with the words 'word', "
            "or pass --plain"
        )
    cells = (
        (number, word)
        for (number, _), row in zip(rows, table, strict=True)
        for cell in row
        for word in _split_again(cell)
    )
    return f"words separated by {separator!r}", cells


def _without_total(rows: list[Row], width: int, note: Callable[[str], None]) -> list[Row]:
    last = [TableRow(number, _split(line, _separator_of(line))) for number, line in rows[-HEADING_SEARCH:]]
    return rows[:-HEADING_SEARCH] + rows[-HEADING_SEARCH:][: len(without_total(last, width, note))]


def _separator_of(line: str) -> str:
    return max(SEPARATORS, key=line.count)


def _looks_like_columns(table: list[list[str]], separator: str) -> bool:
    repeats = any(len(set(column)) < len(table) for column in zip(*table, strict=True))
    return repeats or (len(table) > 2 and separator in "\t,;")


def _split_again(cell: str) -> list[str]:
    """Whoever types Chinese switches between the two widths of punctuation."""
    return re.split("[,;|，、；]", cell) if CHINESE.search(cell) else re.split("[，、；]", cell)


def _heads_a_table(headings: list[str], below: list[Row], separator: str) -> bool:
    """If it does not, the heading is one of many words. A table may be empty, or fill only one column."""
    table = [TableRow(number, _split(line, separator)) for number, line in below[:HEADING_SEARCH]]
    widths = {len(row.cells) for row in without_total(table, len(headings), lambda _: None)}
    is_spreadsheets = len(headings) == 2 or (separator in "\t,;" and len(headings) <= MAX_COLUMNS)
    leads = plain_heading(headings[0]) in WORD_HEADINGS
    return len(headings) in widths or (is_spreadsheets and (not widths or (widths == {1} and leads)))


def _column(rows: list[Row], separator: str, column: int, width: int) -> Iterator[Row]:
    if width == 1:
        yield from ((number, _unquote(line)) for number, line in rows)
        return
    table = csv.reader(
        (f"{line}\n" for _, line in rows), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        for cells in table:
            yield rows[table.line_num - 1][0], cells[column] if column < len(cells) else ""
    except csv.Error as error:
        raise UnreadableList(f"line {rows[table.line_num - 1][0]} is not well-formed CSV: {error}") from None


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return line.split(separator)


def _unquote(line: str) -> str:
    return line[1:-1].replace('""', '"') if len(line) > 2 and line[0] == line[-1] == '"' else line
