"""Keeps the key `modes` of each room's state the same as the ledger."""

from typing import Any, NoReturn

import msgspec
import trio

from hubbub import Node, Refusal, StoreError

from .state import Modes, RoomModes

KEY = "modes"
SETTLING_SECONDS = 1


async def show(node: Node, modes: RoomModes, room: str) -> None:
    async def current(shown: Any) -> Any:
        return await _wanted(modes, room, shown)

    await node.update_state(room, KEY, current)


async def _wanted(modes: RoomModes, room: str, shown: Any) -> Any:
    now = await modes.of(room)
    return msgspec.to_builtins(now) if shown or now != Modes() else None


class Follower:
    """Shows the modes that a node of release 0.1 has set, or one that died before it could show them."""

    def __init__(self, node: Node, modes: RoomModes) -> None:
        self._node = node
        self._modes = modes
        self._ledger = node.ledger("modes")
        self._ledger.watch(self._note)
        self._rooms: set[str] = set()
        self._noted = trio.Event()
        node.reserve_state(KEY)

    def _note(self, keys: list[str]) -> None:
        self._rooms.update(key.partition("\n")[0] for key in keys)
        self._noted.set()

    async def run(self) -> NoReturn:
        after = ""
        while entries := self._ledger.page("", after):
            self._note([entry.key for entry in entries])
            after = entries[-1].key
            await trio.lowlevel.checkpoint()
        while True:
            rooms, self._rooms, self._noted = self._rooms, set(), trio.Event()
            for room in rooms:
                await self._compare(room)
            await self._noted.wait()
            await trio.sleep(SETTLING_SECONDS)  # the node that made a change usually shows it

    async def _compare(self, room: str) -> None:
        await trio.lowlevel.checkpoint()
        try:
            shown = (await self._node.state(room, confirm=False)).get(KEY)
            if shown != await _wanted(self._modes, room, shown):
                await show(self._node, self._modes, room)
        except (StoreError, Refusal):
            self._note([room])
