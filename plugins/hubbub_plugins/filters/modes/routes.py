"""`/v1/rooms/{room}/modes`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from hubbub import (
    Node,
    Route,
    StoreError,
    documented,
    read_body,
)

from .showing import show
from .state import Modes, RoomModes, in_words

CONSOLE = Path(__file__).with_name("console")


class ModeRoutes:
    def __init__(self, node: Node, modes: RoomModes) -> None:
        self._node = node
        self._modes = modes

    def routes(self) -> list[Route]:
        path = "/v1/rooms/<room:room>/modes"
        return [
            Route("GET", path, self.read, "room", console_page=CONSOLE, scope=("read", "moderate")),
            Route("PATCH", path, self.change, "room", scope="moderate"),
        ]

    @documented("getModes", answer=Modes)
    async def read(self, room: str) -> dict[str, Any]:
        """Get a room's modes."""
        return msgspec.structs.asdict(await self._modes.of(room))

    @documented("changeModes", body=Modes, example={"slow": 5, "roles_only": ["subscriber"]}, answer=Modes)
    async def change(self, room: str) -> dict[str, Any]:
        """Change the modes that the body names, and tell the room."""
        wanted = await read_body(Modes)
        changes = {mode: getattr(wanted, mode) for mode in await read_body(dict[str, msgspec.Raw])}
        return await self.apply(room, changes)

    async def apply(self, room: str, changes: dict[str, Any]) -> dict[str, Any]:
        before = await self._modes.of(room)
        if msgspec.structs.replace(before, **changes) == before:
            # This node may not have heard of a change yet. A full store takes only an audited write.
            with suppress(StoreError):
                await self._modes.change(room, changes)
                return await self.read(room)
        async with self._node.audited("modes.change", room=room, **changes):
            await self._modes.change(room, changes)
            after = await self._modes.of(room)
            modes = msgspec.structs.asdict(after)
            await show(self._node, self._modes, room)
            await self._node.publish(
                room, {"kind": "notice", "text": in_words(after), "data": {"modes": modes}}
            )
        return modes
