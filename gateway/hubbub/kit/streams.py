"""Items that one plugin leaves in the store for another, which may be away for a while."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec
from structlog.stdlib import BoundLogger

from ..api.node import Store
from .keys import store_key

Value = TypeVar("Value")
KEPT = 100_000

_TAKE = Path(__file__).with_suffix(".lua").read_text()
_REMOVE = """#!lua flags=allow-oom
redis.call('XACK', KEYS[1], unpack(ARGV))
redis.call('XDEL', KEYS[1], unpack(ARGV, 2))"""


def stream_key(name: str) -> str:
    return store_key(f"feed:{name}", "items")


class StreamItem(NamedTuple, Generic[Value]):
    at: int
    """This is the store's time when the item was added, in Unix milliseconds."""
    value: Value


class StreamBatch(NamedTuple, Generic[Value]):
    items: list[StreamItem[Value]]
    missed: int
    """This many were trimmed since the last batch, before the reader had finished with them."""


class DurableStream:
    """Writers and readers meet by the stream's name, and its items are JSON."""

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self._key = stream_key(name)

    async def add(self, value: object, *, kept: int = KEPT) -> None:
        """Adds an item, and trims the stream to about the last `kept`."""
        await self._store.call("XADD", self._key, "MAXLEN", "~", kept, "*", "j", msgspec.json.encode(value))

    async def now(self) -> int:
        """Returns Unix microseconds, by the clock that dates the items."""
        seconds, microseconds = await self._store.script("return redis.call('TIME')", [self._key], [])
        return int(seconds) * 10**6 + int(microseconds)

    @asynccontextmanager
    async def take(
        self,
        reader: str,
        shape: type[Value],
        log: BoundLogger,
        *,
        limit: int = 100,
        patience: float = 0,
        remove: bool = False,
    ) -> AsyncIterator[StreamBatch[Value]]:
        """Gives the items that `reader` has yet to finish. They are finished if the block ends well.

        Otherwise they come again, to any process that reads under that name, after `patience` seconds.
        With `remove`, which is for a stream's only reader, finished items are deleted.
        """
        missed, entries = await self._store.script(
            _TAKE, [self._key], [reader, limit, round(patience * 1000)]
        )
        log = log.bind(stream=self._name, reader=reader)
        if missed:
            log.warning("a reader fell behind its stream, and has missed items", missed=missed)
        items = []
        for id, fields in entries:
            try:
                value = msgspec.json.decode(fields[fields.index(b"j") + 1], type=shape)
                items.append(StreamItem(int(id.partition(b"-")[0]), value))
            except (ValueError, IndexError, RecursionError) as error:
                log.warning("an item of a stream is unreadable", id=id.decode(), problem=str(error))
        yield StreamBatch(items, missed)
        ids = [id for id, _ in entries]
        if ids and remove:
            await self._store.script(_REMOVE, [self._key], [reader, *ids])
        elif ids:
            await self._store.call("XACK", self._key, reader, *ids)
