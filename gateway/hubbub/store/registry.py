"""The nodes that share the store. Each one's report also travels its own way down, as a probe."""

from collections.abc import Callable
from typing import Any

import msgspec

from .client import StoreClient
from .keys import lua, tagged, urgent
from .subscriptions import Subscriber

LISTED_SECONDS = 10


class Reports:
    """What each node lately said about one subject."""

    def __init__(
        self, store: StoreClient, kind: str, name: str, node_id: str, seconds: int = LISTED_SECONDS
    ) -> None:
        self._seconds = seconds
        self.node_id = node_id
        self._store = store
        self._key = tagged(kind, name, "nodes")
        self._channel = tagged(kind, name, f"probe:{node_id}")

    def on_echo(self, heard: Callable[[], None], subscribed: Callable[[], None]) -> None:
        self._store.subscriptions.add(self._channel, Subscriber(lambda _: heard(), subscribed))

    async def report(self, state: dict[str, Any]) -> None:
        arguments = self.node_id, msgspec.json.encode(state), self._seconds
        await self._store.script(urgent(lua("report")), [self._key, self._channel], arguments)

    async def withdraw(self) -> None:
        await self._store.call("HDEL", self._key, self.node_id)

    async def nodes(self) -> list[dict[str, Any]]:
        reports = await self._store.script(lua("nodes"), [self._key], [])
        return sorted(map(msgspec.json.decode, reports), key=lambda node: node["node"])
