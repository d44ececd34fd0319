"""A show's segments, as runs without a break. No I/O and no clock."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from ..wire import Rendition, Take


class Run(Struct):
    """Consecutive segments of one take. Only the last may be short, so a long show is a small record."""

    take: Take
    index: int
    """Of its first segment within the take, as `sequence` is that segment's within the room."""
    sequence: int
    discontinuity: int
    at: float
    count: int = 0
    last_seconds: float = 0

    @property
    def seconds(self) -> float:
        return (self.count - 1) * self.take.seconds + self.last_seconds

    def continues_with(self, take: Take, index: int) -> bool:
        return (take, index, take.seconds) == (self.take, self.index + self.count, self.last_seconds)


class Segment(NamedTuple):
    run: Run
    offset: int

    @property
    def sequence(self) -> int:
        return self.run.sequence + self.offset

    @property
    def at(self) -> float:
        return self.run.at + self.offset * self.run.take.seconds

    @property
    def seconds(self) -> float:
        return self.run.last_seconds if self.offset == self.run.count - 1 else self.run.take.seconds

    def name(self, size: int) -> str:
        """The host may have come back with another picture size, while players keep to their playlist."""
        renditions = self.run.take.renditions
        nearest = next((each for each in renditions if each.size <= size), renditions[-1])
        return segment_name(self.run.take, self.run.index + self.offset, nearest)

    def names(self) -> list[str]:
        return [self.name(rendition.size) for rendition in self.run.take.renditions]


def segment_name(take: Take, index: int, rendition: Rendition) -> str:
    return f"{'kept' if take.keep else 'live'}-{take.id}-{index}-{rendition.size}p.ts"


class Show(Struct):
    id: str
    started_at: float
    title: str
    user: str | None
    runs: list[Run] = []
    sizes: list[int] = []
    """Of every rendition that a master playlist has offered."""
    ended: bool = False
    closed_at: float = 0
    """When it was found to be over, which is after any wait for its host."""
    format: int = 1

    @property
    def take(self) -> Take:
        return self.runs[-1].take

    @property
    def next_sequence(self) -> int:
        return self.runs[-1].sequence + self.runs[-1].count

    @property
    def count(self) -> int:
        return self.next_sequence - self.runs[0].sequence

    @property
    def resumed_at(self) -> float:
        """When it last went on after a break, or 0."""
        return self.runs[-1].at if self.runs[-1].at > self.started_at else 0

    @property
    def ends_at(self) -> float:
        return self.runs[-1].at + self.runs[-1].seconds

    @property
    def seconds(self) -> float:
        return sum(run.seconds for run in self.runs)

    def segments(self, last: int | None = None) -> Iterator[Segment]:
        first = 0 if last is None else self.next_sequence - last
        for run in self.runs:
            for offset in range(max(0, first - run.sequence), run.count):
                yield Segment(run, offset)

    def cut(self, last: int) -> None:
        """Takes segments off the end, which may leave none."""
        end = self.next_sequence - last
        self.runs = [run for run in self.runs if run.sequence < end]
        if self.runs and self.next_sequence > end:
            run = self.runs[-1]
            run.count, run.last_seconds = end - run.sequence, run.take.seconds
