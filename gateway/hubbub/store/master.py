"""One master, which is sent commands only while it is known not to have been replaced.

A replaced master may go on taking writes, which are then lost. So a node needs a **lease**: evidence from
the last `LEASE` seconds that this is still the master. And it waits for longer than that before it uses a
master that may be new. The new master's gap therefore comes after every line that the old one took.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import trio
from redis.exceptions import ResponseError

from ..api.node import StoreError
from ..logger import logger
from .keys import URGENT
from .lane import LacksLineage, Lane
from .lineage import Lineages, may_have_lost
from .topology import Topology
from .urls import UNIX_SOCKET, Address, Dialer

LEASE = 1.5
RENEW_AFTER = 0.9
HANDOVER = LEASE + 0.5
"""The rest is for news of a failover to reach all who may be asked about it."""
REPLICAS_MILLISECONDS = 100
STEPS = 8
MAX_INHERITED = 64
_TOUCH = URGENT + "redis.call('SET', KEYS[1], 1, 'EX', 1)"


class Master:
    def __init__(
        self,
        address: Address,
        dial: Dialer,
        topology: Topology,
        timeout: float,
        on_new_lineage: Callable[[bool], None],
        *,
        visiting: bool,
    ) -> None:
        """`on_new_lineage` is told whether the lineage has replaced another at this address."""
        self._on_new_lineage = on_new_lineage
        self._address = address
        self._topology = topology
        self._lane = Lane(dial(address), timeout)
        self._second_lane = Lane(dial(address), timeout)
        self._dialling = trio.Lock()
        self._local = address == UNIX_SOCKET
        self._lineages = Lineages(shares=not (self._local or visiting))
        self.lineage = ""
        self._inherited: list[str] = []
        self._argument = b""
        self._replicas = 0
        self._must_greet = True
        self._must_redial = False
        self._confirmed_at = math.inf if self._local else -math.inf
        self._usable_at = -math.inf
        self._successor = "", math.inf
        self._retired = self._busy = False

    async def exchange(self, commands: list[bytes]) -> list[Any]:
        """As `Lane.exchange`, one call at a time."""
        self._busy = True
        try:
            return await self._exchange(commands)
        finally:
            self._busy = False
            if self._retired:
                self.close()

    async def _exchange(self, commands: list[bytes]) -> list[Any]:
        asked_at = trio.current_time()
        for _ in range(STEPS):
            if self._retired:
                raise StoreError("the store's master has moved")
            if self._must_redial:
                self._must_redial = False
                self._lane.close()
            if not self._lane.check_open() or self._must_greet:
                await self._greet()
            elif trio.current_time() < self._usable_at:
                await trio.sleep_until(self._usable_at)
            elif self._leased_at < asked_at - LEASE:
                await self._confirm()
            else:
                last = self._argument
                return await self._lane.exchange(
                    [each + last if type(each) is LacksLineage else each for each in commands]
                )
        raise StoreError("the store's address keeps leading to other servers")

    @property
    def _leased_at(self) -> float:
        return max(self._confirmed_at, self._topology.confirmed_at(self._address))

    async def look_again(self) -> None:
        """Renews the lease ahead of time, so that no line has to wait for that."""
        if not self._topology.alone:
            self._must_greet = True
        elif self.lineage and self._confirmed_at < trio.current_time() - RENEW_AFTER:
            with suppress(StoreError):  # the next command meets it too, and reports it
                if not self._dialling.locked():
                    await self._dial_again()

    def retire(self) -> None:
        """Another has taken its place. Replies that are on their way are still read."""
        self._retired = True
        if not self._busy:
            self.close()

    def inherit(self, other: "Master") -> None:
        """Keys have come from `other`, with all of its writes, so its lineage in a log is no sign of loss."""
        if other.lineage and other.lineage not in self._inherited:
            self._inherited = [other.lineage, *self._inherited][:MAX_INHERITED]
            self._spell_argument()

    def _spell_argument(self) -> None:
        text = " ".join([self.lineage, *self._inherited]).encode()
        self._argument = b"$%d\r\n%b\r\n" % (len(text), text)

    async def _greet(self) -> None:
        self._must_greet = True  # still, if this fails
        known, lineage = self.lineage, await self._lineages.ask(self._lane, self._mark_key())
        [replicas] = await self._lane.ask(("WAIT", 0, 1))
        self.lineage, self._must_greet = lineage, False
        replaced = bool(known) and may_have_lost(known, lineage)
        if replaced:
            logger.warning("the store has restarted or failed over; rooms will be told of a gap")
            self._inherited, self._replicas = [], 0
        if (replaced or not (known or self._lineages.began_as_master)) and not self._local:
            # The address has led here since it was first seen to, however long the old master then hung.
            successor, since = self._successor
            self._usable_at = (since if successor == lineage else trio.current_time()) + HANDOVER
        self._successor = "", math.inf
        if not isinstance(replicas, ResponseError):
            self._replicas = max(self._replicas, replicas)
        self._spell_argument()
        if replaced or not known:
            self._on_new_lineage(replaced)

    def _mark_key(self) -> str:
        return self._topology.mark_key_of(self._address)

    async def _confirm(self) -> None:
        asked_at = trio.current_time()
        if self._topology.alone:
            try:
                await self._dial_again()
            except StoreError:
                if not await self._replicas_follow():
                    raise
        elif not await self._replicas_follow():
            await self._topology.refresh()
            if self._leased_at < asked_at - LEASE:
                raise StoreError("nothing confirms that the store's master has not been replaced")

    async def _dial_again(self) -> None:
        """A managed store's endpoint moves, and connections that are open stay with the old master."""
        async with self._dialling:
            asked_at = trio.current_time()
            try:
                lineage = await self._lineages.ask(self._second_lane, self._mark_key())
            finally:
                self._second_lane.close()
        if lineage == self.lineage:
            self._confirmed_at = max(self._confirmed_at, asked_at)
            self._successor = "", math.inf
        else:
            self._must_redial = True
            if lineage != self._successor[0]:
                self._successor = lineage, trio.current_time()

    async def _replicas_follow(self) -> bool:
        """If all of them take a write, none has been promoted. This carries a node over Sentinel's outage."""
        if not self._replicas:
            return False
        asked_at = trio.current_time()
        touched, following = await self._lane.ask(
            ("EVAL", _TOUCH, 1, f"{self._mark_key()}:touched"),
            ("WAIT", self._replicas, REPLICAS_MILLISECONDS),
        )
        if follow := touched is None and isinstance(following, int) and following >= self._replicas:
            self._confirmed_at = asked_at
        return follow

    def close(self) -> None:
        self._lane.close()
