"""Drops old tables, keeps the metrics, and logs the daily report."""

import time
from datetime import timedelta
from functools import cache

import trio
from prometheus_client import CollectorRegistry, Gauge

from ..model.layout import Layout
from ..store.query_log import today
from .context import Context

INTERVAL = 3
SHAPES_LOGGED = 10
_GAUGES = {
    "lag": ("lag_seconds", "Shows how long the oldest queued update has waited."),
    "pending": ("pending_updates", "Shows how many updates are in a source's queue."),
    "dead": ("dead_letters", "Shows how many updates could not be written."),
    "incomplete": ("incomplete", "Is 1 while an index lacks some of what a source has written."),
}


@cache
def _gauges(registry: CollectorRegistry) -> dict[str, Gauge]:
    return {
        member: Gauge(f"hubbub_directory_{name}", about, ["index", "source"], registry=registry)
        for member, (name, about) in _GAUGES.items()
    }


class Upkeep:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._shared = context.shared

    async def run(self) -> None:
        await trio.sleep(INTERVAL)
        layout = await self._shared.registry.current()
        await self._measure(layout)
        await self._report()
        for name, last_used in layout.retired.items():
            if time.time() > last_used + self._shared.settings.query_timeout:
                await self._drop(name)

    async def _measure(self, layout: Layout) -> None:
        statuses = {
            (index.name, source): (await self._shared.queue(index, source).status())._asdict()
            | {"incomplete": source in index.incomplete}
            for index in layout.indexes.values()
            for source in index.sources
        }
        for member, gauge in _gauges(self._shared.node.metrics).items():
            gauge.clear()
            for labels, status in statuses.items():
                gauge.labels(*labels).set(status[member])

    async def _report(self) -> None:
        day, query_log = today() - timedelta(days=1), self._shared.query_log
        if await query_log.claim_report(day) and (shapes := await query_log.report(day)):
            self._shared.node.log.info("the day's queries", day=str(day), shapes=shapes[:SHAPES_LOGGED])

    async def _drop(self, name: str) -> None:
        await self._context.engine.drop(name)
        await self._shared.registry.change(lambda layout: layout.retired.pop(name, None))
