"""The background process: all that touches an engine."""

from functools import partial

import trio

from ..engines import Engine
from ..engines.opensearch import OpenSearch
from ..engines.sqlite import SQLite
from ..model.layout import TABLE_FORMAT, Layout
from ..store.registry import CHANGED, folder_id
from ..store.shared import Shared
from .answers import answer_questions
from .context import Context, Job
from .from_plugins import mend_from_plugins, take_from_plugins
from .gateway import GatewaySource
from .rebuild import rebuild
from .tables import Tables
from .upkeep import Upkeep
from .writer import Writer

LOOK_INTERVAL = 2


async def run_indexer(shared: Shared) -> None:
    settings, node = shared.settings, shared.node
    holder = folder_id(node)
    engine: Engine = (
        OpenSearch(settings) if settings.engine_url else SQLite(node.data_dir / "index-v1.sqlite")
    )
    context = Context(shared, Tables(shared, engine), holder)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(shared.bell.listen)
        await context.repeat("layout", _Jobs(context, nursery).follow_layout)


class _Jobs:
    """Keeps the tasks running that the layout calls for."""

    def __init__(self, context: Context, nursery: trio.Nursery) -> None:
        self._context = context
        self._shared = context.shared
        self._nursery = nursery
        self._revision: int | None = None
        self._running: dict[str, trio.CancelScope] = {}

    async def follow_layout(self) -> None:
        layout = await self._shared.bell.until(CHANGED, self._changed_layout, LOOK_INTERVAL)
        embedded = not self._shared.settings.engine_url
        if embedded and layout.home is None:
            await self._shared.registry.change(self._claim_home)
            return
        if await self._shared.registry.change(_rebuild_older_tables):
            return
        # Each node's file would get only a part of the updates, so one is the home, and the others stand by.
        wanted = {} if embedded and layout.home != self._context.holder else self._wanted(layout)
        if not wanted and (self._running or self._revision is None):
            self._shared.node.log.info("another node is the embedded engine's home", home=layout.home)
        for name in self._running.keys() - wanted.keys():
            self._running.pop(name).cancel()
        for name in wanted.keys() - self._running.keys():
            self._running[name] = scope = trio.CancelScope()
            self._nursery.start_soon(self._run, name, wanted[name], scope)
        await trio.to_thread.run_sync(self._shared.registry.save, layout)
        self._revision = layout.revision

    async def _changed_layout(self) -> Layout | None:
        layout = await self._shared.registry.current()
        return None if layout.revision == self._revision else layout

    def _claim_home(self, layout: Layout) -> None:
        layout.home = layout.home or self._context.holder

    def _wanted(self, layout: Layout) -> dict[str, Job]:
        context = self._context
        jobs: dict[str, Job] = {
            "answers": partial(answer_questions, context),
            "plugins": partial(take_from_plugins, context),
            "mending": partial(mend_from_plugins, context),
            "tables": context.engine.check,
            "upkeep": Upkeep(context).run,
        }
        if self._shared.settings.gateway_index:
            jobs["gateway"] = GatewaySource(context).run
        for index in layout.indexes.values():
            for source in index.sources:
                jobs[f"write {index.name} {index.uid} {source}"] = Writer(context, index, source).write_next
            if index.next_table_name:
                jobs[f"rebuild {index.next_table_name}"] = partial(rebuild, context, index)
        return jobs

    async def _run(self, name: str, job: Job, scope: trio.CancelScope) -> None:
        with scope:
            await self._context.repeat(name, job)


def _rebuild_older_tables(layout: Layout) -> bool:
    older = [each for each in layout.indexes.values() if max(each.format, each.next_format) < TABLE_FORMAT]
    for index in older:
        layout.begin_rebuild(index)
    return bool(older)
