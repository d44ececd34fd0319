"""Copies an index into a new table, which writers already fill too, and then switches to it."""

import time

import trio

from ..engines import EngineError, Row
from ..model.layout import ID, RANKS, Field, Index, Layout
from ..model.selection import Selection
from ..model.updates import Cell, unpack_ranks
from ..store.signals import key
from .context import Context

COPIED_AT_ONCE = 500


async def rebuild(context: Context, index: Index) -> None:
    """After an interruption, it goes on from the last page that was copied."""
    store, engine, (old, new) = context.shared.node.store, context.engine, index.tables
    progress = key(f"rebuild:{new.name}")
    await engine.refresh(old)
    while await context.holds(f"rebuild:{new.name}"):
        after = await store.call("HGET", progress, "after")
        selection = Selection(
            terms=[ID, RANKS, *old.fields], after=after and [after.decode()], count=COPIED_AT_ONCE
        )
        if not (rows := await engine.select(old, selection)):
            await engine.refresh(new)
            await context.shared.registry.change(lambda layout: _switch(layout, new.name))
            await store.call("DEL", progress)
            await trio.sleep_forever()  # the new layout ends this job
        changes = {str(row[ID]): cells for row in rows if (cells := _cells(row, old.fields))}
        for id_, failure in (await engine.write(new, changes) if changes else {}).items():
            await store.call("HSET", progress, "problem", problem := f"{id_}: {failure.reason}")
            raise EngineError(problem)
        await store.call("HSET", progress, "after", str(rows[-1][ID]), "problem", "")
        await store.call("HINCRBY", progress, "copied", len(rows))
    await trio.sleep(2)


def _cells(row: Row, fields: tuple[Field, ...]) -> list[Cell]:
    """With their ranks, so that a copy never overwrites what a writer has put there since."""
    ranks = unpack_ranks(row[RANKS])
    return [Cell.of(field, ranks[field.column], row[field]) for field in fields if field.column in ranks]


def _switch(layout: Layout, table_name: str) -> None:
    for index in layout.indexes.values():
        if index.next_table_name == table_name:
            layout.retired[index.table_name] = time.time()
            index.table_name, index.next_table_name = table_name, None
