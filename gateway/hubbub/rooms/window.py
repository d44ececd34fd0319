"""The newest part of a room's log, in memory and without holes."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain, filterfalse, islice
from operator import attrgetter

from hubbub_protocols.cursors import Position

from .batches import Line

MIN_LINES = 200
MAX_LINES = 50_000
SECONDS = 15

_changes_state = attrgetter("changes_state")


class Window:
    __slots__ = ("earlier", "lines")

    def __init__(self, lines: list[Line], earlier: Sequence[Line] = ()) -> None:
        self.lines = lines
        self.earlier = earlier
        """Changes of state have pushed these out, and newcomers are still shown them."""

    @property
    def head(self) -> Position:
        return self.lines[-1].position

    @property
    def first_offset(self) -> int:
        return self.lines[0].offset

    def has(self, position: Position) -> bool:
        index = position.offset - self.first_offset
        return 0 <= index < len(self.lines) and self.lines[index].position == position

    def between(self, after: int, up_to: int) -> Sequence[Line]:
        first = self.first_offset
        return self.lines[max(0, after + 1 - first) : max(0, up_to + 1 - first)]

    def back_from(self, offset: int) -> Iterator[Line]:
        """Gives the lines from `offset` backwards, without changes of state."""
        indexes = range(offset - self.first_offset, -1, -1)
        return filterfalse(
            _changes_state, chain(map(self.lines.__getitem__, indexes), reversed(self.earlier))
        )

    def trim(self, now: float) -> int:
        """Drop what is old, and return the last offset that no viewer should still be waiting for."""
        lines = self.lines
        old = max(bisect_left(lines, now - SECONDS, key=attrgetter("arrived")), len(lines) - MAX_LINES)
        expired = self.first_offset + old - 1
        if (dropped := min(old, len(lines) - MIN_LINES)) > 0:
            first_kept = self.first_offset + dropped
            shown = islice(self.back_from(self.head.offset), MIN_LINES)
            self.earlier = tuple(line for line in shown if line.offset < first_kept)[::-1]
            del lines[:dropped]
        return expired
