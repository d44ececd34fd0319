"""`/v1/rooms/{room}/words`."""

from typing import Any

import msgspec

from hubbub import PLAIN, Caller, Refusal, Route, documented, read_body

from .room_lists import RoomLists, RoomWords


def room_routes(lists: RoomLists, limits: tuple[int, int]) -> list[Route]:
    @documented("getRoomWords", answer=RoomWords)
    async def read(room: str) -> dict[str, Any]:
        """Get a room's own word list, which is empty if it has none."""
        return msgspec.structs.asdict(await lists.read(room))

    @documented(
        "setRoomWords",
        callers="room",
        body=RoomWords,
        example={"words": ["spoiler"], "action": "hold"},
        answer=RoomWords,
        errors={409: "`too_many_lists`: the site, or the caller, has as many lists as it may."},
    )
    async def replace(room: str, caller: Caller) -> dict[str, Any]:
        """Replace a room's own word list.

        With no words, the room has none.
        """
        caller.require(room)
        wanted = await read_body(RoomWords)
        wanted.words = list(dict.fromkeys(" ".join(word.split()) for word in wanted.words))
        if not all(PLAIN.apply(word).strip() for word in wanted.words):
            raise Refusal("bad_rules", "a word cannot be blank")
        if not wanted.words:
            return await remove(room)
        await lists.replace(room, wanted, caller.identity.user if caller.identity else None, limits)
        return msgspec.structs.asdict(wanted)

    @documented("removeRoomWords", answer=RoomWords)
    async def remove(room: str) -> dict[str, Any]:
        """Remove a room's own word list."""
        await lists.remove(room)
        return msgspec.structs.asdict(RoomWords([]))

    path = "/v1/rooms/<room:room>/words"
    return [
        Route("GET", path, read, "room", scope="moderate"),
        Route("PUT", path, replace, "staff", scope="moderate"),
        Route("DELETE", path, remove, "room", scope="moderate"),
    ]
