"""A file's records, by the names of its columns."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import msgspec

from hubbub.kit import (
    Header,
    TableRow,
    UnreadableFile,
    find_headers,
    is_json,
    parse_table,
    plain_heading,
    read_json_lines,
    read_text_file,
    without_total,
)

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TITLE_ROWS = 50


class Records(NamedTuple):
    columns: list[str]
    rows: dict[int, dict[str, Any]]
    """By line. A table's values are all strings."""
    separator: str | None
    """None for JSON."""
    notes: list[str]


def find_column(wanted: str, columns: Iterable[str]) -> str | None:
    """Finds it as it is written, or else in any case and spacing."""
    near = [name for name in columns if plain_heading(name) == plain_heading(wanted)]
    return wanted if wanted in near else next(iter(near), None)


def read_records(path: Path, id_column: str, encoding: str | None) -> Records:
    file = read_text_file(path, encoding=encoding)
    if path.suffix.lower() in _JSON_SUFFIXES or is_json(file):
        return _read_json(path, file.lines)
    table = parse_table(file)
    return _read_rows(path, table.rows, table.separator, id_column)


def _read_json(path: Path, lines: list[str]) -> Records:
    def refuse(number: int, problem: object) -> NoReturn:
        raise UnreadableFile(path, f"line {number} is not one JSON object: {problem}")

    if (text := "\n".join(lines)).lstrip().startswith("["):
        try:
            rows = dict(enumerate(msgspec.json.decode(text, type=list[dict[str, Any]]), 1))
        except (msgspec.DecodeError, RecursionError) as error:
            refuse(1, error)
    else:
        rows = dict(read_json_lines(lines, refuse))
    return Records(list({name: None for row in rows.values() for name in row}), rows, None, [])


def _read_rows(path: Path, table: list[TableRow], separator: str, id_column: str) -> Records:
    table = [TableRow(number, [cell.strip() for cell in cells]) for number, cells in table]
    found = _find_header(path, table, id_column)
    header = [" ".join(name.split()) for name in found.row.cells]
    for name, count in Counter(map(str.casefold, filter(None, header))).items():
        if count > 1:
            raise UnreadableFile(path, f"{count} columns are called {name!r}")
    body, notes = _without_footer(found.below, header)
    rows = {}
    for number, cells in body:
        if any(cells[len(header) :]):
            raise UnreadableFile(
                path, f"line {number} has {len(cells)} cells, but the header has {len(header)}"
            )
        cells += [""] * (len(header) - len(cells))
        rows[number] = {name: cell for name, cell in zip(header, cells, strict=False) if name}
    for position, name in enumerate(header):
        if not name and any(cells[position] for _, cells in body):
            notes.append(f"Column {position + 1} has no name, and is left out")
    return Records(list(filter(None, header)), rows, separator, notes)


def _without_footer(body: list[TableRow], header: list[str]) -> tuple[list[TableRow], list[str]]:
    """A footer is a total, and lone cells that an empty row or the total sets apart from the table."""
    notes: list[str] = []
    if len(kept := without_total(body, len(header), notes.append)) < len(body):
        return kept, notes
    end = len(body)
    while end and len(header) > 1 and len(list(filter(None, body[end - 1].cells))) == 1:
        end -= 1
    while end < len(body) and not (end and _is_set_apart(body[end], body[end - 1])):
        end += 1
    return body[:end], [f"Line {number} is a total or a note, and is left out" for number, _ in body[end:]]


def _is_set_apart(row: TableRow, above: TableRow) -> bool:
    return row.number > above.number + "".join(above.cells).count("\n") + 1


def _find_header(path: Path, table: list[TableRow], id_column: str) -> Header:
    """It is the widest of the first rows that name the id, since a title may name it too."""
    if not table:
        raise UnreadableFile(path, "the file is empty")
    if not (named := list(find_headers(table, [id_column], within=_TITLE_ROWS))):
        widest = max(table[:_TITLE_ROWS], key=lambda row: len(row.cells))
        raise missing_column(path, id_column, widest.cells)
    return max(named, key=lambda header: len(header.row.cells))


def missing_column(path: Path, wanted: str, columns: Iterable[str]) -> UnreadableFile:
    return UnreadableFile(path, f"there is no column {wanted!r}; there are: {str(list(columns))[1:-1]:.300}")
