"""The time by which entries end, which one wrong clock does not change."""

import time

TOLERANCE = 2
MAX_ROUND_TRIP = 1
STEADY_SECONDS = 3600


class Clock:
    """Follows the node's clock and the store's while they agree, and otherwise the one that did not jump."""

    def __init__(self) -> None:
        self._ahead_of_monotonic: float | None = None
        self._doubted_at = time.monotonic()
        self._taken_at_start = 0.0
        self.skew: int | None = None
        """How far this is ahead of the store's clock, once that has been read."""

    def now(self) -> float:
        return time.time() + self.correction()

    def own(self) -> float:
        """The node's clock without its jumps, which is the one that the backend's is in step with."""
        return self.now() - self._taken_at_start

    def correction(self) -> float:
        """What to add to the node's clock. It is exactly 0 while that is right."""
        if self._ahead_of_monotonic is None:
            return 0
        difference = time.monotonic() + self._ahead_of_monotonic - time.time()
        return difference if abs(difference) > TOLERANCE else 0

    def compare(self, store_time: float, asked_at: float, others_skew: float) -> None:
        """`asked_at` is monotonic. A new node cannot tell which clock jumped, and follows the others."""
        own, monotonic = time.time(), time.monotonic()
        if monotonic - asked_at > MAX_ROUND_TRIP:
            return
        expected = store_time + others_skew if self.skew is None else self.now()
        agreed = abs(own - store_time) <= TOLERANCE
        chosen = own if agreed or abs(own - expected) < abs(store_time - expected) else store_time
        if abs(chosen - expected) > TOLERANCE:
            self._doubted_at = monotonic
        if agreed or self.skew is None:
            self._taken_at_start = chosen - own
        self._ahead_of_monotonic = chosen - monotonic
        self.skew = 0 if agreed else round(chosen - store_time)

    @property
    def is_steady(self) -> bool:
        """Whether it has run for long without a jump, so that what cannot be undone may rest on it."""
        return self.skew is not None and time.monotonic() - self._doubted_at > STEADY_SECONDS
