"""Takes updates that other plugins leave in a stream of the store, and declares their fields as they come."""

from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import trio

from hubbub import Refusal

from ..model.inference import fit, infer_type
from ..model.layout import Index, Layout
from ..model.updates import Queued, Version
from .context import Context

STREAM = "hb1:{feed:directory}:items"
GROUP = "directory"
LOOK_INTERVAL = 0.5
READ_AT_ONCE = 500
# There is one consumer, whichever node has the lease, so what a dead node had read is read first.
_READ = f"""
if redis.call('EXISTS', KEYS[1]) == 0 then return {{}} end
redis.pcall('XGROUP', 'CREATE', KEYS[1], '{GROUP}', '0')
for _, from in ipairs({{'0', '>'}}) do
  local read = redis.call(
    'XREADGROUP', 'GROUP', '{GROUP}', 'indexer', 'COUNT', ARGV[1], 'STREAMS', KEYS[1], from)
  if read and read[1] and #read[1][2] > 0 then return read[1][2] end
end
return {{}}
"""


class Item(msgspec.Struct):
    index: str
    source: str
    id: str | int
    version: Version | None = None
    fields: dict[str, Any] = {}
    deleted: bool = False


async def follow_feed(context: Context) -> None:
    shared, store = context.shared, context.shared.node.store
    entries = await store.script(_READ, [STREAM], [READ_AT_ONCE]) if await context.holds("feed") else []
    if not entries:
        await trio.sleep(LOOK_INTERVAL)
        return
    by_queue: dict[tuple[str, str], list[Item]] = defaultdict(list)
    for id_, parts in entries:
        try:
            item = msgspec.json.decode(dict(zip(parts[::2], parts[1::2], strict=True))[b"j"], type=Item)
            by_queue[item.index, item.source].append(item)
        except (TypeError, KeyError, ValueError, RecursionError, msgspec.DecodeError) as error:
            shared.node.log.warning("an item of the feed is unreadable", id=id_.decode(), problem=str(error))
    for (name, source), items in by_queue.items():
        try:
            index = await shared.registry.change(partial(_declare, name, source, items))
        except Refusal as refusal:
            shared.node.log.warning("items of the feed are left out", count=len(items), problem=str(refusal))
        else:
            updates = (_as_update(item, index) for item in items)
            await shared.queue(index, source).push([each for each in updates if each.fields or each.deleted])
    await store.call("XACK", STREAM, GROUP, *(id_ for id_, _ in entries))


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
