"""Waking and taking turns, among the processes of all nodes."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar
from weakref import WeakValueDictionary

import trio

from hubbub import Node, Store, StoreError

Result = TypeVar("Result")
TOPIC = "directory.bell"
LEASE_SECONDS = 10
_HOLD = """
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])
return 1
"""


def key(name: str) -> str:
    return f"hb1:{{directory}}:{name}"


def rebuild_key(table_name: str) -> str:
    """A hash of its progress: `after`, `copied` and `problem`."""
    return key(f"rebuild:{table_name}")


async def hold(store: Store, job: str, holder: str) -> bool:
    """Takes or renews a job's lease. It only saves work: two holders at once do no harm."""
    return bool(await store.script(_HOLD, [key(f"lease:{job}")], [holder, LEASE_SECONDS]))


class Bell:
    """A ring can be lost, so those who wait also look now and then."""

    def __init__(self, node: Node) -> None:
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
        """The first true result of `look`."""
        while True:
            event = self._awaited.setdefault(name.encode(), trio.Event())
            if result := await look():
                return result
            with trio.move_on_after(every):
                await event.wait()
