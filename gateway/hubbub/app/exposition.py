"""The text of `/metrics`. Any worker may get the request, so each answers for all of them."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import trio
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from ..config import ServerConfig
from ..datafolder import write_private

SHARE_INTERVAL = 2


class Exposition:
    def __init__(self, registry: CollectorRegistry, config: ServerConfig, worker: int | None) -> None:
        self._registry = registry
        self._worker = worker
        self._files = [config.data_dir / "metrics" / f"{number}.prom" for number in range(config.workers)]

    def render(self) -> bytes:
        return generate_latest(self._registry if self._worker is None else self)

    def collect(self) -> Iterable[Metric]:
        """Always from the files, this worker's own too, or a counter could go back between two scrapes."""
        families: dict[str, Metric] = {}
        for worker, file in enumerate(self._files):
            for family in _read(file):
                samples = [
                    sample._replace(labels={**sample.labels, "worker": str(worker)})
                    for sample in family.samples
                ]
                family.samples = []
                families.setdefault(family.name, family).samples += samples
        return families.values()

    async def share(self) -> None:
        while self._worker is not None:
            with suppress(OSError):
                await trio.to_thread.run_sync(
                    write_private, self._files[self._worker], generate_latest(self._registry)
                )
            await trio.sleep(SHARE_INTERVAL)


def _read(file: Path) -> Iterable[Metric]:
    try:
        return text_string_to_metric_families(file.read_text())
    except OSError:
        return []
