"""Token buckets."""

from collections import OrderedDict
from collections.abc import Hashable

import trio


class RateLimit:
    """Allows each key `per_second` uses, and `burst` at once. A key at rest takes no memory."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._interval = 1 / per_second
        self._credit = (max(burst, 1) - 1) * self._interval
        # When each key's bucket will be full again, least recently used first.
        self._full_at: OrderedDict[Hashable, float] = OrderedDict()

    def __len__(self) -> int:
        return len(self._full_at)

    def wait_for(self, key: Hashable, uses: int = 1) -> float:
        """Returns the seconds until `key` may be used, or 0 if it may be now. `uses` is at most the burst."""
        credit = self._credit - (uses - 1) * self._interval
        return max(0.0, self._full_at.get(key, float("-inf")) - credit - trio.current_time())

    def take(self, key: Hashable, uses: int = 1) -> float:
        """Returns what `wait_for` does, and uses the key if that is 0."""
        if not (wait := self.wait_for(key, uses)):
            self.use(key, uses)
        return wait

    def use(self, key: Hashable, uses: int = 1) -> None:
        """Take `uses` from the key's allowance, without checking that it has them."""
        now = trio.current_time()
        self._full_at[key] = max(self._full_at.pop(key, now), now) + uses * self._interval
        while self._full_at[oldest := next(iter(self._full_at))] < now:
            del self._full_at[oldest]
