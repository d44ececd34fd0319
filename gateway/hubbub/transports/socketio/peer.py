"""One Socket.IO client, on whichever link."""

import math
from collections.abc import Container
from typing import Any

import trio

from hubbub_protocols.socketio import MAIN, Connection, Kind, Packet

from ...api.following import Followed
from ...budget import tariff
from ...budget.meter import current_meter
from ..engineio.links import Link

CONNECT_SECONDS = 45


class Peer:
    __slots__ = ("_max_bytes", "_namespaces", "_patience", "connection", "link")

    def __init__(
        self,
        link: Link,
        connection: Connection,
        namespaces: Container[str],
        max_bytes: Followed[int],
        patience: float = CONNECT_SECONDS,
    ) -> None:
        self.link = link
        self.connection = connection
        self._namespaces = namespaces
        self._max_bytes = max_bytes
        self._patience = patience
        self._watch_idleness()

    async def receive(self) -> tuple[Packet, int]:
        """A CONNECT to one of the namespaces, or what comes for a connected one; and its size."""
        while True:
            message = await self.link.receive()
            await current_meter().pace(tariff.COMMAND)  # before decoding, which can cost the most
            self.connection.max_bytes = self._max_bytes.now
            if (packet := self.connection.receive(message)) is None:
                continue
            if packet.namespace in self._namespaces:
                self._watch_idleness()
                return packet, len(message)
            namespace, packet = packet.namespace, None  # its data can take megabytes
            await self.refuse({"message": "Invalid namespace"}, namespace)

    def send(self, packet: Packet) -> None:
        for message in self.connection.send(packet):
            self.link.send(message)
        self._watch_idleness()

    async def refuse(self, error: dict[str, Any], namespace: str = MAIN) -> None:
        self.send(Packet(Kind.CONNECT_ERROR, error, namespace))
        await self.link.sink.drained()  # or one who never reads could pile these up

    def _watch_idleness(self) -> None:
        scope = self.link.scope
        if self.connection.connected:
            scope.deadline = math.inf
        elif scope.deadline == math.inf:
            scope.deadline = trio.current_time() + self._patience
