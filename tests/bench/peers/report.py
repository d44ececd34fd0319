"""Medians and ratios from the side-by-side benchmark's record, as tables and as a plot."""

import statistics

from hubbub.kit.terminal import echo_table

BUSY_CORES = 0.85
HEADINGS = {
    "delivered": "delivered",
    "accepted": "accepted",
    "cpu_us_per_delivery": "CPU µs a delivery",
    "cores": "cores",
    "idle_cores": "idle cores",
    "p50_ms": "p50 ms",
    "p99_ms": "p99 ms",
    "kib_per_viewer": "KiB a viewer",
    "cpu_us_per_join": "CPU µs a join",
    "accepted_per_cpu_second": "lines a CPU-second",
    "bytes_down_per_viewer_second": "B/s down",
    "bytes_up_per_viewer_second": "B/s up",
    "generator_cores": "generator",
}
SHARES = ("delivered", "accepted", "generator_cores")


def summarise(case):
    """Adds `medians`, and the first entrant's `ratios` to each of the others."""
    medians = case["medians"] = {
        entrant: {figure: _median(run.get(figure) for run in runs) for figure in HEADINGS}
        for entrant, runs in case["runs"].items()
    }
    first, *others = medians
    case["ratios"] = {
        other: {
            figure: medians[first][figure] / medians[other][figure]
            for figure in case["figures"]
            if figure not in SHARES and medians[first][figure] and medians[other][figure]
        }
        for other in others
    }


def _median(values):
    known = [value for value in values if value is not None]
    return statistics.median(known) if known else None


def format_figure(figure, value):
    if value is None:
        return "-"
    if figure in SHARES:
        return f"{value:.1%}"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_tables(record):
    for name, case in record["cases"].items():
        figures, first = [*case["figures"], "generator_cores"], next(iter(case["medians"]))
        rows = [
            [entrant, *(format_figure(figure, medians[figure]) for figure in figures)]
            for entrant, medians in case["medians"].items()
        ]
        rows += [
            [f"{first} ÷ {other}", *(f"{ratios[x]:.2f}" if x in ratios else "" for x in figures)]
            for other, ratios in case["ratios"].items()
        ]
        print(f"\n{name}: {case['viewers']:,} viewers, {case['rooms']:,} room(s), {case['rate']:,} lines/s")
        echo_table(["", *(HEADINGS[figure] for figure in figures)], rows, numeric=True)
        for entrant, runs in case["runs"].items():
            if inexact := sum(not run.get("exact", True) for run in runs):
                print(
                    f"{entrant}: in {inexact} of {len(runs)} runs, some viewer did not get exactly its lines"
                )
            if case["medians"][entrant]["generator_cores"] > BUSY_CORES:
                print(f"{entrant}: the generator was nearly saturated, so the latency is partly its own")


def draw(record, path):
    from matplotlib.figure import Figure

    plotted = {
        name: [figure for figure in case["figures"] if figure not in (*SHARES, "p50_ms")]
        for name, case in record["cases"].items()
    }
    columns = max(map(len, plotted.values()))
    sheet = Figure(figsize=(3.4 * columns + 1, 1.5 * len(plotted) + 0.3), layout="constrained")
    for row, (name, figures) in enumerate(plotted.items()):
        medians = record["cases"][name]["medians"]
        labels = [
            entrant if each["delivered"] in (None, 1) else f"{entrant} ({each['delivered']:.1%} delivered)"
            for entrant, each in medians.items()
        ]
        colours = ["#d9480f" if entrant.startswith("hubbub") else "#868e96" for entrant in medians]
        for column, figure in enumerate(figures):
            axes = sheet.add_subplot(len(plotted), columns, row * columns + column + 1)
            values = [each[figure] for each in medians.values()]
            bars = axes.barh(labels, [value or 0 for value in values], color=colours)
            axes.bar_label(bars, [format_figure(figure, value) for value in values], padding=3)
            axes.set_title(f"{name}: {HEADINGS[figure]}", loc="left", fontsize=10)
            axes.tick_params(left=False, labelleft=not column, bottom=False, labelbottom=False)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
            axes.margins(x=0.25)
            axes.invert_yaxis()
    sheet.savefig(path, dpi=100)
