"""Which server holds each key: the only one, the master that Sentinel names, or a Cluster's shard.

redis-py has clients for the last two, but they retry on their own and mix all shards in one pipeline.
"""

from bisect import bisect_right
from typing import Any

from redis.crc import key_slot
from redis.exceptions import ResponseError

from ..api.node import StoreError
from .lane import Lane, pack
from .urls import Address, StoreUrl

ASKING_SECONDS = 1


class Topology:
    def __init__(self, url: StoreUrl) -> None:
        self._url = url
        self._informants = list(url.seeds)
        self._lanes: dict[Address, Lane] = {}
        self._first_slots = [0]
        self._masters = [] if url.service else url.seeds[:1]
        self.alone = False
        """Whether the store has shown itself to be one plain server."""

    @property
    def masters(self) -> set[Address]:
        return set(self._masters)

    def master_of(self, key: str) -> Address | None:
        if len(self._masters) > 1:
            return self._masters[bisect_right(self._first_slots, key_slot(key.encode())) - 1]
        return self._masters[0] if self._masters else None

    async def refresh(self) -> bool:
        """Ask again, and say whether anything has moved."""
        problem = StoreError("there is no server to ask")
        for informant in list(self._informants):
            try:
                ranges = await self._ask(informant)
            except StoreError as error:
                problem = error
                # Whoever answers stays first, so that a dead one costs a wait only once.
                self._informants.append(self._informants.pop(0))
                continue
            before = self._first_slots, self._masters
            self._first_slots, self._masters = [slot for slot, _ in ranges], [master for _, master in ranges]
            return before != (self._first_slots, self._masters)
        raise problem

    async def _ask(self, informant: Address) -> list[tuple[int, Address]]:
        if informant not in self._lanes:
            self._lanes[informant] = Lane(self._url.dial_seed(informant), ASKING_SECONDS)
        service = self._url.service
        question = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", service) if service else ("CLUSTER", "SLOTS")
        [answer] = await self._lanes[informant].exchange([pack(question)])
        if service:
            if not isinstance(answer, list):
                raise StoreError(f"Sentinel knows no master called {service!r}: {answer}")
            return [(0, _address(answer, informant))]
        if isinstance(answer, ResponseError):
            self.alone = True
            self._lanes[informant].close()
            return [(0, informant)]
        if not answer:
            raise StoreError("the cluster has no slots assigned")
        known = {_address(server, informant) for _, _, *servers in answer for server in servers}
        self._informants += known.difference(self._informants)
        return sorted((first, _address(master, informant)) for first, _, master, *_ in answer)

    def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()


def _address(server: list[Any], informant: Address) -> Address:
    return (server[0] or b"").decode() or informant[0], int(server[1])
