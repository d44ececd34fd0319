"""A run's summary as a picture."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def draw(summary: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(13, 4), layout="constrained")
    load, timeline = summary["load"], summary["timeline"]
    figure.suptitle(
        f"{load['viewers']:,} viewers, {load['rooms']:,} room(s), {load['rate']:g} lines a second"
    )
    latency, pace, fates = (figure.add_subplot(1, 3, place) for place in (1, 2, 3))

    for name, transport in summary["transports"].items():
        percentiles = transport["latency_ms"]
        latency.plot(list(percentiles), list(percentiles.values()), marker="o", label=name)
    latency.set(title="Latency from when a line was due", ylabel="ms")
    _scale_from_zero(latency)
    latency.legend()

    seconds = [each["seconds"] for each in timeline]
    pace.plot(seconds, [each["deliveries_per_second"] for each in timeline], marker=".")
    pace.set(title="Deliveries a second", xlabel="seconds")
    _scale_from_zero(pace)
    if summary["node"]:
        cpu = pace.twinx()
        cpu.plot(seconds, [each["node_cores"] for each in timeline], color="grey", linestyle="--")
        cpu.set(ylabel="the node's cores (dashed)")
        _scale_from_zero(cpu)

    counts = {name.replace("_", " "): n for name, n in summary["deliveries"].items() if name != "possible"}
    fates.bar_label(fates.barh(list(counts), list(counts.values())), fmt="{:,.0f}", padding=2)
    fates.set(title="What became of each delivery", xticks=[])
    fates.margins(x=0.25)
    fates.invert_yaxis()
    figure.savefig(path, dpi=110)


def _scale_from_zero(axes: Axes) -> None:
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
