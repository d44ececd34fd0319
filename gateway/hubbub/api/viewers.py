"""What a plugin takes from viewers, and says to them, apart from lines."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from hubbub_protocols.commands import RoomCommand

from .filters import Message


@dataclass(frozen=True, slots=True)
class CommandHandler:
    """A handler carries out the viewers' commands of one `shape`.

    `handle(command, sender)` may be async, has 5 seconds, and raises `Refusal` to refuse. `sender` is a
    `Message` with no text, and need not have joined the room. A client may repeat a command under the same
    `ref`.

    The node first refuses a sender who is banned, may not send in the room, or is over `per_second` and
    `burst`. Without `receipt`, a socket hears only of refusals. With `takes_shadowed`, `handle` also gets
    shadow-banned senders' commands, and must answer as usual while changing nothing that others see.
    """

    shape: type[RoomCommand]
    handle: Callable[[Any, Message], Awaitable[None] | None]
    _: KW_ONLY
    per_second: float = 1
    burst: float = 10
    """With `per_second`, this is each user's allowance on one node, over all rooms."""
    receipt: bool = True
    """Without it, a socket hears only of refusals, as `error` frames."""
    takes_shadowed: bool = False
    """Without it, a `shadowed` sender's command is accepted and dropped, even one that would be refused."""


Frame = Mapping[str, Any]
Greeter = Callable[[Message, bool], Frame | Awaitable[Frame | None] | None]
"""Is given a viewer in a room, and whether `greet_again` has asked for this."""
