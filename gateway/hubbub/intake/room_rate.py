"""One room's log is on one shard and every node reads it, so past a rate lines are shed before the log."""

import random

from hubbub_protocols.errors import Refusal

from ..kit.rates import RateLimit

BURST_SECONDS = 2


class RoomRate:
    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._nodes = 0
        self.share_among(1)

    def set_rate(self, per_second: float) -> None:
        if per_second != self._per_second:
            nodes, self._nodes, self._per_second = self._nodes, 0, per_second
            self.share_among(nodes)

    def share_among(self, nodes: int) -> None:
        if nodes != self._nodes:
            self._nodes, share = nodes, self._per_second / nodes
            self._limit = RateLimit(share, share * BURST_SECONDS) if share else None

    def refusal(self, room: str) -> Refusal | None:
        if self._limit is None or not self._limit.wait_for(room):
            return None
        # Spread out, so that those refused together do not return together.
        retry_after = round(random.uniform(1, 3), 2)
        return Refusal("room_busy", "the room is taking all the lines that it can", retry_after=retry_after)

    def use(self, room: str) -> None:
        """Counts a line that has passed. If refused ones counted, they would use up the room's rate."""
        if self._limit is not None:
            self._limit.use(room)
