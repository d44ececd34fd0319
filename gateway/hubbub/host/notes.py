"""What plugins have to say to one user, on its way to the nodes that hold the user's connections."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal

import msgspec

from ..store.topics import Topics
from .guard import Guard

TOPIC = "hubbub.notes"
GREETER_DEADLINE = 2
AT_ADDRESS = "\n"
"""No id begins so. With a subscriber behind it, it stands in a note for all users there."""


class Note(msgspec.Struct, omit_defaults=True):
    """It has a frame to send. Without one, the plugin's greeters are to be asked again."""

    user: str
    room: str | None
    plugin: str
    frame: dict[str, Any] | None = None
    format: Literal[1] = 1


class Notes:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self.greeters: list[Guard] = []
        self.deliver: Callable[[Note], None] = lambda note: None
        """This hands a note to the sessions of this process, if it has any."""

    async def send(self, note: Note) -> None:
        await self._topics.announce(TOPIC, msgspec.json.encode(note))

    async def follow(self) -> None:
        with self._topics.listen(TOPIC) as messages:
            async for message in messages:
                with suppress(msgspec.DecodeError):  # it comes from a newer release
                    self.deliver(msgspec.json.decode(message, type=Note))
