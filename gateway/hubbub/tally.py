"""Counts of things that come and go."""

from collections import Counter
from typing import TypeVar

Key = TypeVar("Key")


class Tally(Counter[Key]):
    """A key that is back at zero takes no memory."""

    def up(self, key: Key) -> None:
        self[key] += 1

    def down(self, key: Key) -> None:
        if left := self.pop(key) - 1:
            self[key] = left
