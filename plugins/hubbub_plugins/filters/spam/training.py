"""Makes a model's document from labelled lines."""

import math
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .document import (
    BLOCK_NUMBERS,
    HAM,
    MAX_FEATURES,
    MAX_LABELS,
    MAX_LEXICON,
    MAX_NUMBERS,
    UNIT,
    Document,
    Weight,
    check_weight,
    encode_block,
    slices,
)
from .features import MAX_WORD, Segmenter, features_of, fold, han_runs
from .learning import Row, fewest_lines, fit_labels, fit_sharpness

MAX_LINES = 200_000
CALIBRATION_FOLDS = 5
CALIBRATION_LINES = 1500
_BLOCK_ITEMS = 1000

Report = Callable[[str, int, int], None]
"""Is told a stage, how much of it is done, and its size."""


class Example(NamedTuple):
    label: str
    text: str


@dataclass(frozen=True)
class Advice:
    """What the operator adds to the examples. The words are folded."""

    stop_words: Sequence[str] = ()
    weights: Sequence[Weight] = ()


NO_ADVICE = Advice()


def report_nothing(stage: str, done: int, total: int) -> None:
    pass


def deal_folds(labels: Sequence[object], folds: int) -> list[int]:
    """A fold for each line: shuffled, the same every time, and with each label spread evenly."""
    order = list(range(len(labels)))
    random.Random(0).shuffle(order)
    order.sort(key=lambda index: str(labels[index]))
    dealt = {index: place % folds for place, index in enumerate(order)}
    return [dealt[index] for index in range(len(labels))]


def distinct(examples: Iterable[Example]) -> list[Example]:
    """Folded, sorted and without repeats: neither a file's order nor one pasted line sways a model."""
    return sorted({Example(label, folded) for label, text in examples if (folded := fold(text))})


def train(
    examples: Iterable[Example], advice: Advice = NO_ADVICE, report: Report = report_nothing
) -> Document:
    """Raises ValueError if the examples cannot make a model."""
    lines = distinct(examples)
    # Ham comes first, so that it wins a tie.
    labels = sorted({line.label for line in lines}, key=lambda label: (label != HAM, label))
    _check(lines, labels, advice)
    lexicon = _find_lexicon(lines, advice.stop_words)
    segmenter = Segmenter(advice.stop_words)
    segmenter.learn(lexicon)
    names, rows = _number_features(lines, labels, segmenter, report)

    folds = min(CALIBRATION_FOLDS, math.ceil(CALIBRATION_LINES * CALIBRATION_FOLDS / len(rows)))
    steps, done = (folds + 1) * len(labels), 0

    def advance() -> None:
        nonlocal done
        report("Learning", done := done + 1, steps)

    unseen = []
    dealt = list(zip(rows, deal_folds([row.label for row in rows], CALIBRATION_FOLDS), strict=True))
    for fold_number in range(folds):
        fits = fit_labels([row for row, at in dealt if at != fold_number], len(labels), len(names), advance)
        unseen += [(row.label, [fit.score(row) for fit in fits]) for row, at in dealt if at == fold_number]
    scale = UNIT * fit_sharpness(unseen)
    fits = fit_labels(rows, len(labels), len(names), advance)

    evidence = [(name, [round(scale * fit.evidence[at]) for fit in fits]) for at, name in enumerate(names)]
    block_size = min(_BLOCK_ITEMS // 2, BLOCK_NUMBERS // len(labels))
    return Document(
        format=1,
        labels=labels,
        lines=len(lines),
        priors=[round(scale * fit.prior) for fit in fits],
        stop_words=sorted(advice.stop_words),
        weights=list(advice.weights),
        lexicon=[encode_block(block) for block in slices(lexicon, _BLOCK_ITEMS)],
        evidence=[encode_block(dict(block)) for block in slices(evidence, block_size)],
    )


def _check(lines: Sequence[Example], labels: Sequence[str], advice: Advice) -> None:
    if len(labels) < 2:
        found = f"every line is {labels[0]!r}" if labels else "there are no lines"
        raise ValueError(f"a model needs lines of two labels or more, and {found}")
    if len(labels) > MAX_LABELS:
        raise ValueError(f"there are {len(labels):,} labels, and a model has at most {MAX_LABELS}")
    if len(lines) > MAX_LINES:
        raise ValueError(f"there are {len(lines):,} different lines, and the most is {MAX_LINES:,}")
    for weight in advice.weights:
        check_weight(weight, labels)


def _find_lexicon(lines: Sequence[Example], stop_words: Sequence[str]) -> list[str]:
    """The Chinese words of two characters or more."""
    counts = Counter[str]()
    if runs := [run for line in lines for run in han_runs(line.text)]:
        import rjieba  # loads its dictionary on import

        counts.update(word for run in runs for word in rjieba.cut(run) if 1 < len(word) <= MAX_WORD)
    stopped = {word for word in stop_words if len(word) > 1 and han_runs(word)}
    return sorted({*_commonest(counts, len(lines), MAX_LEXICON - len(stopped)), *stopped})


def _commonest(counts: Counter[str], lines: int, most: int) -> list[str]:
    fewest = fewest_lines(lines)
    frequent = sorted(name for name, count in counts.items() if count >= fewest)
    return sorted(frequent, key=counts.__getitem__, reverse=True)[:most]


def _number_features(
    lines: Sequence[Example], labels: list[str], segmenter: Segmenter, report: Report
) -> tuple[list[str], list[Row]]:
    counts = Counter[str]()
    found = []
    for done, line in enumerate(lines, 1):
        # Interned, a feature is in memory once, however many lines have it.
        found.append(list(map(sys.intern, features_of(segmenter.split(line.text)))))
        counts.update(found[-1])
        report("Counting", done, len(lines))
    names = _commonest(counts, len(lines), min(MAX_FEATURES, MAX_NUMBERS // len(labels)))
    if not names:
        raise ValueError("the lines hold nothing but stop words")
    numbers = {name: number for number, name in enumerate(names)}
    rows = []
    for line, features in zip(lines, found, strict=True):
        known = sorted([number for number in map(numbers.get, features) if number is not None])
        rows.append(Row(labels.index(line.label), known, math.sqrt(len(features) or 1)))
    return names, rows
