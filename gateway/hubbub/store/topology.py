"""Which server holds each key: the only one, the master that Sentinel names, or a Cluster's shard.

redis-py has clients for the last two, but they retry on their own and mix all shards in one pipeline.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from typing import Any, NamedTuple

import trio
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import ResponseError

from ..api.node import StoreError, StoreRefused
from ..tasks import Coalescer, Tasks
from .lane import Command, Lane, unwrap
from .lineage import mark_key
from .urls import Address, StoreUrl

ASKING_SECONDS = 1
Moves = set[tuple[Address, Address]]
"""Pairs of shards, of which the first has handed slots to the second."""


class _Layout(NamedTuple):
    first_slots: list[int]
    masters: list[Address]

    def master_at(self, slot: int) -> Address:
        return self.masters[bisect_right(self.first_slots, slot) - 1]


class Topology:
    def __init__(self, url: StoreUrl, tasks: Tasks, on_change: Callable[[Moves], None]) -> None:
        self._url = url
        self._on_change = on_change
        self._informants = list(url.seeds)
        self._lanes: dict[Address, Lane] = {}
        self._layout = _Layout([0], [] if url.service else url.seeds[:1])
        self._refreshes = Coalescer(tasks, self._refresh, batch_size=1 << 30)
        self._confirmed_at = -math.inf
        self._retired: set[Address] = set()
        self._mark_keys: dict[Address, str] = {}
        self.alone = False
        """Whether the store has shown itself to be one plain server."""

    @property
    def masters(self) -> set[Address]:
        return set(self._layout.masters)

    def master_of(self, key: str) -> Address | None:
        masters = self._layout.masters
        if len(masters) > 1:
            return self._layout.master_at(key_slot(key.encode()))
        return masters[0] if masters else None

    def confirmed_at(self, address: Address) -> float:
        """When Sentinel or the cluster was last asked, if it has not named another in this one's place."""
        return -math.inf if address in self._retired else self._confirmed_at

    def is_retired(self, address: Address) -> bool:
        return address in self._retired

    def welcome(self, address: Address) -> None:
        """A shard is handing keys to this server, which is therefore a master, if one with no slots yet."""
        self._retired.discard(address)

    def mark_key_of(self, address: Address) -> str:
        if address not in self._mark_keys:
            keys = map(mark_key, range(8 * REDIS_CLUSTER_HASH_SLOTS if address in self.masters else 0))
            self._mark_keys[address] = next(
                (key for key in keys if self.master_of(key) == address), mark_key()
            )
        return self._mark_keys[address]

    async def refresh(self) -> None:
        await self._refreshes.submit(None, [None]).result()

    async def _refresh(self, _: None, requests: list[None]) -> list[None]:
        problem = StoreError("there is no server to ask")
        doubtful = None
        for informant in list(self._informants):
            asked_at = trio.current_time()
            try:
                layout, certain = await self._ask(informant)
            except StoreError as error:
                problem = error
            else:
                if certain:
                    self._adopt(layout)
                    self._confirmed_at = -math.inf if self.alone else asked_at
                    return requests
                doubtful = layout
            # Whoever answers stays first, so that a dead one costs a wait only once.
            self._informants.append(self._informants.pop(0))
        if doubtful is None:
            raise problem
        if self._retired.isdisjoint(doubtful.masters):
            self._adopt(doubtful)
        return requests

    def _adopt(self, layout: _Layout) -> None:
        if (before := self._layout) == layout:
            return
        self._layout, self._mark_keys = layout, {}
        self._retired = self._retired.union(before.masters) - self.masters
        edges = {*before.first_slots, *layout.first_slots} if before.masters else ()
        moves = {(before.master_at(slot), layout.master_at(slot)) for slot in edges}
        # A failover takes all of a master's slots at once.
        self._on_change({move for move in moves if move[0] != move[1] and move[0] not in self._retired})

    async def _ask(self, informant: Address) -> tuple[_Layout, bool]:
        """The informant's view, and whether it is in a position to know."""
        if service := self._url.service:
            master, quorum = await self._put(
                informant, ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service), ("SENTINEL", "CKQUORUM", service)
            )
            if not unwrap(master):
                raise StoreRefused(f"Sentinel knows no master called {service!r}")
            # The other Sentinels may have replaced the master without one that is cut off from them.
            cut_off = isinstance(quorum, ResponseError) and "majority" in str(quorum)
            return _Layout([0], [_address(master, informant)]), not cut_off
        [answer] = await self._put(informant, ("CLUSTER", "SLOTS"))
        if isinstance(answer, ResponseError) and answer.status_code in ("ERR", "NOPERM"):
            self.alone = True
            self._lanes[informant].close()
            return _Layout([0], [informant]), True
        if not unwrap(answer):
            raise StoreRefused("the cluster has no slots assigned")
        known = {_address(server, informant) for _, _, *servers in answer for server in servers}
        self._informants += known.difference(self._informants)
        ranges = sorted((first, _address(master, informant)) for first, _, master, *_ in answer)
        return _Layout([first for first, _ in ranges], [master for _, master in ranges]), True

    async def _put(self, informant: Address, *questions: Command) -> list[Any]:
        if informant not in self._lanes:
            self._lanes[informant] = Lane(self._url.dial_seed(informant), ASKING_SECONDS)
        self._lanes[informant].check_open()
        return await self._lanes[informant].ask(*questions)

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()


def _address(server: list[Any], informant: Address) -> Address:
    return (server[0] or b"").decode() or informant[0], int(server[1])
