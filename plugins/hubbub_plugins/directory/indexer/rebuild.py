"""Copies an index into a new table, which writers already fill too, and then switches to it."""

from functools import partial

import trio

from ..engines import EngineError, Row
from ..model.layout import ID, RANKS, Field, Index, Layout, Table
from ..model.selection import Selection
from ..model.updates import Cell, make_cell, unpack_ranks
from ..store.signals import LEASE_SECONDS, rebuild_key
from .context import Context

COPIED_AT_ONCE = 500


async def rebuild(context: Context, index: Index) -> None:
    """After an interruption, it goes on from the last page that was copied."""
    store, (old, new) = context.shared.node.store, index.tables
    try:
        await context.engine.refresh(old)
        while await context.holds(f"rebuild:{new.name}"):
            if not await _copy_next_page(context, old, new):
                await context.engine.refresh(new)
                await store.call("EXPIRE", rebuild_key(new.name), 60)
                await context.shared.registry.change(partial(_switch, new.name))
                await trio.sleep_forever()  # the new layout ends this job
    except EngineError as error:
        await store.call("HSET", rebuild_key(new.name), "problem", str(error))
        raise
    await trio.sleep(LEASE_SECONDS / 2)


async def _copy_next_page(context: Context, old: Table, new: Table) -> bool:
    store, progress = context.shared.node.store, rebuild_key(new.name)
    after = await store.call("HGET", progress, "after")
    selection = Selection(
        terms=[ID, RANKS, *old.fields], after=after and [after.decode()], count=COPIED_AT_ONCE
    )
    if not (rows := await context.engine.select(old, selection)):
        return False
    changes = await trio.to_thread.run_sync(lambda: {str(row[ID]): _cells(row, old.fields) for row in rows})
    for id_, failure in (await context.engine.write(new, changes)).items():
        raise EngineError(f"{id_}: {failure.reason}")
    await store.call("HSET", progress, "after", str(rows[-1][ID]), "problem", "")
    await store.call("HINCRBY", progress, "copied", len(rows))
    return True


def _cells(row: Row, fields: tuple[Field, ...]) -> list[Cell]:
    """With their ranks, so that a copy never overwrites what a writer has put there since."""
    ranks = unpack_ranks(row[RANKS])
    return [make_cell(field, ranks[field.column], row[field]) for field in fields if field.column in ranks]


def _switch(table_name: str, layout: Layout) -> None:
    for index in layout.indexes.values():
        if index.next_table_name == table_name:
            layout.retire(index, index.table_name)
            index.table_name, index.format, index.next_table_name = table_name, index.next_format, None
