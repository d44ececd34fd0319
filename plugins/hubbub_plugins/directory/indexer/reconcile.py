"""Compares a part of a source's snapshot with the same range of ids in the index, and can repair it."""

from itertools import pairwise
from operator import attrgetter
from typing import Any

import trio
from msgspec.structs import replace

from hubbub import Refusal

from ..engines import Row
from ..model.layout import ID, RANKS, Field, Index
from ..model.questions import MAX_COMPARED, SnapshotPart
from ..model.selection import ALWAYS, Compare, Selection
from ..model.updates import MAX_REPAIRS, Queued, Rank, Update, check, unpack_ranks
from ..model.values import to_shown
from .context import Context

_UNWRITTEN = Rank(transfers=0, version=0, repairs=0, deleted=True)


class Reconciliation:
    def __init__(self, context: Context, index: Index, source: str, part: SnapshotPart) -> None:
        self._context = context
        self._index = index
        self._source = source
        self._part = part
        self._fields = index.owned_by(source)
        self._queue = context.shared.queue(index, source)
        self._repairs: list[Queued] = []

    async def run(self) -> dict[str, Any]:
        """`through` is the last id compared, or None when that was the end of both."""
        part, table = self._part, self._index.tables[0]
        ids = [str(document.id) for document in part.documents]
        if any(first >= second for first, second in pairwise([part.after or "", *ids])):
            raise Refusal("bad_request", "ids must rise from behind `after`, by code point, each once")
        if part.more and not ids:
            raise Refusal("bad_request", "with `more`, there must be some documents")
        if part.after is None:
            # What is still queued is no difference.
            await self._queue.wait_until_settled((await self._queue.status()).newest)
            await self._context.engine.refresh(table)
            if part.repair:
                await self._context.begin_mending(await self._index_now(), self._source)
        through = ids[-1] if part.more else None
        selection = Selection(
            terms=[ID, RANKS, *self._fields],
            where=ALWAYS if through is None else Compare(ID, "<=", through),
            after=None if part.after is None else [part.after],
            count=MAX_COMPARED,
        )
        held = {str(row[ID]): row for row in await self._context.engine.select(table, selection)}
        if len(held) == MAX_COMPARED:
            through = max(held)
        given = {id_: each for id_, each in zip(ids, part.documents, strict=True) if id_ <= (through or id_)}
        found = await trio.to_thread.run_sync(
            lambda: [self._compare(id_, given.get(id_), held.get(id_, {})) for id_ in sorted({*given, *held})]
        )
        ticket = await self._queue.push(self._repairs) if self._repairs else None
        if part.repair and through is None and self._source in (index := await self._index_now()).losses:
            await self._context.end_mending(index, self._source)
        return {"differences": list(filter(None, found)), "through": through, "ticket": ticket}

    async def _index_now(self) -> Index:
        """Using the table may have brought a loss to light."""
        return (await self._context.shared.registry.current()).index(self._index.name)

    def _compare(self, id_: str, document: Update | None, row: Row) -> dict[str, Any] | None:
        ranks = self._ranks(row)
        present = [field for field, rank in ranks.items() if not rank.deleted]
        if document is None or document.deleted:
            kind, wrong = "extra", dict.fromkeys(present)
        else:
            kind = "different" if present else "missing"
            try:
                values = check(document, self._index, self._source)
            except Refusal as refusal:
                refusal.message = f"document {id_:.80}: {refusal.message}"
                raise
            wrong = {field: value for field, value in values if not present or value != row.get(field)}
        if not wrong:
            return None
        shown = {
            field.name: {
                "snapshot": to_shown(field.type, value),
                "index": to_shown(field.type, row.get(field)),
            }
            for field, value in wrong.items()
        }
        version = document.version if document else None
        seen = self._part.as_of if version is None else version
        newer = [field for field in wrong if seen is not None and ranks[field].version > seen]
        stale = {field: ranks[field] for field in wrong if field not in newer}
        if self._part.repair and kind != "extra":
            self._rewrite(id_, version, stale, shown)
        elif self._part.repair and not newer:
            self._repairs.append(
                _outranking(id_, version, max(stale.values(), key=attrgetter("version", "repairs")))
            )
        return {"id": id_, "kind": kind, "fields": shown, "newer": [field.name for field in newer]}

    def _ranks(self, row: Row) -> dict[Field, Rank]:
        """An earlier owner's version says nothing about this source's."""
        packed = unpack_ranks(row.get(RANKS))
        ranks = dict.fromkeys(self._fields, _UNWRITTEN)
        for field in self._fields:
            if field.column in packed:
                rank = Rank.parse(packed[field.column])
                ranks[field] = rank if rank.transfers == field.transfers else replace(rank, version=0)
        return ranks

    def _rewrite(
        self, id_: str, version: int | None, ranks: dict[Field, Rank], shown: dict[str, Any]
    ) -> None:
        by_rank: dict[Rank, dict[str, Any]] = {}
        for field, rank in ranks.items():
            by_rank.setdefault(rank, {})[field.name] = shown[field.name]["snapshot"]
        self._repairs += (_outranking(id_, version, rank, fields) for rank, fields in by_rank.items())


def _outranking(id_: str, version: int | None, rank: Rank, fields: dict[str, Any] | None = None) -> Queued:
    """It beats `rank` by as little as it can, so that any update that comes meanwhile beats it in turn."""
    if version is not None and version > rank.version:
        return Queued(id_, fields or {}, version, deleted=not fields)
    return Queued(id_, fields or {}, rank.version, not fields, min(rank.repairs + 1, MAX_REPAIRS))
