"""Lines that went to a master which had been replaced, before this node heard of it.

They are lost, and after the `gap` that the new master gave. Only their writer can tell, so it adds another.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Awaitable, Callable

import trio

from ..api.node import StoreError
from ..tasks import Tasks
from .client import StoreClient
from .urls import Address

MEMORY_SECONDS = 60
RETRY_SECONDS = 0.25
Written = OrderedDict[str, float]
"""When each room was last written to, oldest first."""


class Strays:
    def __init__(
        self, store: StoreClient, tasks: Tasks, ensure_gap: Callable[[str, float], Awaitable[None]]
    ) -> None:
        self._store = store
        self._tasks = tasks
        self._ensure_gap = ensure_gap
        self._written: dict[Address, Written] = defaultdict(OrderedDict)
        store.on_new_masters.append(self._review)

    def note(self, master: Address, room: str) -> None:
        written, now = self._written[master], trio.current_time()
        written[room] = now
        written.move_to_end(room)
        while next(iter(written.values())) < now - MEMORY_SECONDS:
            written.popitem(last=False)
        self._review()  # the news may have come while this write was under way

    def _review(self) -> None:
        for master in self._written.keys() - self._store.masters:
            self._tasks.spawn(self._tell, self._written.pop(master))

    async def _tell(self, written: Written) -> None:
        oldest = trio.current_time() - MEMORY_SECONDS
        rooms = [room for room, at in written.items() if at > oldest]
        with trio.move_on_after(MEMORY_SECONDS):
            while rooms:
                try:
                    await self._ensure_gap(rooms[-1], trio.current_time() - written[rooms[-1]])
                    rooms.pop()
                except StoreError:
                    await trio.sleep(RETRY_SECONDS)
