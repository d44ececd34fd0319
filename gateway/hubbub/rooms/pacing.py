"""Keeps one bucket's chat to a rate that can be read. No I/O and no clock."""

from collections import Counter, deque
from collections.abc import Sequence

from .batches import Line

MAX_DELAY = 2.0
BURST_SECONDS = 0.2


def may_shed(line: Line, bucket: int) -> bool:
    return bool(line.sender) and line.reaches(bucket)


def sample(lines: Sequence[Line], bucket: int, allowance: int) -> list[Line]:
    """Keep `allowance` of the lines that may be shed, and all the others.

    Every sender's first line is kept before anyone's second. Ties fall to a lot that is drawn
    from the line's stamp, so a line that waits does not draw again, and nodes tend to agree.
    """
    turns = Counter[str]()
    ranked = []
    for line in lines:
        if may_shed(line, bucket):
            turns[line.sender] += 1
            ranked.append((turns[line.sender], _lot(line), line.offset))
    if len(ranked) <= allowance:
        return list(lines)
    shed = {offset for _, _, offset in sorted(ranked)[allowance:]}
    return [line for line in lines if line.offset not in shed]


def _lot(line: Line) -> int:
    return line.position.stamp * 0x9E3779B97F4A7C15 % 2**64


def catch_up_allowance(lines: Sequence[Line], rate: float, last: bool) -> int:
    """Counts the lines of a page that a live viewer would have got. Only the `last` adds the queue."""
    seconds = (lines[-1].position.stamp - lines[0].position.stamp) / 1e6
    return int(rate * (seconds + MAX_DELAY * last + BURST_SECONDS)) + 2


class Pacer:
    """A queue that drains at `rate` lines a second, or at once if that is 0. Order is kept."""

    __slots__ = ("_bucket", "_credit", "_credited_at", "_queue", "_urgent")

    def __init__(self, bucket: int) -> None:
        self._bucket = bucket
        self._queue: deque[Line] | None = None
        self._credit = 0.0
        self._credited_at = float("-inf")
        self._urgent = -1

    @property
    def waiting(self) -> bool:
        return bool(self._queue)

    def add(self, lines: Sequence[Line]) -> None:
        self._queue = self._queue or deque()
        self._queue.extend(lines)
        for line in lines:
            if line.deletes:
                self._urgent = line.offset

    def release(self, now: float, rate: float) -> list[Line]:
        """Returns the lines that are due. Those that would wait over `MAX_DELAY` are thinned out."""
        queue, self._queue = self._queue, None
        if not queue or not rate:
            return list(queue or ())
        self._credit = min(self._credit + (now - self._credited_at) * rate, 1 + rate * BURST_SECONDS)
        self._credited_at = now
        allowance = max(0, int(self._credit + rate * MAX_DELAY))
        if len(queue) > allowance:
            queue = deque(sample(list(queue), self._bucket, allowance))
        due = []
        # A deletion does not wait: what is before it goes now, on credit.
        while queue and (
            (free := not may_shed(queue[0], self._bucket))
            or self._credit >= 1
            or queue[0].offset < self._urgent
        ):
            self._credit -= not free
            due.append(queue.popleft())
        self._queue = queue or None
        return due
