"""Weights from labelled pairs: logistic regression, drawn towards the weights that it starts from."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np

from .decisive import conflict
from .evidence import compare
from .linking import Pair
from .model import WEIGHTS, Model
from .profiles import Profile

PULL = 1.0
RIVAL = 0.05
"""What a wrong pair counts for when one of the two has a right partner: linking mostly settles those."""
ROUNDS = 200


def learn(start: Model, profiles: Sequence[Profile], labels: Mapping[Pair, bool]) -> Model:
    """Raises ValueError unless there are pairs of both kinds."""
    examples = list(_examples(profiles, labels))
    if len({is_same for _, is_same, _ in examples}) < 2:
        raise ValueError("learning needs pairs that are the same work, and likely pairs that are not")
    features, truth, counts = (np.array(column, float) for column in zip(*examples, strict=True))
    prior = np.array([start.bias, *(side for name in WEIGHTS for side in start.weight(name))], float)
    fitted, totals = prior.copy(), features @ prior
    for _ in range(ROUNDS):
        # Newton's method, a weight at a time, so that each can be kept from going negative.
        for column, values in enumerate(features.T):
            chances = (1 + np.tanh(totals / 2)) / 2
            slope = values @ (counts * (chances - truth)) + PULL * (fitted[column] - prior[column])
            curve = values**2 @ (counts * chances * (1 - chances)) + PULL
            step = np.clip(-slope / curve, max(-1, -fitted[column]) if column else -1, 1)
            fitted[column] += step
            totals += step * values
    bias, *sides = fitted.round(2).tolist()
    weights = dict(zip(WEIGHTS, zip(sides[::2], sides[1::2], strict=True), strict=True))
    return msgspec.structs.replace(start, bias=bias, weights=weights)


def _examples(
    profiles: Sequence[Profile], labels: Mapping[Pair, bool]
) -> Iterator[tuple[list[float], bool, float]]:
    right = [pair for pair, is_same in labels.items() if is_same]
    taken = {(one, profiles[other].site) for a, b in right for one, other in ((a, b), (b, a))}
    for (a, b), is_same in labels.items():
        if not conflict(profiles[a], profiles[b]):
            evidence = compare(profiles[a], profiles[b])
            row = [1, *(side(evidence.get(name, 0), 0) for name in WEIGHTS for side in (max, min))]
            is_rival = not is_same and ((a, profiles[b].site) in taken or (b, profiles[a].site) in taken)
            yield row, is_same, RIVAL if is_rival else 1
