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
MENDING_INTERVAL = 1
STREAM = READER = "directory"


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
        stream = DurableStream(node.store, STREAM)
        async with stream.take(READER, Item, node.log, limit=READ_AT_ONCE, whole=True) as batch:
            items = [item for _, item in batch.items]
            if batch.missed:
                await context.shared.registry.change(partial(_note_missed, batch.missed, items))
            await _queue(context.shared, items)
        if batch.items:
            return
    await trio.sleep(LOOK_INTERVAL)


async def mend_from_plugins(context: Context) -> None:
    """Asks the plugins for everything again after a loss, and sees when it has been written."""
    await trio.sleep(MENDING_INTERVAL)
    stream = DurableStream(context.shared.node.store, STREAM)
    for index in (await context.shared.registry.current()).indexes.values():
        for source in index.losses.keys() & index.streamed:
            if not index.losses[source].mending:
                await stream.ask_again(READER)
                await context.begin_mending(index, source)
            elif await stream.has_all(READER, source):
                queue = context.shared.queue(index, source)
                await queue.wait_until_settled((await queue.status()).newest)
                await context.engine.refresh(index.tables[0])
                await context.end_mending(index, source)


def _note_missed(count: int, items: list[Item], layout: Layout) -> None:
    """What was missed may have been any plugin's, and the items after it may name a new one."""
    for name, source in {(item.index, item.source) for item in items}:
        with suppress(Refusal):
            _declare(name, source, [], layout)
    for index in layout.indexes.values():
        index.note_loss(
            index.streamed, f"the directory was away, and missed {count:,} of the plugins' updates"
        )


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
    if source not in index.streamed:
        index.streamed.append(source)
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
