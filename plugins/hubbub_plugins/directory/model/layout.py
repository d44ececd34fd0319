"""The indexes, their fields and the sources: one document, which every node shares."""

import difflib
import re
import secrets
import time
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from hubbub import Refusal

from .values import STRINGS, Type

MAX_INDEXES = 100
MAX_SOURCES = 100
MAX_FIELDS = 500
MAX_FIELD_NAME = 128
MAX_TRANSFERS = 0xFFF
TABLE_FORMAT = 2
"""A table of format 1 has no sort keys."""


class Field(msgspec.Struct, frozen=True):
    name: str
    type: Type
    column: str
    """Its name in the engine, which is never used again. So no engine sees a name that a user chose."""
    source: str = ""
    transfers: int = 0

    @property
    def words_column(self) -> str:
        return f"{self.column}_words"

    @property
    def sort_key(self) -> "Field | None":
        """A field of strings has another beside it, whose order is the one that people expect."""
        return Field(self.name, "keyword", f"{self.column}_order") if self.type in STRINGS else None


ID = Field("_id", "keyword", "id")
RANKS = Field("_ranks", "keyword", "ranks")
GONE = Field("_gone", "boolean", "gone")
"""Set while all of a document's fields are deleted. It is kept, so that a late update cannot revive it."""


class Table(NamedTuple):
    """One copy of an index in the engine."""

    name: str
    fields: tuple[Field, ...]

    @property
    def columns(self) -> list[Field]:
        """The fields, and their sort keys and the id's."""
        return [*self.fields, *filter(None, (field.sort_key for field in (ID, *self.fields)))]


class Loss(msgspec.Struct):
    """The index lacks some of what a source has written, until the source has sent all of it again."""

    at: int
    cause: str
    mending: bool = False


class Index(msgspec.Struct):
    name: str
    uid: str
    table_name: str
    next_table_name: str | None = None
    fields: dict[str, Field] = {}
    sources: list[str] = []
    """All that have had a queue here."""
    columns_made: int = 0
    rate: int = 0
    format: int = 1
    next_format: int = 1
    births: dict[str, str] = {}
    """For each table, what tells it from another that the engine makes under that name."""
    streamed: list[str] = []
    """The sources whose updates come by the plugins' stream."""
    losses: dict[str, Loss] = {}

    @property
    def incomplete(self) -> list[str]:
        """The sources whose fields lack some values."""
        return [source for source in self.losses if self.owned_by(source)]

    def note_loss(self, sources: Iterable[str], cause: str) -> None:
        self.losses |= {source: Loss(time.time_ns() // 1_000_000, cause) for source in sources}

    @property
    def tables(self) -> list[Table]:
        """The one that is read and, during a rebuild, the one that will replace it. Both are written."""
        names = filter(None, (self.table_name, self.next_table_name))
        return [Table(name, tuple(self.fields.values())) for name in names]

    def find(self, name: str) -> Field | None:
        """In any case, as in MySQL."""
        if field := self.fields.get(name):
            return field
        folded = name.casefold()
        return next((each for each in (ID, *self.fields.values()) if each.name.casefold() == folded), None)

    def field(self, name: str) -> Field:
        if field := self.find(name):
            return field
        near = difflib.get_close_matches(name[:MAX_FIELD_NAME], self.fields, 1)
        hint = f"; did you mean `{near[0]}`?" if near else ""
        raise Refusal("unknown_field", f"{self.name} has no field `{name:.128}`{hint}", field=name[:128])

    def owned_by(self, source: str) -> list[Field]:
        return [field for field in self.fields.values() if field.source == source]

    @property
    def dropped_columns(self) -> set[str]:
        made = {f"f{number + 1}" for number in range(self.columns_made)}
        return made - {field.column for field in self.fields.values()}

    def new_table_name(self) -> str:
        return "_".join(["v1", *re.findall("[a-z0-9]+", self.name.lower()), secrets.token_hex(4)])


class Source(msgspec.Struct):
    key_digest: str = ""
    rate: int = 0
    workers: int = 2
    reads: list[str] = []
    """The indexes that its key reads, besides those in which it owns a field."""


class Layout(msgspec.Struct):
    revision: int = 0
    indexes: dict[str, Index] = {}
    sources: dict[str, Source] = {}
    retired: dict[str, float] = {}
    """Tables to drop, each with the time when it was last in use."""
    home: str | None = None
    """The data folder that holds the embedded engine's file."""

    def index(self, name: str) -> Index:
        if name not in self.indexes:
            known = f"there are: {', '.join(self.indexes):.200}" if self.indexes else "there are none yet"
            raise Refusal("unknown_index", f"there is no index `{name:.64}`; {known}", status=404)
        return self.indexes[name]

    def index_for(self, source: str | None, name: str) -> Index:
        """A source's key is refused alike whether or not the index exists."""
        index = self.indexes.get(name)
        if source is None or (index and (index.owned_by(source) or name in self.source(source).reads)):
            return self.index(name)
        problem = f"{source} owns no field in `{name:.64}`, and was not given it by `hubbub directory reads`"
        raise Refusal("forbidden", problem)

    def begin_rebuild(self, index: Index) -> None:
        """One that is under way is given up."""
        self.retire(index, index.next_table_name)
        index.next_table_name, index.next_format = index.new_table_name(), TABLE_FORMAT

    def retire(self, index: Index, table_name: str | None) -> None:
        if table_name:
            self.retired[table_name] = time.time()
            index.births.pop(table_name, None)

    def source(self, name: str) -> Source:
        if name not in self.sources:
            raise Refusal("not_found", f"there is no source `{name:.64}`")
        return self.sources[name]

    def ensure_index(self, name: str) -> Index:
        if name not in self.indexes:
            _check_new("index", name, len(self.indexes), MAX_INDEXES)
            index = self.indexes[name] = Index(name, secrets.token_hex(6), "", format=TABLE_FORMAT)
            index.table_name = index.new_table_name()
        return self.indexes[name]

    def ensure_source(self, name: str, index: Index | None = None) -> Source:
        if name not in self.sources:
            _check_new("source", name, len(self.sources), MAX_SOURCES)
            self.sources[name] = Source()
        if index and name not in index.sources:
            index.sources.append(name)
        return self.sources[name]

    def declare(self, index: Index, name: str, type_: Type, source: str, *, transfer: bool = False) -> None:
        """Adds a field, unless it is there just so. With `transfer`, it may be taken from another source."""
        self.ensure_source(source, index)
        field = index.find(name)
        if field is None:
            _check_field_name(index, name)
            index.columns_made += 1
            index.fields[name] = Field(name, type_, f"f{index.columns_made}", source)
        elif field is ID:
            raise Refusal("bad_name", "`_id` is the document's id, and cannot be declared")
        elif field.type != type_:
            problem = f"`{field.name}` is of type {field.type}; drop it to declare it as {type_}"
            raise Refusal("type_conflict", problem, status=409, field=field.name)
        elif field.source != source:
            if not transfer or field.transfers == MAX_TRANSFERS:
                raise not_owner(field, source)
            moved = msgspec.structs.replace(field, source=source, transfers=field.transfers + 1)
            index.fields[field.name] = moved


def not_owner(field: Field, source: str) -> Refusal:
    problem = f"the field `{field.name}` belongs to {field.source or 'the directory'}, not to {source}"
    return Refusal("not_owner", problem, status=403, field=field.name)


def _check_new(kind: str, name: str, count: int, most: int) -> None:
    if not re.fullmatch(r"[\w-]{1,64}", name):
        raise Refusal("bad_name", f"{name!r:.80} is no {kind} name: use 1-64 letters, digits, `_` or `-`")
    if count >= most:
        raise Refusal("too_many", f"there is no room for another {kind}: the most is {most}")


def _check_field_name(index: Index, name: str) -> None:
    if not (0 < len(name) <= MAX_FIELD_NAME and name.isprintable() and name == name.strip()):
        rule = f"1-{MAX_FIELD_NAME} printable characters, with no space at either end"
        raise Refusal("bad_name", f"{name!r:.140} is no field name: use {rule}")
    if len(index.fields) >= MAX_FIELDS:
        raise Refusal("too_many", f"an index has at most {MAX_FIELDS} fields")
