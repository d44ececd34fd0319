"""The arithmetic of training, on lines that are lists of feature numbers.

Naive Bayes gives each feature a log-likelihood ratio, and treats features as independent. A word and
its characters are not, so each ratio then gets a weight that is learnt from the lines it misjudges
(the method known as NBSVM).
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from .model import normalise

SMOOTHING = 0.5
MISTAKE_COST = 4
UNWEIGHTED_SHARE = 0.2
MAX_PASSES = 12
TOLERANCE = 0.05
SMALL_SET = 500
SHARPNESS_RANGE = (0.5, 12.0)


class Row(NamedTuple):
    label: int
    features: list[int]
    length: float


class Fit(NamedTuple):
    """One label's log odds against the rest."""

    prior: float
    evidence: list[float]

    def score(self, row: Row) -> float:
        return self.prior + _sum_at(self.evidence, row.features) / row.length


def _sum_at(values: list[float], indexes: list[int]) -> float:
    """Training spends most of its time here. `itemgetter` is fast, but gives no tuple for one index."""
    return sum(itemgetter(*indexes)(values) if len(indexes) > 1 else [values[index] for index in indexes])


def fewest_lines(lines: int) -> int:
    """What is in one line only is noise, unless the set is so small that there is little else."""
    return 1 if lines < SMALL_SET else 2


def fit_labels(rows: Sequence[Row], labels: int, size: int, advance: Callable[[], None]) -> list[Fit]:
    """`size` is the number of features. `advance` is called once for each label."""
    everywhere = _count(rows)
    fits: list[Fit] = []
    for label in range(labels):
        if labels == 2 and fits:
            fits.append(Fit(-fits[0].prior, [-each for each in fits[0].evidence]))
        else:
            inside = _count([row for row in rows if row.label == label])
            ratios = _log_ratios(inside, everywhere, size, fewest_lines(len(rows)))
            fits.append(_weigh(rows, label, ratios))
        advance()
    return fits


def _count(rows: Sequence[Row]) -> Counter[int]:
    return Counter(chain.from_iterable(row.features for row in rows))


def _log_ratios(inside: Counter[int], everywhere: Counter[int], size: int, fewest: int) -> list[float]:
    total_inside = inside.total() + SMOOTHING * size
    total_outside = everywhere.total() - inside.total() + SMOOTHING * size
    ratios = [0.0] * size
    for feature, count in everywhere.items():
        if count >= fewest:
            ours = inside.get(feature, 0)
            likelihood = (ours + SMOOTHING) / total_inside
            ratios[feature] = math.log(likelihood * total_outside / (count - ours + SMOOTHING))
    return ratios


def _weigh(rows: Sequence[Row], label: int, ratios: list[float]) -> Fit:
    """Dual coordinate descent on the squared hinge loss. A feature moves in step with its ratio."""
    strengths = list(map(abs, ratios))
    evidence, prior = [0.0] * len(ratios), 0.0
    slack = 1 / (2 * MISTAKE_COST)
    curvatures = [_sum_at(strengths, row.features) / row.length**2 + 1 + slack for row in rows]
    pulls = [0.0] * len(rows)
    shuffler = random.Random(0)
    order = list(range(len(rows)))
    for _ in range(MAX_PASSES):
        shuffler.shuffle(order)
        worst, undecided = 0.0, []
        for index in order:
            row_label, features, length = rows[index]
            side = 1 if row_label == label else -1
            margin = side * (prior + _sum_at(evidence, features) / length)
            shortfall = 1 - margin - slack * pulls[index]
            if pulls[index] or margin < 1.5:  # the rest are too far on the right side to matter again
                undecided.append(index)
            if change := max(shortfall / curvatures[index], -pulls[index]):
                worst = max(worst, abs(shortfall))
                pulls[index] += change
                prior += side * change
                step = side * change / length
                for feature in features:
                    evidence[feature] += step * strengths[feature]
        order = undecided
        if worst < TOLERANCE:
            break
    return _blend(Fit(prior, evidence), ratios)


def _blend(learnt: Fit, ratios: list[float]) -> Fit:
    """A feature that was in no misjudged line still says what naive Bayes found."""
    scale = UNWEIGHTED_SHARE * sum(map(abs, learnt.evidence)) / (sum(map(abs, ratios)) or 1)
    pairs = zip(learnt.evidence, ratios, strict=True)
    return Fit(learnt.prior, [weighted + scale * ratio for weighted, ratio in pairs])


def fit_sharpness(unseen: Sequence[tuple[int, list[float]]]) -> float:
    """The factor on scores that makes them the best probabilities for lines that were not trained on."""
    doubt = 1 / (len(unseen) + 2)  # a few lines that were all judged right do not prove certainty

    def slope(sharpness: float) -> float:
        total = 0.0
        for label, scores in unseen:
            posterior = normalise([sharpness * score for score in scores])
            total += sum(share * score for share, score in zip(posterior, scores, strict=True))
            total -= (1 - doubt) * scores[label] + doubt * sum(scores) / len(scores)
        return total

    low, high = SHARPNESS_RANGE
    while high - low > 0.01:
        middle = (low + high) / 2
        low, high = (low, middle) if slope(middle) > 0 else (middle, high)
    return low
