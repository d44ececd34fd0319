"""What the commands show of scores and thresholds."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import click

from hubbub.kit import echo_table

from .document import HAM
from .evaluation import Outcome, score
from .thresholds import ACTIONS, DEFAULT_FLAG

SHOWN_THRESHOLDS = (0.9, 0.99, 0.999)


def show_scores(outcomes: Sequence[Outcome]) -> None:
    labels = sorted({each.truth for each in outcomes} | {each.label for each in outcomes})
    scores = {label: score(outcomes, label) for label in labels}
    figures = {label: (each.precision, each.recall, each.f1) for label, each in scores.items()}
    overall = [(label, *_decimals(*figures[label]), f"{scores[label].lines:,}") for label in labels]
    means = map(fmean, zip(*figures.values(), strict=True))
    overall.append(("(mean)", *_decimals(*means), f"{len(outcomes):,}"))
    sure = []
    for label in (label for label in labels if label != HAM):
        for threshold in SHOWN_THRESHOLDS:
            at = score(outcomes, label, threshold)
            sure.append((label, threshold, *(_decimals(at.precision, at.recall) if at.recall else "--")))
    echo_table(("label", "precision", "recall", "F1", "lines"), overall, numeric=True)
    click.echo()
    echo_table(("category", "threshold", "precision", "recall"), sure, numeric=True)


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
