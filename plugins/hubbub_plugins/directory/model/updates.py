"""Partial updates, and the one rule that merges them: in each field, the highest rank wins.

So the result depends neither on the order of updates nor on how often each is applied. Retries, replays,
repairs, and a rebuild's copying under live writes all rest on that.
"""

from typing import Annotated, Any, Self

import msgspec

from hubbub import Refusal

from .layout import MAX_FIELDS, Field, Index, not_owner
from .values import Value, to_stored
from .words import sort_key_of, words_of

MAX_ID_BYTES = 512  # OpenSearch's
MAX_REPAIRS = 0xFFF
Version = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Update(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    id: str | int
    fields: dict[str, Any] = {}
    version: Version | None = None
    deleted: bool = False


class Queued(Update):
    repairs: int = 0
    """Lets reconciliation outrank a wrong value of the same version."""


class Rank(msgspec.Struct, frozen=True, gc=False):
    """Its text has a fixed width, and sorts by these members in turn."""

    transfers: int
    version: int
    repairs: int
    deleted: bool

    def __str__(self) -> str:
        number = self.transfers << 76 | self.version << 12 | self.repairs
        return f"{number:022x}{'-' if self.deleted else '+'}"

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(int(text[:3], 16), int(text[3:19], 16), int(text[19:22], 16), text[22] == "-")


_DROPPED = "f" * 22 + "-"
"""The highest rank."""


class Cell(msgspec.Struct, array_like=True, gc=False):
    column: str
    rank: str
    value: Value
    words: str | None
    """None unless the field is text."""
    order: str | None = None
    """None unless the value is a string."""


def make_cell(field: Field, rank: str, value: Value) -> Cell:
    words = " ".join(words_of(str(value or ""))) if field.type == "text" else None
    return Cell(field.column, rank, value, words, sort_key_of(value) if isinstance(value, str) else None)


Changes = dict[str, list[Cell]]
"""By document."""


def unpack_ranks(packed: Any) -> dict[str, str]:
    """A document's ranks are one string, ` COLUMN=RANK` for each, which costs an engine less than a map."""
    return dict(entry.split("=") for entry in (packed or "").split())


def pack_ranks(ranks: dict[str, str]) -> str:
    return "".join([f" {column}={rank}" for column, rank in ranks.items()])


def check(update: Update, index: Index, source: str) -> list[tuple[Field, Value]]:
    """The values that the update sets. Refuses it whole if any part is not the source's to write."""
    id_ = str(update.id)
    if not 0 < len(id_.encode()) <= MAX_ID_BYTES or "\0" in id_:
        raise Refusal("bad_id", f"an id has 1-{MAX_ID_BYTES} bytes, and no zero byte")
    if update.deleted == bool(update.fields):
        raise Refusal("bad_request", 'an update has either `fields` or `"deleted": true`')
    if update.deleted:
        return [(field, None) for field in index.owned_by(source)]
    if len(update.fields) > MAX_FIELDS:
        raise Refusal("too_large", f"an update has at most {MAX_FIELDS} fields")
    values = []
    for name, given in update.fields.items():
        field = index.fields.get(name) or index.field(name)
        if field.source != source:
            raise not_owner(field, source)
        try:
            values.append((field, to_stored(field.type, given)))
        except ValueError as error:
            raise Refusal("bad_value", f"`{field.name}`: {error}", field=field.name) from None
    return values


def cells_of(update: Queued, index: Index, source: str) -> list[Cell]:
    ranks: dict[int, str] = {}
    cells = []
    for field, value in check(update, index, source):
        if (transfers := field.transfers) not in ranks:
            ranks[transfers] = str(Rank(transfers, update.version or 0, update.repairs, update.deleted))
        cells.append(make_cell(field, ranks[transfers], value))
    if update.deleted and index.columns_made > len(index.fields):
        # Or what is left of a dropped field, which nobody owns, would keep the document alive.
        cells += (Cell(column, _DROPPED, None, None) for column in index.dropped_columns)
    return cells
