"""What the commands show: progress, and tables."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from statistics import fmean
from typing import Any

from rich.console import Console
from rich.progress import Progress, TaskID
from rich.table import Column, Table

from .document import HAM
from .evaluation import Outcome, score
from .thresholds import ACTIONS, DEFAULT_FLAG
from .training import Report, report_nothing

SHOWN_THRESHOLDS = (0.9, 0.99, 0.999)


@contextmanager
def progress() -> Iterator[Report]:
    """A bar for each stage on stderr, if that is a terminal."""
    console = Console(stderr=True)
    if not console.file.isatty():
        yield report_nothing
        return
    with Progress(console=console, transient=True) as bars:
        tasks: dict[str, TaskID] = {}

        def report(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield report


def show_scores(outcomes: Sequence[Outcome]) -> None:
    labels = sorted({each.truth for each in outcomes} | {each.label for each in outcomes})
    scores = {label: score(outcomes, label) for label in labels}
    figures = {label: (each.precision, each.recall, each.f1) for label, each in scores.items()}
    overall = _table("label", "precision", "recall", "F1", "lines")
    for label in labels:
        overall.add_row(label, *_decimals(*figures[label]), f"{scores[label].lines:,}")
    means = map(fmean, zip(*figures.values(), strict=True))
    overall.add_row("(mean)", *_decimals(*means), f"{len(outcomes):,}")
    sure = _table("category", "threshold", "precision", "recall")
    for label in (label for label in labels if label != HAM):
        for threshold in SHOWN_THRESHOLDS:
            at = score(outcomes, label, threshold)
            sure.add_row(label, str(threshold), *_decimals(at.precision, at.recall) if at.recall else "--")
    Console().print(overall, "", sure)


def _table(first: str, *others: str) -> Table:
    return Table(first, *(Column(head, justify="right") for head in others), box=None, pad_edge=False)


def _decimals(*figures: float) -> list[str]:
    return [f"{figure:.3f}" for figure in figures]


def describe_thresholds(stored: Mapping[str, Any]) -> Iterator[str]:
    thresholds = stored["thresholds"]
    if all("room" in each or "category" in each for each in thresholds):
        default = f"flag from {DEFAULT_FLAG}" if HAM in stored["labels"] else "off, as the model has no ham"
        yield f"  by default: {default}"
    for each in thresholds:
        actions = ", ".join(f"{action} from {each[action]}" for action in ACTIONS if action in each)
        yield f"  {each.get('category', 'any spam')} in {each.get('room', 'any room')}: {actions or 'off'}"
