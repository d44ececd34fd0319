"""The gateway as a source: each room's live state, viewers, chat rate and stream health."""

import time
from contextlib import suppress
from typing import Any

import msgspec
import trio

from hubbub import Refusal

from ..activity import read_chat_rates
from ..model.layout import Index, Layout
from ..model.updates import Queued
from ..model.values import Type
from ..store.signals import key
from .context import Context

SOURCE = "gateway"
FIELDS: dict[str, Type] = {
    "live": "boolean",
    "viewers": "number",
    "chat_rate": "number",
    "stream_health": "keyword",
    "stream_host": "keyword",
}
OFF_AIR = ("ended", "stopped")
SILENCE_SECONDS = 35
"""A stream that is on air says so every 10 s."""
COUNTED_AT_ONCE = 200
_AT_REST = {"live": False, "viewers": 0, "chat_rate": 0}
_STREAMS = key("gateway:streams")


class _Stream(msgspec.Struct):
    room: str
    state: str
    user: str | None = None
    heard_at: float = 0


class GatewaySource:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._shared = context.shared
        self._store = context.shared.node.store

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._follow_streams)
            while True:
                await trio.sleep(self._shared.settings.gateway_interval)
                if await self._context.holds(SOURCE):
                    await self._write(await self._survey())

    async def _follow_streams(self) -> None:
        with self._shared.node.listen("video.state") as messages:
            async for message in messages:
                with suppress(msgspec.DecodeError):
                    stream = msgspec.json.decode(message, type=_Stream)
                    stream.heard_at = time.time()
                    await self._store.call("HSET", _STREAMS, stream.room, msgspec.json.encode(stream))

    async def _survey(self) -> dict[str, dict[str, Any]]:
        """The fields of each document that has an open room or a stream."""
        documents: dict[str, dict[str, Any]] = {}

        def document_of(room: str) -> dict[str, Any] | None:
            match = self._shared.settings.gateway_rooms.fullmatch(room)
            return match and documents.setdefault(next(filter(None, match.groups()), room), dict(_AT_REST))

        async def count(room: str, document: dict[str, Any]) -> None:
            viewers = await self._shared.node.count_viewers(room)
            document["viewers"] += viewers

        rates = list((await read_chat_rates(self._shared)).items())
        for start in range(0, len(rates), COUNTED_AT_ONCE):
            async with trio.open_nursery() as nursery:
                for room, rate in rates[start : start + COUNTED_AT_ONCE]:
                    if document := document_of(room):
                        document["chat_rate"] = round(document["chat_rate"] + rate, 2)
                        nursery.start_soon(count, room, document)
        for stream in await self._streams():
            if (document := document_of(stream.room)) and not document["live"]:
                document.update(live=stream.state not in OFF_AIR, stream_health=stream.state)
                document.update(stream_host=stream.user)
        return documents

    async def _streams(self) -> list[_Stream]:
        streams = [
            msgspec.json.decode(each, type=_Stream) for each in await self._store.call("HVALS", _STREAMS)
        ]
        for stream in streams:
            if time.time() > stream.heard_at + SILENCE_SECONDS:
                stream.state = stream.state if stream.state in OFF_AIR else "stopped"
                await self._store.call("HDEL", _STREAMS, stream.room)
        return streams

    async def _write(self, documents: dict[str, dict[str, Any]]) -> None:
        """Only what changed. What was last written is in the store, so a room that closes is never missed."""
        registry, name = self._shared.registry, self._shared.settings.gateway_index
        index = (await registry.current()).indexes.get(name)
        if documents and not (index and all(map(index.find, FIELDS))):
            index = await registry.change(self._declare)
        if index is None or not (own := {field.name for field in index.owned_by(SOURCE)}):
            return
        memory = key(f"gateway:written:{index.uid}")
        flat = await self._store.call("HGETALL", memory)
        written = dict(zip(map(bytes.decode, flat[::2]), map(msgspec.json.decode, flat[1::2]), strict=True))
        closed = written.keys() - documents.keys()
        if is_lost := SOURCE in index.losses:
            await self._context.begin_mending(index, SOURCE)
        changed = {id_: fields for id_, fields in documents.items() if is_lost or fields != written.get(id_)}
        updates = [
            Queued(id_, {field: value for field, value in fields.items() if field in own})
            for id_, fields in (dict.fromkeys(closed, _AT_REST) | changed).items()
        ]
        if updates:
            await self._shared.queue(index, SOURCE).push(updates)
        if changed:
            pairs = (part for id_, fields in changed.items() for part in (id_, msgspec.json.encode(fields)))
            await self._store.call("HSET", memory, *pairs)
        if closed:
            await self._store.call("HDEL", memory, *closed)
        if is_lost:
            await self._context.end_mending(index, SOURCE)

    def _declare(self, layout: Layout) -> Index:
        index = layout.ensure_index(self._shared.settings.gateway_index)
        for name, type_ in FIELDS.items():
            with suppress(Refusal):  # a field of that name stays its owner's
                layout.declare(index, name, type_, SOURCE)
        return index
