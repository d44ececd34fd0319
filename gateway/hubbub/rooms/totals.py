"""A room's totals as this node's viewers have been told them."""

import math
from collections.abc import Hashable, Iterable, Mapping
from functools import cache

import trio

from ..store.totals import Sums
from .feed import Announcement, FanOut, Feed, Member

SPACING = 0.34
"""With the frame that it gets on joining, a viewer has at most four in any second."""
FRAMES_A_SECOND = 5000
LONGEST_SPACING = 1
"""A frame for each viewer takes as long as a batch of chat does, so a large room is told less often."""
POLLERS_SECONDS = 60


class _Shown:
    """One frame, and the pollers who have had it, since they have no session between two polls."""

    def __init__(self, frame_type: str, room: str, totals: Mapping[str, int], at: float) -> None:
        self.totals = totals
        self.frame = frame = {"type": frame_type, "room": room, "totals": totals}
        self.pack = cache(lambda wire: wire.pack(frame))
        self.at = at
        self.given: set[Hashable] = set()


class _Telling(Announcement):
    def __init__(self, shown: _Shown, members: list[Member]) -> None:
        super().__init__(shown.frame, members)
        self._given = shown.given

    def serve(self, members: Iterable[Member]) -> None:
        super().serve(members := list(members))
        self._given.update(member.poller for member in members if member.poller and member.feed)


class ShownTotals:
    def __init__(self, room: str, feeds: Mapping[int, Feed], shared: FanOut) -> None:
        self._room = room
        self._feeds = feeds
        self._shared = shared
        self._latest = Sums(0, {})
        self._shown: dict[str, _Shown] = {}
        self._next_at = -math.inf

    def hear(self, sums: Sums, *, afresh: bool = False) -> None:
        """A read of the store can be older than a message that came first, unless the store has lost data."""
        if afresh or sums.stamp > self._latest.stamp:
            self._latest = sums
            if self.release():
                self._shared.sweeper.pace(self)

    def release(self) -> bool:
        """Tells viewers of what has changed, or says that it is too soon for that."""
        if (now := trio.current_time()) < self._next_at:
            return True
        for frame_type in self._latest.by_type.keys() | self._shown.keys():
            totals, shown = self._latest.by_type.get(frame_type, {}), self._shown.get(frame_type)
            if shown is None or shown.totals != totals:
                shown = self._shown[frame_type] = _Shown(frame_type, self._room, totals, self._shared.now())
                members = [member for feed in self._feeds.values() for member in feed.members]
                self._shared.sweeper.sweep(_Telling(shown, members))
                self._next_at = now + min(max(SPACING, len(members) / FRAMES_A_SECOND), LONGEST_SPACING)
        return False

    def tell(self, member: Member, since: float | None) -> None:
        """Tells a viewer who has joined, or a poller whose session dates from `since` what it has missed."""
        for shown in self._shown.values():
            if since is None or (
                shown.at >= max(since, self._shared.now() - POLLERS_SECONDS)
                and member.poller not in shown.given
            ):
                member.sink.write(shown.pack(member.wire))
                if since is not None:
                    shown.given.add(member.poller)
