"""The `node` that plugins are given."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hubbub_protocols.events import Event, parse_events

from ..logs import log
from ..metrics import Metrics
from ..store.client import StoreClient
from ..store.replicated import Collection
from ..store.topics import Topics


@dataclass
class Facilities:
    """What all plugins share."""

    node_id: str
    store: StoreClient
    metrics: Metrics
    data_dir: Path
    publish: Callable[[str, list[Event]], Awaitable[list[str]]]
    collections: dict[str, Collection] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.topics = Topics(self.store)
        self.started = False

    def collection(self, name: str) -> Collection:
        if name not in self.collections:
            if self.started:
                raise RuntimeError(
                    "ask for a replicated collection in a factory, so that it is loaded at start"
                )
            if not re.fullmatch(r"[a-z0-9_-]{1,64}", name):
                raise ValueError("a collection's name is 1-64 of a-z, 0-9, _ and -")
            self.collections[name] = Collection(name, self.store, self.data_dir)
        return self.collections[name]


class PluginNode:
    def __init__(self, plugin: str, facilities: Facilities) -> None:
        self._publish = facilities.publish
        self.id = facilities.node_id
        self.log = log.bind(plugin=plugin)
        self.metrics = facilities.metrics.registry
        self.store = facilities.store
        self.replicated = facilities.collection
        self.announce = facilities.topics.announce
        self.listen = facilities.topics.listen

    async def publish(self, room: str, *events: Mapping[str, Any]) -> list[str]:
        return await self._publish(room, parse_events(list(events)))
