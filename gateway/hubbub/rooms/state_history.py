"""A room's state at each place in its window, since a paced feed is some way behind the log's end."""

from bisect import bisect_right
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import msgspec

from hubbub_protocols.cursors import Position

from ..store.states import EMPTY, State, Tie
from ..store.tombstones import Tombstones

_offset = itemgetter(0)


class _Change(msgspec.Struct):
    key: str
    value: Any
    target: str | None = None
    user: str | None = None


class StateHistory:
    __slots__ = ("_steps",)

    def __init__(self) -> None:
        self.begin(EMPTY)

    def begin(self, state: State) -> None:
        self._steps = [(-1, state)]

    @property
    def latest(self) -> State:
        return self._steps[-1][1]

    def at(self, offset: int) -> Mapping[str, Any]:
        """A viewer from before the window gets the earliest, and the changes that follow put that right."""
        return self._steps[self._index(offset)][1].values

    def apply(self, event: bytes, position: Position) -> None:
        if position.stamp > self.latest.stamp:
            change = msgspec.json.decode(event, type=_Change)
            tie = Tie(change.target, change.user, position.stamp) if change.target or change.user else None
            self.put(position.offset, self.latest.changed(change.key, change.value, tie, position.stamp))

    def put(self, offset: int, state: State) -> None:
        self._steps.append((offset, state))

    def erase(self, tombstones: Tombstones) -> None:
        """No newcomer is shown a deleted line, even before the change that removes it has come."""
        for index, (offset, state) in enumerate(self._steps):
            for key in state.deleted(tombstones):
                state = state.changed(key, None, None, state.stamp)
                self._steps[index] = offset, state

    def forget(self, offset: int) -> None:
        del self._steps[: self._index(offset)]

    def _index(self, offset: int) -> int:
        return max(0, bisect_right(self._steps, offset, key=_offset) - 1)
