"""score = decisive features x the year's tolerance x a weighted sum of the rest, squeezed into 0 to 1.

The default weights were fitted on half of the works of the anime and films sets, then rounded, and made
warier of different directors and of titles that share little. `region` and `duration` had no data to fit.
"""

import math
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from .decisive import conflict
from .evidence import compare
from .profiles import Profile

Weight = tuple[float, float]
"""What full agreement adds, and what full disagreement takes away."""

WEIGHTS: dict[str, Weight] = {
    "title": (6, 0),
    "aliases": (6.5, 0),
    "spelling": (0.5, 0),
    "subtitle": (2, 0),
    "words": (3, 0),
    "numbers": (0.7, 2.5),
    "year": (2, 3),
    "region": (0.3, 1.5),
    "episodes": (0.7, 2.5),
    "duration": (1, 12),
    "directors": (0.5, 2.5),
    "actors": (4, 2.5),
    "tags": (0.5, 0),
    "description": (4, 0.5),
}


class Model(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Saved as JSON, this is a weights file."""

    format: Literal[1] = 1
    threshold: float = 0.5
    year_decay: float = 0.1
    bias: float = -5
    weights: dict[str, Weight] = msgspec.field(default_factory=lambda: dict(WEIGHTS))

    def __post_init__(self) -> None:
        if not 0 < self.threshold <= 1 or self.year_decay < 0:
            raise ValueError("`threshold` is above 0 and up to 1, and `year_decay` is not negative")
        if unknown := self.weights.keys() - WEIGHTS.keys():
            raise ValueError(f"there is no weight called {min(unknown)!r}")

    def score(self, a: Profile, b: Profile) -> float:
        if conflict(a, b):
            return 0
        return self.tolerance(a, b) * _squeeze(self.total(a, b))

    def total(self, a: Profile, b: Profile) -> float:
        return self.bias + sum(self._points(compare(a, b)).values())

    def explain(self, a: Profile, b: Profile) -> dict[str, Any]:
        evidence = compare(a, b)
        points = self._points(evidence)
        return {
            "score": self.score(a, b),
            "threshold": self.threshold,
            "conflict": conflict(a, b),
            "year_factor": self.tolerance(a, b),
            "bias": self.bias,
            "sum_factor": _squeeze(self.total(a, b)),
            "fields": {name: {"evidence": evidence[name], "points": points[name]} for name in evidence},
        }

    def weight(self, name: str) -> Weight:
        return self.weights.get(name, WEIGHTS[name])

    def _points(self, evidence: Mapping[str, float]) -> dict[str, float]:
        return {name: value * self.weight(name)[value < 0] for name, value in evidence.items()}

    def tolerance(self, a: Profile, b: Profile) -> float:
        return math.exp(-self.year_decay * abs(a.year - b.year)) if a.year and b.year else 1


def _squeeze(total: float) -> float:
    return (1 + math.tanh(total / 2)) / 2  # the logistic function, in a form that cannot overflow
