"""Which room each viewer is in, and where and when each line is said."""

import random
from collections.abc import Sequence
from typing import NamedTuple

LONGEST_CYCLE = 100_000
STEADY = (0.0,)


class Shape(NamedTuple):
    """A run with more lines than are listed here begins the lists again."""

    seats: Sequence[int]
    """The room of each viewer."""
    line_rooms: Sequence[int]
    beats: Sequence[float]
    """When each line is due, in mean gaps between lines. They ascend, and stay below their count."""

    def room_of_line(self, number: int) -> int:
        return self.line_rooms[number % len(self.line_rooms)]


def even(viewers: int, rooms: int) -> Shape:
    # In blocks, so that a mix that repeats does not give each room one transport.
    return Shape([number * rooms // viewers for number in range(viewers)], range(rooms), STEADY)


def evening(viewers: int, rooms: int, lines: int) -> Shape:
    """Rooms follow Zipf's law, and each line goes to a random viewer's. It is the same on every run."""
    dice, cycle = random.Random(0), min(lines, LONGEST_CYCLE)
    seats = dice.choices(range(rooms), [1 / (room + 1) for room in range(rooms)], k=viewers)
    return Shape(seats, dice.choices(seats, k=cycle), sorted(dice.random() * cycle for _ in range(cycle)))
