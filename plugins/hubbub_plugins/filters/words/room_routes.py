"""`/v1/rooms/{room}/words`."""

from typing import Any

import msgspec

from hubbub import PLAIN, Caller, Refusal, Route, documented, read_body

from .room_lists import RoomLists, RoomWordChanges, RoomWords

_BUSY = {409: "`conflict`: someone else is changing the list."}
_REFUSED = {409: f"`too_many_lists`: the site, or the caller, has as many lists as it may. {_BUSY[409]}"}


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
        errors=_REFUSED,
    )
    async def replace(room: str, caller: Caller) -> dict[str, Any]:
        """Replace a room's own word list.

        With no words, the room has none.
        """
        caller.require(room)
        wanted = await read_body(RoomWords)
        if not (words := _tidied(wanted.words)):
            return await remove(room)
        wanted.words = words
        await lists.replace(room, wanted, caller.identity.user if caller.identity else None, limits)
        return msgspec.structs.asdict(wanted)

    @documented(
        "changeRoomWords",
        callers="room",
        body=RoomWordChanges,
        example={"add": ["spoiler"], "remove": ["ending"]},
        answer=RoomWords,
        errors=_REFUSED,
    )
    async def change(room: str, caller: Caller) -> dict[str, Any]:
        """Add or remove words of a room's own list, or set its action, and keep what others have changed."""
        caller.require(room)
        changes = await read_body(RoomWordChanges)
        changes.add, changes.remove = _tidied(changes.add), _tidied(changes.remove)
        user = caller.identity.user if caller.identity else None
        return msgspec.structs.asdict(await lists.amend(room, changes, user, limits))

    @documented("removeRoomWords", answer=RoomWords, errors=_BUSY)
    async def remove(room: str) -> dict[str, Any]:
        """Remove a room's own word list."""
        await lists.remove(room)
        return msgspec.structs.asdict(RoomWords([]))

    path = "/v1/rooms/<room:room>/words"
    return [
        Route("GET", path, read, "room", scope="moderate"),
        Route("PUT", path, replace, "staff", scope="moderate"),
        Route("PATCH", path, change, "staff", scope="moderate"),
        Route("DELETE", path, remove, "room", scope="moderate"),
    ]


def _tidied(words: list[str]) -> list[str]:
    words = list(dict.fromkeys(" ".join(word.split()) for word in words))
    if not all(PLAIN.apply(word).strip() for word in words):
        raise Refusal("bad_rules", "a word cannot be blank")
    return words
