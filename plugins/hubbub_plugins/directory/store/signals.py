"""The directory's key names, and a bell that wakes the processes of all nodes."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar
from weakref import WeakValueDictionary

import trio

from hubbub import BackgroundNode, StoreError
from hubbub.kit import store_key

Result = TypeVar("Result")
TOPIC = "directory.bell"
LEASE_SECONDS = 10


def key(name: str) -> str:
    return store_key("directory", name)


def rebuild_key(table_name: str) -> str:
    """Names the hash of a rebuild's progress: `after`, `copied` and `problem`."""
    return key(f"rebuild:{table_name}")


class Bell:
    """A ring can be lost, so those who wait also look now and then."""

    def __init__(self, node: BackgroundNode) -> None:
        self._node = node
        self._awaited = WeakValueDictionary[bytes, trio.Event]()

    async def listen(self) -> None:
        with self._node.listen(TOPIC) as names:
            async for name in names:
                if (event := self._awaited.pop(name, None)) is not None:
                    event.set()

    async def ring(self, name: str) -> None:
        with suppress(StoreError):
            await self._node.announce(TOPIC, name.encode())

    async def until(self, name: str, look: Callable[[], Awaitable[Result | None]], every: float) -> Result:
        """Returns the first true result of `look`."""
        while True:
            event = self._awaited.setdefault(name.encode(), trio.Event())
            if result := await look():
                return result
            with trio.move_on_after(every):
                await event.wait()
