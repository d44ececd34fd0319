"""Bounds the work on one message, by counting steps so that every node comes to the same verdict."""

import math

MAX_STEPS = 450
"""A step is about as much work as placing one near match in a line."""
SPARE_STEPS = 2 * MAX_STEPS
"""For a message's further lists. Lists overlap, and each finds the same near matches in ordinary writing."""


class Overspent(Exception):
    pass


class Effort:
    """One is made for each message, and nearly none is used, so it starts with no state of its own."""

    left: float = MAX_STEPS
    spare: float = SPARE_STEPS
    list_name = ""
    word = ""
    """The listed word that was last looked at."""
    cut: frozenset[str] = frozenset()
    """The stretches that have been cut into words, which is then remembered and costs little."""

    def turn_to(self, list_name: str) -> None:
        """Gives another list back what was spent before it, while there is some to spare."""
        if 0 <= self.left < MAX_STEPS and list_name != self.list_name:
            given = min(MAX_STEPS - self.left, self.spare)
            self.left += given
            self.spare -= given
        self.list_name = list_name

    def spend(self, steps: float) -> None:
        self.left -= steps
        if self.left < 0:
            raise Overspent


class Unbounded(Effort):
    left = math.inf
