"""The nodes that share the store. Each one's report also travels its own way down, as a probe."""

from collections.abc import Callable
from typing import Any

import msgspec

from .client import StoreClient
from .keys import lua, tagged
from .subscriptions import Subscriber

LISTED_SECONDS = 10
_NODES = tagged("cluster", "all", "nodes")


class Registry:
    def __init__(self, store: StoreClient, node_id: str) -> None:
        self._store = store
        self._node_id = node_id
        self._channel = tagged("cluster", "all", f"probe:{node_id}")

    def on_echo(self, heard: Callable[[], None], subscribed: Callable[[], None]) -> None:
        self._store.subscriptions.add(self._channel, Subscriber(lambda _: heard(), subscribed))

    async def report(self, state: dict[str, Any]) -> None:
        arguments = self._node_id, msgspec.json.encode(state), LISTED_SECONDS
        await self._store.script(lua("report"), [_NODES, self._channel], arguments)

    async def withdraw(self) -> None:
        await self._store.call("HDEL", _NODES, self._node_id)

    async def nodes(self) -> list[dict[str, Any]]:
        reports = await self._store.script(lua("nodes"), [_NODES], [])
        return sorted(map(msgspec.json.decode, reports), key=lambda node: (node["url"], node["node"]))
