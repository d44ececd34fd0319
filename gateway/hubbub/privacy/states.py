"""What rooms' state holds about a user, such as a pinned line. It outlives the logs."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from hubbub_protocols.names import PRIVATE_PREFIX

from ..api.users import Erasure
from ..kit.naming import named_users
from ..store.states import State, States, Tie


@dataclass(eq=False)
class StateData:
    _states: States

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        async for room, state in self._states.walk():
            for key in _keys_of(Erasure(user), room, state):
                yield {"kind": "value", "room": room, "key": key, "value": state.values[key]}

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        erased = 0
        async for room, state in self._states.walk():
            if _keys_of(erasure, room, state):
                erased += await self._states.drop(room, partial(_keys_of, erasure, room))
        return {"value": erased}


def _keys_of(erasure: Erasure, room: str, state: State) -> list[str]:
    user, untied = erasure.user, Tie(stamp=state.stamp)
    return [
        key
        for key, value in state.values.items()
        if erasure.covers((tie := state.ties.get(key, untied)).stamp / 1000)
        and (
            user == tie.user
            or tie.target in erasure.notices
            or user in named_users(value)
            or room == PRIVATE_PREFIX + user
        )
    ]
