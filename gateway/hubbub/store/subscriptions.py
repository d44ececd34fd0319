"""Sharded pub/sub that outlives its connection."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

import trio
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError

from ..tasks import Nudge
from .bridge import in_asyncio
from .topology import Topology

PROBE_INTERVAL = 1.0
REDIAL_DELAY = 0.2


class Subscriber(NamedTuple):
    on_message: Callable[[bytes], None]
    on_subscribed: Callable[[], object]
    """Called again after each new connection. Whatever was published before it has been missed."""


class Subscriptions:
    def __init__(self, topology: Topology, timeout: float) -> None:
        self._topology = topology
        self._timeout = timeout
        self._subscribers: dict[str, Subscriber] = {}
        self._changed: set[str] = set()
        self._nudge = Nudge()
        self.healthy = False

    def add(self, channel: str, subscriber: Subscriber) -> None:
        self._subscribers[channel] = subscriber
        self._changed.add(channel)
        self._nudge()

    def remove(self, channel: str) -> None:
        del self._subscribers[channel]
        self._changed.add(channel)
        self._nudge()

    async def run(self) -> NoReturn:
        while True:
            connection = self._topology.connection(None)
            try:
                with trio.move_on_after(self._timeout) as silence:
                    await in_asyncio(connection.connect_check_health(check_health=False))
                    async with trio.open_nursery() as nursery:
                        nursery.start_soon(self._write, connection)
                        await in_asyncio(self._read(connection, silence))
            except* (RedisError, OSError):
                pass
            finally:
                self.healthy = False
                with trio.move_on_after(1, shield=True):
                    await in_asyncio(connection.disconnect(nowait=True))
            await trio.sleep(REDIAL_DELAY)

    async def _write(self, connection: AbstractConnection) -> NoReturn:
        self._changed = set(self._subscribers)
        while True:
            changed, self._changed = self._changed, set()
            commands = [
                ("SSUBSCRIBE" if name in self._subscribers else "SUNSUBSCRIBE", name) for name in changed
            ]
            # A connection that was cut without a word looks just like a quiet one, until it is asked.
            packed = connection.pack_commands([*commands, ("PING",)])
            await in_asyncio(connection.send_packed_command(packed, check_health=False))
            await self._nudge.wait(PROBE_INTERVAL)

    async def _read(self, connection: AbstractConnection, silence: trio.CancelScope) -> NoReturn:
        while True:
            reply = await connection.read_response()
            silence.relative_deadline = PROBE_INTERVAL + self._timeout
            self.healthy = True
            if isinstance(reply, list) and (subscriber := self._subscribers.get(reply[1].decode())):
                if reply[0] == b"smessage":
                    subscriber.on_message(reply[2])
                elif reply[0] == b"ssubscribe":
                    subscriber.on_subscribed()
