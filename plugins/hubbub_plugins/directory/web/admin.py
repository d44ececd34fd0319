"""Schemas, sources and their limits, dead letters, rebuilds."""

from typing import Annotated, Any

import msgspec

from hubbub import (
    Refusal,
    Route,
    documented,
    read_body,
)

from ..model.layout import MAX_FIELDS, MAX_INDEXES, Index, Layout
from ..model.values import Type
from ..store.registry import folder_id
from ..store.shared import Shared
from . import shapes
from .access import digest, for_api_key, new_key
from .reports import describe_index, describe_source

Rate = Annotated[int, msgspec.Meta(ge=0, le=10_000_000)]
MAX_WORKERS = 16


class FieldTerms(msgspec.Struct, forbid_unknown_fields=True):
    type: Type
    source: str


class IndexChanges(msgspec.Struct, forbid_unknown_fields=True):
    """A null drops a field, and `transfer` lets fields be taken from other sources. A `rate` of 0 is none."""

    fields: Annotated[dict[str, FieldTerms | None], msgspec.Meta(max_length=MAX_FIELDS)] = {}
    transfer: bool = False
    rate: Rate | None = None


class SourceChanges(msgspec.Struct, forbid_unknown_fields=True):
    """`reads` lists all the indexes that its key may read, besides those in which it owns a field."""

    reads: Annotated[list[str], msgspec.Meta(max_length=MAX_INDEXES)] | None = None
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

    @documented(
        "changeDirectoryIndex",
        body=IndexChanges,
        answer=shapes.DirectoryIndex,
        errors={409: "`type_conflict`."},
    )
    async def change_index(self, index: str) -> dict[str, Any]:
        """Make an index, add, move or drop fields, or set its rate limit."""
        changes = await read_body(IndexChanges)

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

    @documented("dropDirectoryIndex", answer={"dropped": str})
    async def drop_index(self, index: str) -> dict[str, Any]:
        """Drop an index, with its queues."""

        def edit(layout: Layout) -> Index:
            for table in (found := layout.index(index)).tables:
                layout.retire(found, table.name)
            for source in layout.sources.values():
                source.reads = [name for name in source.reads if name != index]
            return layout.indexes.pop(index)

        dropped = await self._change(edit)
        for source in dropped.sources:
            await self._shared.queue(dropped, source).destroy()
        await self._audit("directory.drop", index=index)
        return {"dropped": index}

    @documented("rebuildDirectoryIndex", answer=shapes.DirectoryIndex)
    async def rebuild(self, index: str) -> dict[str, Any]:
        """Start a rebuild."""

        def edit(layout: Layout) -> Index:
            if not (found := layout.index(index)).next_table_name:
                layout.begin_rebuild(found)
            return found

        changed = await self._change(edit)
        await self._audit("directory.rebuild", index=index)
        return await describe_index(self._shared, changed)

    @documented("replayDirectoryDeadLetters", answer={"replayed": int})
    async def replay(self, index: str, source: str) -> dict[str, Any]:
        """Queue the dead letters again, with their old versions."""
        return {"replayed": await self._clear_dead(index, source, replay=True)}

    @documented("discardDirectoryDeadLetters", answer={"discarded": int})
    async def discard(self, index: str, source: str) -> dict[str, Any]:
        """Delete the dead letters."""
        return {"discarded": await self._clear_dead(index, source, replay=False)}

    @documented("changeDirectorySource", body=SourceChanges, answer=shapes.DirectorySource)
    async def change_source(self, source: str) -> dict[str, Any]:
        """Set a source's rate limit, its workers, or the indexes that it reads."""
        changes = await read_body(SourceChanges)

        def edit(layout: Layout) -> dict[str, Any]:
            found = layout.source(source)
            found.rate = found.rate if changes.rate is None else changes.rate
            found.workers = changes.workers or found.workers
            if changes.reads is not None:
                found.reads = sorted({layout.index(name).name for name in changes.reads})
            return describe_source(source, found)

        described = await self._change(edit)
        await self._audit("directory.source", source=source, **msgspec.structs.asdict(changes))
        return described

    @documented("issueDirectoryKey", answer={"source": str, "key": str})
    async def issue_key(self, source: str) -> dict[str, Any]:
        """Give a source a new key, in place of any old one.

        The key is shown only now, since only its digest is kept.
        """
        key = new_key()
        await self._change(lambda layout: setattr(layout.ensure_source(source), "key_digest", digest(key)))
        await self._audit("directory.key", source=source)
        return {"source": source, "key": key}

    @documented("revokeDirectoryKey", answer={"source": str})
    async def revoke_key(self, source: str) -> dict[str, Any]:
        """Revoke a source's key."""
        await self._change(lambda layout: setattr(layout.source(source), "key_digest", ""))
        await self._audit("directory.revoke", source=source)
        return {"source": source}

    @documented("adoptDirectory", answer={"home": str})
    async def become_home(self) -> dict[str, Any]:
        """Make this node the home of the embedded engine."""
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
