"""`/v1/rooms/{room}/state` and `/v1/rooms/{room}/pin`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from hubbub import Caller, Message, Node, Refusal, Route, documented, read_body

CONSOLE = Path(__file__).with_name("console")
PIN = "pin"
MAX_BODY = 64 << 10
_EVENT_ID = re.compile("[0-9a-f]{18}")
_KEY = {"key": Annotated[str, msgspec.Meta(pattern=r"^[^\W_][\w.:-]{0,63}$", examples=["card"])]}
_ANSWER = {"key": str, "value": Any}
_RESERVED = {409: "`conflict`: the key is a plugin's own, as `modes` and `poll` are."}


class Pin(msgspec.Struct, forbid_unknown_fields=True):
    target: Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,128}$", description="The id of a line.")]


class StateRoutes:
    def __init__(self, node: Node) -> None:
        self._node = node

    def routes(self) -> list[Route]:
        room, key = "/v1/rooms/<room:room>", "/v1/rooms/<room:room>/state/<key>"
        return [
            Route("GET", f"{room}/state", self.read, "viewer", scope="read"),
            Route("PUT", key, self.put, "staff", max_bytes=MAX_BODY, scope="publish"),
            Route("DELETE", key, self.remove, "room", scope=("publish", "moderate")),
            Route(
                "PUT", f"{room}/pin", self.pin, "room", console_page=CONSOLE, scope=("publish", "moderate")
            ),
        ]

    @documented("getState", answer={"state": dict[str, Any]})
    async def read(self, room: str, caller: Caller) -> dict[str, Any]:
        """Get a room's whole state."""
        return {"state": await self._node.state(room)}

    @documented(
        "setState",
        callers="room",
        path=_KEY,
        body=Any,
        example={"title": "Kettle", "price": 29},
        answer=_ANSWER,
        errors={409: f"{_RESERVED[409]} Or the value shows a line that has been deleted."},
    )
    async def put(self, room: str, key: str, caller: Caller) -> dict[str, Any]:
        """Set a key of a room's state to the body, which is any JSON of up to 16 KiB.

        A value that has a line's id is removed when that line is deleted. A token's text meets the filters.
        """
        caller.require(room)
        value = await read_body(object)
        await self._screen(room, value, caller)
        return await self._set(room, key, value, _line_in(key, value), _author_in(value))

    @documented("removeState", path=_KEY, answer=_ANSWER, errors=_RESERVED)
    async def remove(self, room: str, key: str) -> dict[str, Any]:
        """Remove a key from a room's state."""
        return await self._set(room, key, None)

    @documented(
        "pinLine",
        body=Pin,
        example={"target": "5e1f0c2a9b7d3e4f60"},
        answer=_ANSWER,
        errors={404: "`not_found`: the room has no such line for all to see."},
    )
    async def pin(self, room: str) -> dict[str, Any]:
        """Pin a line, by setting the key `pin` to its event."""
        target = (await read_body(Pin)).target
        # As no one in particular, since a line for named users must not be shown to the room.
        if not (event := await self._node.find_line(room, target, user="")):
            raise Refusal("not_found", "the room has no such line")
        return await self._set(room, PIN, event, target, event.get("user"))

    async def _set(
        self, room: str, key: str, value: Any, line: str | None = None, user: str | None = None
    ) -> dict[str, Any]:
        action, details = "state.remove" if value is None else "state.set", {"target": line} if line else {}
        async with self._node.audited(action, room=room, key=key, **details):
            await self._node.set_state(room, key, value, line=line, user=user)
        return {"key": key, "value": value}

    async def _screen(self, room: str, value: Any, caller: Caller) -> None:
        """Every viewer sees the state, so a host's words meet the filters here as they do in a notice."""
        if not (who := caller.identity):
            return
        text, longest = "\n".join(_strings_in(value)), self._node.settings_for(room).text_length
        for start in range(0, len(text), longest):
            if (part := text[start : start + longest]).strip():
                message = Message(part, room, who.user, "", who.roles_in(room), caller.address)
                ruling = await self._node.judge(message, chat=False)
                if ruling.stop or ruling.message.text != part:
                    reason = ruling.stop.reason if ruling.stop else "it would be masked"
                    raise Refusal("forbidden", f"a filter has stopped the value: {reason}")


def _values_in(value: Any) -> Iterator[Any]:
    """Yields the value and all within it, outermost first."""
    pending = [value]
    for each in pending:
        yield each
        pending += each.values() if isinstance(each, dict) else each if isinstance(each, list) else ()


def _strings_in(value: Any) -> Iterator[str]:
    return (each for each in _values_in(value) if isinstance(each, str))


def _line_in(key: str, value: Any) -> str | None:
    """A pin may name an imported line, whose id can be of any form."""
    named = value.get("target") or value.get("id") if isinstance(value, dict) else None
    found = next(filter(_EVENT_ID.fullmatch, (*_strings_in(named), *_strings_in(value))), None)
    if key == PIN and isinstance(named, str) and 0 < len(named) <= 128:
        return found or named
    return found


def _author_in(value: Any) -> str | None:
    lines = (each for each in _values_in(value) if isinstance(each, dict) and "text" in each)
    return next((line["user"] for line in lines if isinstance(line.get("user"), str)), None)
