"""Items that one plugin leaves in the store for another, which may be away for a while."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from structlog.stdlib import BoundLogger

from ..api.node import Argument, Store
from .keys import store_key
from .rewriting import rewrite_stream, search_stream

Value = TypeVar("Value")
KEPT = 100_000
RESEND_POLL_SECONDS = 1
ReadPage = Callable[[str], Awaitable[tuple[Iterable[object], str | None]]]

_SCRIPT = Path(__file__).with_suffix(".lua").read_text()


def stream_key(name: str) -> str:
    return store_key(f"feed:{name}", "items")


class StreamItem(NamedTuple, Generic[Value]):
    """An item has its `value`, and the Unix millisecond `at` which it was added."""

    at: int
    """This is the store's time when the item was added, in Unix milliseconds."""
    value: Value


class StreamBatch(NamedTuple, Generic[Value]):
    """A batch has `items`, and counts as `missed` those that were trimmed before the reader finished them."""

    items: list[StreamItem[Value]]
    missed: int
    """This many were trimmed since the last batch, before the reader had finished with them."""


class DurableStream:
    """Writers and readers meet by the stream's name, and its items are JSON.

    Its key is `hb1:{feed:NAME}:items`, with each item in the field `j` and a consumer group for each reader.
    Requests to send everything again are in `:requests`. Hubbub uses these streams:

    - `purges` has `{"user"}` for each purge of all rooms, for the archive.
    - `replays` has video's replays for the catalogue, with `deleted` once one is gone.
    - `modes` takes `{"room", "modes"}`, and sets a room's modes.
    - `flagged` takes `{"room", "target", "source", "reason"}`, and reports a line once for each source.
    - `directory` takes `{"index", "source", "id", "version", "fields"}`, or `deleted` in place of `fields`.
    """

    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self._key = stream_key(name)
        self._requests = store_key(f"feed:{name}", "requests")

    async def add(self, value: object, *, kept: int = KEPT) -> None:
        """Adds an item, and trims the stream to about the last `kept`."""
        await self._store.call("XADD", self._key, "MAXLEN", "~", kept, "*", "j", msgspec.json.encode(value))

    def search(self, needle: bytes) -> AsyncIterator[tuple[str, bytes]]:
        """Yields the id and JSON of each item that has these bytes."""
        return search_stream(self._store, self._key, needle)

    async def rewrite(self, needle: bytes, change: Callable[[str, bytes], bytes]) -> int:
        """Replaces the JSON of those items, leaving nothing of the old, and counts the changes."""
        return await rewrite_stream(self._store, self._key, needle, change)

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
        whole: bool = False,
    ) -> AsyncIterator[StreamBatch[Value]]:
        """Gives the items that `reader` has yet to finish. They are finished if the block ends well.

        Otherwise they come again, to any process that reads under that name, after `patience` seconds.
        With `remove`, which is for a stream's only reader, finished items are deleted.
        With `whole`, a reader that is new or has lost items asks the writers to send everything again.
        """
        request = secrets.token_hex(8) if whole else ""
        missed, entries = await self._run("take", reader, limit, round(patience * 1000), request)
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
            await self._run("remove", reader, *ids)
        elif ids:
            await self._store.call("XACK", self._key, reader, *ids)

    async def ask_again(self, reader: str) -> None:
        """Asks the writers to send everything again, for a reader that has lost its own copy."""
        await self._run("ask", reader, secrets.token_hex(8))

    async def has_all(self, reader: str, writer: str) -> bool:
        """Says whether `reader` has finished all that `writer` sent again for the latest request."""
        return bool(await self._run("has_all", writer, reader))

    async def resend(self, writer: str, read_page: ReadPage, *, kept: int = KEPT) -> float:
        """Adds a page of the writer's items, if a reader has asked and keeps up. It is a step for `repeat`.

        `read_page(after)` gives the items behind a place, which is empty at first, and the next or None.
        """
        if not (due := await self._run("due", writer, kept // 10)):
            return RESEND_POLL_SECONDS
        request, after = due
        values, onwards = await read_page(after.decode())
        for value in values:
            await self.add(value, kept=kept)
        await self._run("advance", writer, request, after, onwards or "")
        return 0

    async def _run(self, *arguments: Argument) -> Any:
        return await self._store.script(_SCRIPT, [self._key, self._requests], arguments)
