"""Schemas, sources and their limits, dead letters, rebuilds."""

import time
from typing import Annotated, Any

import msgspec

from hubbub import Refusal, Route, read_body

from ..model.layout import MAX_FIELDS, Index, Layout
from ..model.values import Type
from ..store.registry import folder_id
from ..store.shared import Shared
from .access import digest, for_api_key, new_key
from .reports import describe_index, describe_source

Rate = Annotated[int, msgspec.Meta(ge=0, le=10_000_000)]
MAX_WORKERS = 16


class _FieldTerms(msgspec.Struct, forbid_unknown_fields=True):
    type: Type
    source: str


class _IndexChanges(msgspec.Struct, forbid_unknown_fields=True):
    fields: Annotated[dict[str, _FieldTerms | None], msgspec.Meta(max_length=MAX_FIELDS)] = {}
    transfer: bool = False
    rate: Rate | None = None


class _SourceChanges(msgspec.Struct, forbid_unknown_fields=True):
    rate: Rate | None = None
    workers: Annotated[int, msgspec.Meta(ge=1, le=MAX_WORKERS)] | None = None


class AdminRoutes:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._change = shared.registry.change
        self._audit = shared.node.audit

    def routes(self) -> list[Route]:
        dead = "/indexes/<index>/sources/<source>/dead"
        return [
            for_api_key("PATCH", "/indexes/<index>", self.change_index),
            for_api_key("DELETE", "/indexes/<index>", self.drop_index),
            for_api_key("POST", "/indexes/<index>/rebuild", self.rebuild),
            for_api_key("POST", f"{dead}/replay", self.replay),
            for_api_key("DELETE", dead, self.discard),
            for_api_key("PATCH", "/sources/<source>", self.change_source),
            for_api_key("POST", "/sources/<source>/key", self.issue_key),
            for_api_key("DELETE", "/sources/<source>/key", self.revoke_key),
            for_api_key("POST", "/home", self.become_home),
        ]

    async def change_index(self, index: str) -> dict[str, Any]:
        changes = await read_body(_IndexChanges)

        def edit(layout: Layout) -> Index:
            found = layout.ensure_index(index) if any(changes.fields.values()) else layout.index(index)
            for name, terms in changes.fields.items():
                if terms:
                    layout.declare(found, name, terms.type, terms.source, transfer=changes.transfer)
                elif not found.fields.pop(found.field(name).name, None):
                    raise Refusal("bad_name", "`_id` cannot be dropped")
            found.rate = found.rate if changes.rate is None else changes.rate
            return found

        changed = await self._change(edit)
        await self._audit("directory.index", index=index, fields=list(changes.fields)[:20], rate=changes.rate)
        return await describe_index(self._shared, changed)

    async def drop_index(self, index: str) -> dict[str, Any]:
        def edit(layout: Layout) -> Index:
            layout.retired |= {table.name: time.time() for table in layout.index(index).tables}
            return layout.indexes.pop(index)

        dropped = await self._change(edit)
        for source in dropped.sources:
            await self._shared.queue(dropped, source).destroy()
        await self._audit("directory.drop", index=index)
        return {"dropped": index}

    async def rebuild(self, index: str) -> dict[str, Any]:
        def edit(layout: Layout) -> Index:
            found = layout.index(index)
            found.next_table_name = found.next_table_name or found.new_table_name()
            return found

        changed = await self._change(edit)
        await self._audit("directory.rebuild", index=index)
        return await describe_index(self._shared, changed)

    async def replay(self, index: str, source: str) -> dict[str, Any]:
        return {"replayed": await self._clear_dead(index, source, replay=True)}

    async def discard(self, index: str, source: str) -> dict[str, Any]:
        return {"discarded": await self._clear_dead(index, source, replay=False)}

    async def change_source(self, source: str) -> dict[str, Any]:
        changes = await read_body(_SourceChanges)

        def edit(layout: Layout) -> dict[str, Any]:
            found = layout.source(source)
            found.rate = found.rate if changes.rate is None else changes.rate
            found.workers = changes.workers or found.workers
            return describe_source(source, found)

        described = await self._change(edit)
        await self._audit("directory.source", source=source, rate=changes.rate, workers=changes.workers)
        return described

    async def issue_key(self, source: str) -> dict[str, Any]:
        """It replaces any earlier key. Only its digest is kept."""
        key = new_key()
        await self._change(lambda layout: setattr(layout.ensure_source(source), "key_digest", digest(key)))
        await self._audit("directory.key", source=source)
        return {"source": source, "key": key}

    async def revoke_key(self, source: str) -> dict[str, Any]:
        await self._change(lambda layout: setattr(layout.source(source), "key_digest", ""))
        await self._audit("directory.revoke", source=source)
        return {"source": source}

    async def become_home(self) -> dict[str, Any]:
        if self._shared.settings.engine_url:
            raise Refusal("bad_request", "only the embedded engine has a home")
        home = folder_id(self._shared.node)
        await self._change(lambda layout: setattr(layout, "home", home))
        await self._audit("directory.home", home=home)
        return {"home": home}

    async def _clear_dead(self, index: str, source: str, *, replay: bool) -> int:
        queue = await self._shared.find_queue(index, source)
        count = await queue.clear_dead(replay=replay)
        action = "directory.replay" if replay else "directory.discard"
        await self._audit(action, index=index, source=source, count=count)
        return count
