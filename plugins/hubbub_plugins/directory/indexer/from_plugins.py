"""Takes updates that other plugins leave in a stream of the store, and declares their fields as they come."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import trio

from hubbub import Refusal
from hubbub.kit import DurableStream

from ..model.inference import fit, infer_type
from ..model.layout import Index, Layout
from ..model.updates import Queued, Version
from ..store.shared import Shared
from .context import Context

LOOK_INTERVAL = 0.5
READ_AT_ONCE = 500


class Item(msgspec.Struct):
    index: str
    source: str
    id: str | int
    version: Version | None = None
    fields: dict[str, Any] = {}
    deleted: bool = False


async def take_from_plugins(context: Context) -> None:
    node = context.shared.node
    if await context.holds("feed"):
        stream = DurableStream(node.store, "directory")
        async with stream.take("directory", Item, node.log, limit=READ_AT_ONCE) as batch:
            await _queue(context.shared, (item for _, item in batch.items))
        if batch.items:
            return
    await trio.sleep(LOOK_INTERVAL)


async def _queue(shared: Shared, taken: Iterable[Item]) -> None:
    by_queue: dict[tuple[str, str], list[Item]] = defaultdict(list)
    for item in taken:
        by_queue[item.index, item.source].append(item)
    for (name, source), items in by_queue.items():
        try:
            index = await shared.registry.change(partial(_declare, name, source, items))
        except Refusal as refusal:
            shared.node.log.warning("items of a plugin are left out", count=len(items), problem=str(refusal))
        else:
            updates = (_as_update(item, index) for item in items)
            await shared.queue(index, source).push([each for each in updates if each.fields or each.deleted])


def _declare(name: str, source: str, items: list[Item], layout: Layout) -> Index:
    layout.ensure_source(source, index := layout.ensure_index(name))
    unknown = defaultdict(list)
    for item in items:
        for field, value in item.fields.items():
            if value is not None and not index.find(field):
                unknown[field].append(value)
    for field, values in unknown.items():
        with suppress(Refusal):  # the updates that have this field become dead letters
            layout.declare(index, field, infer_type(values), source)
    return index


def _as_update(item: Item, index: Index) -> Queued:
    fields = {}
    for name, value in () if item.deleted else item.fields.items():
        if field := index.find(name):
            fields[name] = fit(field.type, value)
        elif value is not None:
            fields[name] = value
    return Queued(item.id, fields, item.version, item.deleted)
