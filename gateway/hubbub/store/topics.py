"""Messages between plugins, on any node."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

from .client import StoreClient
from .keys import tagged
from .subscriptions import Subscriber

LISTENER_BACKLOG = 1000


class Topics:
    def __init__(self, store: StoreClient) -> None:
        self._store = store
        self._listeners: dict[str, set[trio.MemorySendChannel[bytes]]] = {}

    async def announce(self, topic: str, message: bytes) -> None:
        await self._store.call("SPUBLISH", tagged("topic", topic, "messages"), message)

    @contextmanager
    def listen(self, topic: str) -> Iterator[trio.MemoryReceiveChannel[bytes]]:
        channel = tagged("topic", topic, "messages")
        sender, receiver = trio.open_memory_channel[bytes](LISTENER_BACKLOG)
        listeners = self._listeners.setdefault(channel, set())

        def pass_on(message: bytes) -> None:
            for listener in listeners:
                with suppress(trio.WouldBlock, trio.BrokenResourceError):
                    listener.send_nowait(message)

        if not listeners:
            self._store.subscriptions.add(channel, Subscriber(pass_on, lambda: None))
        listeners.add(sender)
        try:
            yield receiver
        finally:
            listeners.remove(sender)
            if not listeners:
                del self._listeners[channel]
                self._store.subscriptions.remove(channel)
