"""One process's handles on all that is in the store."""

from hubbub import BackgroundNode, Refusal

from ..model.layout import Index
from ..settings import Settings
from .query_log import QueryLog
from .queue import Queue
from .registry import Registry
from .relay import Relay
from .signals import Bell


class Shared:
    def __init__(self, node: BackgroundNode, settings: Settings) -> None:
        self.node = node
        self.settings = settings
        self.bell = Bell(node)
        self.registry = Registry(node, self.bell)
        self.relay = Relay(node.store, self.bell, settings.query_timeout)
        self.query_log = QueryLog(node.store)

    def queue(self, index: Index, source: str) -> Queue:
        return Queue(self.node.store, self.bell, index, source, self.settings.queue_bytes)

    async def find_queue(self, index: str, source: str) -> Queue:
        found = (await self.registry.current()).index(index)
        if source not in found.sources:
            raise Refusal("not_found", f"{source:.64} has no queue for {index}")
        return self.queue(found, source)
