"""Sharded pub/sub that outlives its connections, and follows channels from master to master."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, NoReturn

import trio
from redis.exceptions import RedisError, ResponseError

from ..api.node import StoreRefused
from ..logger import log_fault
from ..tasks import Nudge, Tasks
from .complaints import Complaints
from .connection import Connection
from .lane import words_of
from .topology import Topology
from .urls import Address, Dialer

PROBE_INTERVAL = 1.0
REDIAL_DELAY = 0.2


class Subscriber(NamedTuple):
    on_message: Callable[[bytes], None]
    on_subscribed: Callable[[], object]
    """Called again after each new connection. Whatever was published before it has been missed."""


class _Link:
    """The connection to one master."""

    def __init__(self, subscribers: Mapping[str, Subscriber], timeout: float, complaints: Complaints) -> None:
        self._subscribers = subscribers
        self._complaints = complaints
        self._timeout = timeout
        self._changed: set[str] = set()
        self._unconfirmed: set[str] = set()
        self._nudge = Nudge()
        self.channels: set[str] = set()
        self.healthy = False
        self.scope = trio.CancelScope()

    def want(self, channel: str, wanted: bool) -> None:
        (self.channels.add if wanted else self.channels.discard)(channel)
        self._changed.add(channel)
        self._nudge()

    async def run(self, dial: Dialer, master: Address) -> None:
        with self.scope:
            while True:
                await self._hold(dial(master))
                await trio.sleep(REDIAL_DELAY)

    async def _hold(self, connection: Connection) -> None:
        self._changed = set()
        try:
            with trio.move_on_after(self._timeout) as silence:
                await connection.connect_check_health(check_health=False)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._write, connection, silence)
                    await self._read(connection, silence)
        except* (RedisError, OSError):
            pass
        except* Exception as errors:
            log_fault("a subscription failed", errors)
        finally:
            self.healthy = False
            connection.close()

    async def _write(self, connection: Connection, silence: trio.CancelScope) -> NoReturn:
        self._changed = set(self.channels)
        while True:
            changed, self._changed = self._changed, set()
            self._unconfirmed = (self._unconfirmed | changed) & self.channels
            commands = [("SSUBSCRIBE" if name in self.channels else "SUNSUBSCRIBE", name) for name in changed]
            # A connection that was cut without a word looks just like a quiet one, until it is asked.
            packed = connection.pack_commands([*commands, ("PING",)])
            # Timed from the question, or a stall of this process would pass for the store's.
            silence.deadline = min(silence.deadline, trio.current_time() + self._timeout)
            await connection.send_packed_command(packed, check_health=False)
            await self._nudge.wait(PROBE_INTERVAL)

    async def _read(self, connection: Connection, silence: trio.CancelScope) -> NoReturn:
        while True:
            try:
                reply = await connection.read_response()
            except ResponseError as error:
                self._complaints.hear(StoreRefused(words_of(error)))
                # A slot may be moving. Its channel is tried again at the next probe, and the others go on.
                self._changed |= self._unconfirmed & self.channels
                continue
            silence.deadline = math.inf
            self.healthy = True
            if not isinstance(reply, list) or (channel := reply[1].decode()) not in self.channels:
                continue
            if reply[0] == b"smessage":
                self._subscribers[channel].on_message(reply[2])
            elif reply[0] == b"ssubscribe":
                self._unconfirmed.discard(channel)
                self._subscribers[channel].on_subscribed()
            elif reply[0] == b"sunsubscribe":
                self.want(channel, True)  # a cluster ends a subscription when its slot moves


class Subscriptions:
    def __init__(
        self,
        topology: Topology,
        dial: Dialer,
        tasks: Tasks,
        timeout: float,
        suffix: str,
        complaints: Complaints,
    ) -> None:
        self._topology = topology
        self._dial = dial
        self._tasks = tasks
        self._timeout = timeout
        self._suffix = suffix
        self._complaints = complaints
        self._subscribers: dict[str, Subscriber] = {}
        self._links: dict[Address | None, _Link] = {}

    @property
    def healthy(self) -> bool:
        return bool(self._links) and all(link.healthy for link in self._links.values())

    def add(self, channel: str, subscriber: Subscriber) -> None:
        channel += self._suffix
        self._subscribers[channel] = subscriber
        if link := self._links.get(self._topology.master_of(channel)):
            link.want(channel, True)

    def remove(self, channel: str) -> None:
        channel += self._suffix
        del self._subscribers[channel]
        for link in self._links.values():
            if channel in link.channels:
                link.want(channel, False)

    def redial(self, master: Address) -> None:
        """The address leads to another server now, and the old one may never hang up."""
        if master in self._links:
            self._drop(master)
            self.follow_topology()

    def _drop(self, master: Address | None) -> None:
        self._links[master].channels.clear()
        self._links.pop(master).scope.cancel()

    def follow_topology(self) -> None:
        masters = self._topology.masters
        for gone in self._links.keys() - masters:
            self._drop(gone)
        for master in masters - self._links.keys():
            self._links[master] = _Link(self._subscribers, self._timeout, self._complaints)
            self._tasks.spawn(self._links[master].run, self._dial, master)
        for channel in self._subscribers:
            home = self._topology.master_of(channel)
            for address, link in self._links.items():
                if (channel in link.channels) != (address == home):
                    link.want(channel, address == home)
