"""A backup has the directory's indexes and sources. Their documents are for the sources to send again."""

import re
from collections.abc import AsyncIterator

import msgspec

from hubbub import BackupPart
from hubbub.kit import store_key

from ..model.layout import Index, Source
from .registry import Registry


def parts_of(registry: Registry) -> list[BackupPart]:
    """They are only added, since the site's index may have newer documents, and its source a new key."""

    async def save() -> AsyncIterator[tuple[str, bytes]]:
        layout = await registry.current()
        for kind, items in (("index", layout.indexes), ("source", layout.sources)):
            for name, item in items.items():
                yield f"{kind} {name}", msgspec.json.encode(item)

    async def load(label: str, value: bytes | None) -> None:
        kind, _, name = label.partition(" ")
        if kind == "index":
            index = _checked(msgspec.json.decode(value or b"", type=Index))
            await registry.change(lambda layout: layout.indexes.setdefault(name, index))
        else:
            source = msgspec.json.decode(value or b"", type=Source)
            await registry.change(lambda layout: layout.sources.setdefault(name, source))

    return [
        BackupPart("indexes and sources", policy="add", save=save, load=load),
        BackupPart(
            "queues", keys=[store_key("directory", "*"), store_key("directory:*", "*")], policy="skip"
        ),
    ]


def _checked(index: Index) -> Index:
    """These names go into the engine's SQL and URLs."""
    tables = all(re.fullmatch(r"v1_[a-z0-9_]+", table.name) for table in index.tables)
    if not (tables and all(re.fullmatch(r"f[0-9]+", field.column) for field in index.fields.values())):
        raise ValueError("an index in the backup has a table or column that the directory would not make")
    return index
