"""Which nodes have gone silent without being stopped."""

import time
from collections.abc import Sequence
from typing import Any

import trio

from ..store.client import StoreClient
from ..store.registry import Reports

NOTE_INTERVAL = 10
REMEMBERED_SECONDS = 3600


class Losses:
    """Each node leaves a note that outlasts its report, and takes it back when it stops."""

    def __init__(self, store: StoreClient, node_id: str) -> None:
        self._notes = Reports(store, "cluster", "seen", node_id, REMEMBERED_SECONDS)
        self._due = 0.0

    async def note(self, url: str) -> None:
        if url and trio.current_time() >= self._due:
            self._due = trio.current_time() + NOTE_INTERVAL
            await self._notes.report({"node": self._notes.node_id, "url": url, "at": int(time.time() * 1000)})

    async def withdraw(self) -> None:
        await self._notes.withdraw()

    async def among(self, live: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
        """A node that has since started at the same address has taken a lost one's place."""
        ids = {node["node"] for node in live}
        return [
            note
            for note in await self._notes.nodes()
            if note["node"] not in ids
            and not any(node["url"] == note["url"] and node["started"] > note["at"] for node in live)
        ]
