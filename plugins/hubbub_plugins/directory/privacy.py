"""What the node and its plugins have put in the directory about a user. A site's own sources do the rest."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import Any

import msgspec
import trio

from hubbub import Erasure, Refusal

from .model.layout import Index
from .model.questions import Ask, Query, Refresh, Scrub
from .model.updates import Queued
from .store.shared import Shared

WRITING_SECONDS = 20
REPLAYS = "videos", "catalog", "uploader"
"""An index, a source, and the field in which that names a user."""


class DirectoryData:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._hosts = shared.settings.gateway_index or "", "gateway", "stream_host"

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        for place in (self._hosts, REPLAYS):
            if index := await self._index_of(*place):
                async for document in self._naming(user, index, place[2]):
                    yield {"kind": "document", "index": index.name, "document": document}
        async for run in self._shared.query_log.slow_by(f"user:{user}"):
            yield {"kind": "query", **run}

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        erased = Counter(query=await self._shared.query_log.forget(f"user:{erasure.user}", erasure.covers))
        # The store's loss takes nothing from the engine, so all that is there by then is new.
        for place in (self._hosts, REPLAYS) if erasure.until is None else ():
            if index := await self._index_of(*place):
                erased["document"] += await self._withdraw(erasure.user, index, *place[1:])
        return erased

    async def _withdraw(self, user: str, index: Index, source: str, field: str) -> int:
        """A replay's document goes, and a room's only loses its host."""
        is_replay = (index.name, source, field) == REPLAYS
        await self._settle(index, source)
        ids = [document["_id"] async for document in self._naming(user, index, field)]
        if updates := [Queued(id_, deleted=True) if is_replay else Queued(id_, {field: None}) for id_ in ids]:
            await self._shared.queue(index, source).push(updates)
            await self._settle(index, source)
        if ids or is_replay:  # the catalogue may have had its documents deleted already
            await self._shared.relay.ask(Scrub(index.name))
        return len(ids)

    async def _settle(self, index: Index, source: str) -> None:
        queue = self._shared.queue(index, source)
        with trio.move_on_after(WRITING_SECONDS):
            await queue.wait_until_settled((await queue.status()).newest)
            await self._shared.relay.ask(Refresh(index.name))
            return
        raise Refusal("engine_unavailable", "the directory's queue is not being written", status=503)

    async def _index_of(self, name: str, source: str, field: str) -> Index | None:
        index = (await self._shared.registry.current()).indexes.get(name)
        return index if index and field in (each.name for each in index.owned_by(source)) else None

    async def _naming(self, user: str, index: Index, field: str) -> AsyncIterator[dict[str, Any]]:
        query = Query(f"SELECT _id, * FROM `{index.name}` WHERE {field} = ?", [user], page_size=100)
        while True:
            question = Ask(msgspec.Raw(msgspec.json.encode(query)), "node", "user-data")
            page = msgspec.json.decode(await self._shared.relay.ask(question))
            for row in page["rows"]:
                if row[field] == user and (field != "uploader" or row.get("site") == "replays"):
                    yield row
            if not page["cursor"]:
                return
            query.cursor = page["cursor"]
