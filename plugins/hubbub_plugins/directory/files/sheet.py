"""A file's rows as updates. All of it is checked before any is sent."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from hubbub import UnreadableFile

from ..model.updates import MAX_ID_BYTES
from ..model.values import Type
from ..sdk import Update
from .columns import Column, Doubt
from .records import Records, find_column, missing_column, read_records
from .spellings import is_rounded, read_number

_OPTIONS = {"number": "--decimal . or --decimal ,", "date": "--dates dmy or --dates mdy"}


@dataclass(frozen=True, kw_only=True)
class Options:
    id_column: str
    version_column: str | None = None
    source: str = ""
    declared: dict[str, Any] = field(default_factory=dict)
    """The index's fields by name, as the node describes them."""
    types: dict[str, Type] = field(default_factory=dict)
    infer: bool = True
    decimal: str | None = None
    dates: str | None = None
    encoding: str | None = None


class Sheet(NamedTuple):
    types: dict[str, Type]
    documents: list[Update]
    notes: list[str]


def read_sheet(path: Path, options: Options) -> Sheet:
    return _Reading(path, options, read_records(path, options.id_column, options.encoding)).sheet()


class _Reading:
    def __init__(self, path: Path, options: Options, records: Records) -> None:
        self._path = path
        self._options = options
        self._records = records
        self._id = self._named(options.id_column)
        self._version = options.version_column and self._named(options.version_column)
        self._stated = {self._named(name): type_ for name, type_ in options.types.items()}

    def sheet(self) -> Sheet:
        rows, declared = self._records.rows, self._options.declared
        if not rows:
            raise UnreadableFile(self._path, "there are no rows below the header")
        if self._records.separator:
            self._respell_ids()
        ids = {line: self._read_id(line, row.get(self._id)) for line, row in rows.items()}
        types, columns = dict[str, Type](), dict[str, Column]()
        for name in self._records.columns:
            known = self._field_of(name)
            if self._is_wanted(name, known):
                cells = {line: row[name] for line, row in rows.items() if name in row}
                columns[known or name] = column = Column(
                    name, cells, from_table=bool(self._records.separator)
                )
                stated = self._stated.get(name) or (declared[known]["type"] if known else None)
                types[known or name] = stated or self._infer(column, ids)
        if not types:
            raise UnreadableFile(self._path, "there is no column to load but the id")
        fields: dict[int, dict[str, Any]] = {line: {} for line in rows}
        for name, values in self._convert(columns, types).items():
            for line, value in values.items():
                fields[line][name] = value
        return Sheet(types, self._merge(ids, fields), self._records.notes)

    def _named(self, wanted: str) -> str:
        if not (name := find_column(wanted, self._records.columns)):
            raise missing_column(self._path, wanted, self._records.columns)
        return name

    def _field_of(self, name: str) -> str | None:
        known = find_column(name, self._options.declared)
        return known if known == name or known not in self._records.columns else None

    def _is_wanted(self, name: str, field_name: str | None) -> bool:
        """The id's column is a field too, unless it is another source's, or may not be added."""
        options = self._options
        if name in (self._version, "_id"):
            return False
        if name == self._id:
            return options.declared[field_name]["source"] == options.source if field_name else options.infer
        if not (field_name or options.infer):
            raise UnreadableFile(self._path, f"the index has no field `{name}`")
        return True

    def _infer(self, column: Column, ids: dict[int, str]) -> Type:
        """Ids are numbers only if each would be written the same again."""
        if column.name != self._id:
            with self._naming(column):
                return column.infer()
        is_number = all(re.fullmatch("0|[1-9][0-9]{0,14}", id_) for id_ in ids.values())
        was_quoted = any(isinstance(row[self._id], str) for row in self._records.rows.values())
        return "number" if is_number and (self._records.separator or not was_quoted) else "text"

    def _convert(self, columns: dict[str, Column], types: dict[str, Type]) -> dict[str, dict[int, Any]]:
        fitting = {name: columns[name].spellings(type_) for name, type_ in types.items() if type_ in _OPTIONS}
        converted = {}
        for name, column in columns.items():
            others = {
                each[0] for other, each in fitting.items() if len(each) == 1 and types[other] == types[name]
            }
            with self._naming(column):
                spelling = self._spelling(column, types[name], fitting.get(name, [""]), others)
                converted[name] = column.convert(types[name], spelling)
            if types[name] == "date" and (serial := column.first_serial()):
                example = f"{serial[1]} is {converted[name][serial[0]]:.10}"
                self._records.notes.append(f"The numbers in {column.name!r} are read as dates: {example}")
        return converted

    @contextmanager
    def _naming(self, column: Column) -> Iterator[None]:
        try:
            yield
        except Doubt as doubt:
            raise UnreadableFile(self._path, f"line {doubt.line}, column {column.name!r}: {doubt}") from None

    def _spelling(self, column: Column, type_: Type, fitting: list[str], in_other_columns: set[str]) -> str:
        if stated := {"number": self._options.decimal, "date": self._options.dates}.get(type_):
            return stated
        if len(fitting) == 1 or not (ambiguous := column.first_ambiguous(type_)):
            return fitting[0]
        if len(in_other_columns) == 1:
            return in_other_columns.pop()
        # Where the decimal mark is a comma, a spreadsheet parts its cells with semicolons.
        (line, text), separator = ambiguous, self._records.separator
        if type_ == "number" and (separator == "," or (separator != ";" and "," not in text)):
            return "."
        raise Doubt(line, f"{text!r} can be read in two ways; pass {_OPTIONS[type_]}")

    def _respell_ids(self) -> None:
        """Whole numbers that were saved as 1,001 or 1001.0 must name the same documents as 1001."""
        texts = {line: row[self._id] for line, row in self._records.rows.items()}
        if all(map(str.isdecimal, texts.values())) or not all(
            text[:1].isdecimal() for text in texts.values()
        ):
            return
        for line, text in texts.items():
            if is_rounded(text):
                problem = f"line {line}: the id {text} may have lost digits; save its column as text"
                raise UnreadableFile(self._path, problem)
        for mark in self._options.decimal or (",." if self._records.separator == ";" else ".,"):
            numbers = {line: read_number(text, mark) for line, text in texts.items()}
            whole = {
                line: str(int(each)) for line, each in numbers.items() if each is not None and each % 1 == 0
            }
            if len(whole) == len(texts):
                self._records.notes.append(f"The ids in {self._id!r} are read as whole numbers")
                for line, id_ in whole.items():
                    self._records.rows[line][self._id] = id_
                return

    def _read_id(self, line: int, cell: Any) -> str:
        if type(cell) not in (str, int) or not 0 < len(str(cell).encode()) <= MAX_ID_BYTES:
            problem = f"line {line} needs an id of 1-{MAX_ID_BYTES} bytes in {self._id!r}, not {cell!r:.60}"
            raise UnreadableFile(self._path, problem)
        return str(cell)

    def _merge(self, ids: dict[int, str], fields: dict[int, dict[str, Any]]) -> list[Update]:
        """Rows with the same id are one document, in which the later row or version wins."""
        versions = {line: self._read_version(line) for line in ids}
        documents: dict[str, Update] = {}
        repeats = []
        for line in sorted(ids, key=lambda line: versions[line] or 0):
            if earlier := documents.get(id_ := ids[line]):
                repeats.append(line)
                fields[line] = {**earlier.fields, **fields[line]}
            if fields[line]:
                documents[id_] = Update(id_, fields[line], versions[line])
        if repeats:
            example = f"such as {ids[repeats[0]]!r} on line {repeats[0]}"
            self._records.notes.append(f"{len(repeats):,} rows repeat an id, {example}; the later one wins")
        return list(documents.values())

    def _read_version(self, line: int) -> int | None:
        if not self._version:
            return None
        text = str(self._records.rows[line].get(self._version))
        if not re.fullmatch("[0-9]{1,19}", text) or int(text) >= 2**63:
            raise UnreadableFile(self._path, f"line {line}: a version is a whole number, not {text!r:.60}")
        return int(text)
