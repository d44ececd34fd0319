"""Bounds the work on one message, by counting steps so that every node comes to the same verdict."""

import math

MAX_STEPS = 450
"""A step is about as much work as placing one near match in a line."""


class Overspent(Exception):
    pass


class Effort:
    """One is made for each message, and nearly none is used, so it starts with no state of its own."""

    left: float = MAX_STEPS
    word = ""
    """The listed word that was last looked at."""
    cut: frozenset[str] = frozenset()
    """The stretches that have been cut into words, which is then remembered and costs little."""

    def spend(self, steps: float) -> None:
        self.left -= steps
        if self.left < 0:
            raise Overspent


class Unbounded(Effort):
    left = math.inf
