"""Makes each table before its first use, and notices when the engine has lost one."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import trio

from ..engines import Engine, EngineError, Failure, Row
from ..model.layout import Field, Layout, Table
from ..model.selection import Selection
from ..model.updates import Changes
from ..store.shared import Shared

CHECK_INTERVAL = 3


class Tables:
    """The layout has the birth of each table, so one that was made again is never taken for the first."""

    def __init__(self, shared: Shared, engine: Engine) -> None:
        self._shared = shared
        self._engine = engine
        self._prepared: dict[str, set[Field]] = {}

    async def write(self, table: Table, changes: Changes) -> dict[str, Failure]:
        with self._doubting(table):
            await self._prepare(table)
            failures = await self._engine.write(table, changes)
        if any(failure.may_pass for failure in failures.values()):
            self._prepared.pop(table.name, None)
        return failures

    async def select(self, table: Table, selection: Selection) -> list[Row]:
        with self._doubting(table):
            await self._prepare(table)
            return await self._engine.select(table, selection)

    async def refresh(self, table: Table) -> None:
        with self._doubting(table):
            await self._prepare(table)
            await self._engine.refresh(table)

    async def scrub(self, table: Table) -> None:
        with self._doubting(table):
            await self._prepare(table)
            await self._engine.scrub(table)

    async def drop(self, name: str) -> None:
        self._prepared.pop(name, None)
        await self._engine.drop(name)

    async def check(self) -> None:
        """Finds the loss of a table that no one is using."""
        await trio.sleep(CHECK_INTERVAL)
        for index in (await self._shared.registry.current()).indexes.values():
            for table in index.tables:
                if await self._engine.birth(table.name) != index.births.get(table.name):
                    self._prepared.pop(table.name, None)
                await self._prepare(table)

    @contextmanager
    def _doubting(self, table: Table) -> Iterator[None]:
        try:
            yield
        except EngineError:
            self._prepared.pop(table.name, None)
            raise

    async def _prepare(self, table: Table) -> None:
        if table.name in self._prepared and self._prepared[table.name].issuperset(table.fields):
            return
        await self._engine.prepare(table)
        if not (birth := await self._engine.birth(table.name)):
            raise EngineError("the table has gone as soon as it was made")
        if index := await self._shared.registry.change(partial(_note_birth, table.name, birth)):
            self._shared.node.log.warning("the engine has lost an index's data", index=index)
        self._prepared.setdefault(table.name, set()).update(table.fields)


def _note_birth(table_name: str, birth: str, layout: Layout) -> str | None:
    """Returns the name of the index that has lost its data, if one has."""
    for index in layout.indexes.values():
        if table_name == index.next_table_name and index.births.setdefault(table_name, birth) != birth:
            layout.begin_rebuild(index)
        elif table_name == index.table_name and index.births.setdefault(table_name, birth) != birth:
            index.births[table_name] = birth
            index.note_loss(index.sources, "the engine lost its data")
            return index.name
    return None
