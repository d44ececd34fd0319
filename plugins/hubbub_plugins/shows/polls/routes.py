"""`/v1/rooms/{room}/polls`."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from hubbub import Caller, Message, Node, Refusal, Route, documented, read_body

from .ballots import Poll
from .running import Polls

CONSOLE = Path(__file__).with_name("console")
_ID = {"id": Annotated[str, Meta(examples=["4f9d2c7a1b3e5f60"])]}
_UNKNOWN = {404: "`not_found`: the room has no such poll."}


class NewPoll(msgspec.Struct, forbid_unknown_fields=True):
    question: Annotated[str, Meta(min_length=1, max_length=500)]
    options: Annotated[
        list[Annotated[str, Meta(min_length=1, max_length=100)]], Meta(min_length=2, max_length=20)
    ]
    seconds: Annotated[float, Meta(gt=0, le=86_400)] = 60


class PollRoutes:
    def __init__(self, node: Node, polls: Polls) -> None:
        self._node = node
        self._polls = polls

    def routes(self) -> list[Route]:
        path = "/v1/rooms/<room:room>/polls"
        return [
            Route(
                "POST", path, self.start, "staff", max_bytes=64 << 10, console_page=CONSOLE, scope="publish"
            ),
            Route("GET", f"{path}/<id>", self.read, "viewer", scope="read"),
            Route("POST", f"{path}/<id>/close", self.close, "room", scope=("publish", "moderate")),
            Route("DELETE", f"{path}/<id>", self.take_down, "room", scope=("publish", "moderate")),
        ]

    @documented(
        "startPoll",
        callers="room",
        body=NewPoll,
        example={"question": "Which song next?", "options": ["The old one", "The new one"], "seconds": 60},
        answer={"id": str},
    )
    async def start(self, room: str, caller: Caller) -> dict[str, Any]:
        """Start a poll, and close the room's last one. A token's text meets the filters."""
        caller.require(room)
        new = await read_body(NewPoll)
        texts = [new.question, *new.options]
        if not all(map(str.strip, texts)):
            raise Refusal("bad_request", "a question or an option is blank")
        question, *options = [await self._screened(room, text, caller) for text in texts]
        return {"id": await self._polls.start(room, question, options, new.seconds)}

    async def _screened(self, room: str, text: str, caller: Caller) -> str:
        if not (who := caller.identity):
            return text
        message = Message(text, room, who.user, "", who.roles_in(room), caller.address)
        message, stop, _ = await self._node.judge(message, chat=False)
        if stop:
            raise Refusal("forbidden", f"a filter has stopped the poll: {stop.reason}")
        return message.text

    @documented("getPoll", path=_ID, answer=Poll, errors=_UNKNOWN)
    async def read(self, room: str, id: str, caller: Caller) -> Any:
        """Get a poll with its exact tallies, for up to 30 days after its end."""
        return _found(await self._polls.read(self._polls.ballots(room, id)))

    @documented("closePoll", path=_ID, answer=Poll, errors=_UNKNOWN)
    async def close(self, room: str, id: str) -> Any:
        """Close a poll now. The room goes on showing its result."""
        return _found(await self._polls.close(self._polls.ballots(room, id)))

    @documented("takeDownPoll", path=_ID, answer=Poll, errors=_UNKNOWN)
    async def take_down(self, room: str, id: str) -> Any:
        """Close a poll, and remove it from the room's state."""
        poll = _found(await self._polls.close(ballots := self._polls.ballots(room, id)))
        async with self._node.audited("poll.remove", room=room, id=id):
            await self._polls.take_down(ballots)
        return poll


def _found(poll: Poll | None) -> Any:
    if poll is None:
        raise Refusal("not_found", "the room has no such poll")
    return msgspec.to_builtins(poll)
