"""One lease for all of a node's seats, so that a silent viewer costs the store nothing.

Seats are held under a **term**: a random number that lives for as long as its node renews it. A term that
has lapsed never comes back, so anyone who meets its seats may clear them. A node that doubts the store's
record, for any reason, begins a new term and puts all of its seats back.
"""

import math
import secrets
from collections.abc import Collection
from contextlib import suppress
from typing import NoReturn

import trio

from ..api.node import Argument, StoreError
from .client import StoreClient
from .keys import lua, tagged, urgent
from .terms import SharedTerms

KEY = tagged("cluster", "all", "leases")
LEAST_TERM = 2**50 + 1
"""As a time in milliseconds, a term is later than any lease that ends by itself. See `lua/seats.lua`."""
RENEWALS_PER_LEASE = 6
RETRY_SECONDS = 0.5
_WITNESS = urgent("return redis.call('SET', KEYS[1], 1, 'PX', ARGV[1], 'GET')")


class NodeLease:
    def __init__(self, store: StoreClient, terms: SharedTerms) -> None:
        self._store = store
        self._terms = terms
        self.term = _new_term()
        self._doubted = False
        self._live_until: dict[int, float] = {}
        self._failed_at = -math.inf

    def doubt(self) -> None:
        """The store may have missed a change of this node's, or lost one."""
        self._doubted = True

    def is_live(self, term: int) -> bool:
        """Answers from what the store last said."""
        return term == self.term or self._live_until.get(term, 0) > trio.current_time()

    async def lapsed_among(self, terms: Collection[int]) -> list[int]:
        """A term may have begun, or been renewed, since the store was last asked."""
        if all(map(self.is_live, terms)) or trio.current_time() < self._failed_at + RETRY_SECONDS:
            return []
        with suppress(StoreError):
            live = await self._ask("", "", *terms)
            return [term for term in terms if term not in live and term != self.term]
        return []

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> NoReturn:
        self._store.on_new_lineage.append(self.doubt)
        rest = RETRY_SECONDS if self._store.problem else await self._renew()
        task_status.started()
        while True:
            await trio.sleep(rest)
            rest = await self._renew()

    async def watch_shards(self) -> NoReturn:
        """The lease shows only that its own shard was emptied, so the node keeps a key on each of them."""
        name, written = f"node:{self.term}", set[str]()
        while True:
            seconds = (await self._terms.current()).lease
            keys = self._store.key_on_each_shard(name)
            for key in keys if len(keys) > 1 else ():
                with suppress(StoreError):
                    stood = await self._store.script(_WITNESS, [key], [int(seconds * 2000)])
                    if key in written and not stood:
                        self.doubt()
                    written.add(key)
            await trio.sleep(seconds / RENEWALS_PER_LEASE)

    async def _renew(self) -> float:
        """Returns the seconds until the next renewal."""
        seconds, successor = (await self._terms.current()).lease, _new_term()
        doubted, self._doubted = self._doubted, False
        try:
            live = await self._ask(successor if doubted else self.term, successor)
        except StoreError:
            self._doubted |= doubted
            return RETRY_SECONDS
        if successor in live:
            self.term = successor
        return seconds / RENEWALS_PER_LEASE

    async def _ask(self, *arguments: Argument) -> Collection[int]:
        lease = int((await self._terms.current()).lease * 1000)
        asked_at = trio.current_time()
        try:
            reply = await self._store.script(urgent(lua("lease")), [KEY], [lease, *arguments])
        except StoreError:
            self._failed_at = trio.current_time()
            raise
        pairs = zip(reply[::2], reply[1::2], strict=True)
        self._live_until = {abs(int(term)): asked_at + left / 1000 for term, left in pairs}
        return self._live_until


def _new_term() -> int:
    return LEAST_TERM + secrets.randbits(48)
