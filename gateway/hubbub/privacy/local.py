"""What one process holds about users, in its memory and its own files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from hubbub_protocols.names import PRIVATE_PREFIX

from ..api.filters import subscriber_of
from ..api.users import Erasure, UserData
from ..budget.budgets import Budgets
from ..cluster.health import Health
from ..host.audit_keeper import AuditKeeper
from ..host.blame import log_plugin_failure
from ..rooms.room import Room
from ..store.ledger import KeptLedger
from ..store.traces import Traces
from ..tasks import Boundary


@dataclass(eq=False)
class LocalData:
    _plugins: Mapping[str, UserData]
    _rooms: Mapping[str, Room]
    _traces: Traces
    _budgets: Budgets
    _health: Health
    _audit_keeper: AuditKeeper
    _ledgers: Mapping[str, KeptLedger]

    async def forget(self, erasures: Sequence[Erasure]) -> bool:
        """Says whether every plugin could."""
        whole = True
        for erasure in erasures:
            self._empty_private_room(erasure)
            if erasure.until is None:
                await self._forget_costs(erasure.user)
            for name, data in self._plugins.items():
                with Boundary() as boundary:
                    if data.forget:
                        await data.forget(erasure)
                if boundary.error:
                    log_plugin_failure("a plugin could not forget a user", name, boundary.error)
                    whole = False
        await self._audit_keeper.censor_waiting()
        for ledger in self._ledgers.values():
            await ledger.scrub()
        return whole

    def _empty_private_room(self, erasure: Erasure) -> None:
        """In every other room, deletions in the log do this."""
        if room := self._rooms.get(PRIVATE_PREFIX + erasure.user):
            for line in (*room.window.earlier, *room.window.lines):
                if erasure.covers(line.position.stamp / 1000):
                    line.erase()
            for feed in room.feeds.values():
                feed.drop_batches()

    async def _forget_costs(self, user: str) -> None:
        """A node's report names the users and addresses that have lately cost it most."""
        self._traces.note_afresh()
        addresses = {line["address"] for line in await self._traces.find(user=user)}
        self._budgets.forget({user, *map(subscriber_of, filter(None, addresses))})
        await self._health.registry.report(self._health.state())
