"""Runs actions on their marks. Each action's partitions are scanned apart, so none waits for another."""

from functools import partial

import trio

from hubbub import DatabaseError, StoreError
from hubbub.kit import Lease, repeat, store_key

from .context import Catalog
from .extensions import Action
from .sql import marks

POLL_SECONDS = 0.5


class Dispatcher:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._scanning: set[tuple[str, int]] = set()

    async def run(self) -> None:
        async def start_scans() -> float:
            for name, partition in await self._catalog.database.read(marks.due_partitions):
                if name in self._catalog.actions and (name, partition) not in self._scanning:
                    self._scanning.add((name, partition))
                    nursery.start_soon(self._scan, self._catalog.actions[name], partition)
            return POLL_SECONDS

        async with trio.open_nursery() as nursery:
            await repeat(self._catalog.node.log, "running actions", start_scans)

    async def _scan(self, action: Action, partition: int) -> None:
        node, lease = self._catalog.node, self._catalog.settings.lease
        key = store_key(f"catalog:actions:{action.name}:{partition}", "lease")
        try:
            await Lease(node.store, key, lease).run(partial(self._drain, action, partition))
        except (StoreError, DatabaseError) as error:
            node.log.warning("a scan stopped", action=action.name, partition=partition, error=str(error))
        finally:
            self._scanning.remove((action.name, partition))

    async def _drain(self, action: Action, partition: int) -> None:
        database = self._catalog.database
        while batch := await database.read(marks.next_due, action.name, partition):
            done, stuck = [], set()
            for mark in batch:
                if mark.row in stuck:
                    continue
                if problem := await self._attempt(action, mark):
                    stuck.add(mark.row)
                    await database.write(marks.postpone, mark, problem)
                else:
                    done.append(mark.id)
            await database.write(marks.clear, done)

    async def _attempt(self, action: Action, mark: marks.Mark) -> str | None:
        try:
            with trio.move_on_after(action.deadline):
                await action.run(mark.change)
                return None
            problem = f"it took more than {action.deadline:g} s"
        except (Exception, SystemExit) as error:
            problem = repr(error)[:500]
        self._catalog.node.log.warning("an action failed", action=action.name, row=mark.row, error=problem)
        return problem
