"""The text of `/metrics`. Any worker may get the request, so each answers for all of a node's processes."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from prometheus_client import Metric, disable_created_metrics, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from .config import ServerConfig
from .datafolder import write_private
from .logger import FAULTS
from .metrics import RELOADED, Metrics

SHARE_INTERVAL = 2
SUPERVISOR = "supervisor"

# Read back from another process, a `_created` series is a family of its own, which would be declared twice.
disable_created_metrics()  # type: ignore[no-untyped-call]


class Exposition:
    def __init__(
        self, metrics: Metrics, config: ServerConfig, worker: int | None, background: Sequence[str]
    ) -> None:
        self._registry = metrics.registry
        self._config = config
        self._worker = worker
        self._others = [("background", plugin) for plugin in background]
        if worker is None:
            self._registry.register(RELOADED)
        else:
            # Its own file too, or a counter could go back between two scrapes.
            self._others += (("worker", str(number)) for number in range(config.workers))
            self._others.append(("worker", SUPERVISOR))

    def render(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterable[Metric]:
        families = {family.name: family for family in self._registry.collect() if self._worker is None}
        for label, value in self._others:
            for family in _read(_file(self._config, label, value)):
                samples = [
                    sample._replace(labels={**sample.labels, label: value}) for sample in family.samples
                ]
                family.samples = []
                families.setdefault(family.name, family).samples += samples
        return families.values()

    async def share(self) -> None:
        if self._worker is not None:
            file = _file(self._config, "worker", str(self._worker))
            await _share(file, partial(generate_latest, self._registry))


async def share_background(metrics: Metrics, config: ServerConfig, plugin: str) -> None:
    await _share(_file(config, "background", plugin), partial(generate_latest, metrics.of_plugins))


async def share_supervisor(config: ServerConfig) -> None:
    """The supervisor counts the faults that ended its children, and reads the settings for them all."""
    file = _file(config, "worker", SUPERVISOR)
    await _share(file, lambda: generate_latest(FAULTS) + generate_latest(RELOADED))


async def _share(file: Path, render: Callable[[], bytes]) -> None:
    written = None
    while True:
        if (text := render()) != written:
            with suppress(OSError):
                await trio.to_thread.run_sync(write_private, file, text)
                written = text
        await trio.sleep(SHARE_INTERVAL)


def _file(config: ServerConfig, label: str, value: str) -> Path:
    return config.data_dir / "metrics" / f"{label}-{value}.prom"


def _read(file: Path) -> Iterable[Metric]:
    try:
        return text_string_to_metric_families(file.read_text())
    except OSError:
        return []
