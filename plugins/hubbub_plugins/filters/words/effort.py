"""Bounds the work on one message, by counting steps so that every node comes to the same verdict."""

MAX_STEPS = 450
"""A step is about as much work as placing one near match in a line."""


class Overspent(Exception):
    pass


class Effort:
    __slots__ = ("cut", "left", "word")

    def __init__(self, steps: float = MAX_STEPS) -> None:
        self.left = steps
        self.word = ""
        """The listed word that was last looked at."""
        self.cut: set[str] = set()
        """The stretches that have been cut into words, which is then remembered and costs little."""

    def spend(self, steps: float) -> None:
        self.left -= steps
        if self.left < 0:
            raise Overspent
