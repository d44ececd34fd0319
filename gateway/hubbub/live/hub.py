"""A node's parts, put together. Building one does no I/O, so `hubbub check` can."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import trio

from hubbub_protocols.cursors import CursorCodec

from ..api.node import StoreError
from ..config import Config
from ..datafolder import Secrets
from ..host.context import Facilities
from ..host.plugins import Plugins
from ..logs import log
from ..metrics import Metrics
from ..store.client import StoreClient
from ..store.log import Logs
from ..store.seats import Seats
from ..tasks import Tasks, open_helpers
from .feed import FanOut
from .health import Health
from .identities import Identities
from .ingress import Ingress
from .outbox import Patience
from .publisher import Publisher
from .rooms import Rooms
from .sessions import Sessions
from .sweeper import Sweeper
from .switches import COLLECTION, Switches


class Hub:
    def __init__(self, config: Config, keys: Secrets, store_url: str) -> None:
        self.config = config
        self.keys = keys
        self.node_id = secrets.token_hex(4)
        self.tasks = Tasks()
        self.metrics = Metrics()
        self.patience = Patience(config.limits.backlog_bytes, config.server.send_timeout)
        self.cursors = CursorCodec(keys.secret)

        self.store = StoreClient(store_url, config.store.timeout)
        self.metrics.store_up.set_function(lambda: self.health.delivering)
        self.logs = Logs(self.store, config.rooms, self.tasks)
        self.seats = Seats(self.store, self.logs, config.rooms, self.tasks, self.node_id)
        self.publisher = Publisher(self.logs, config.limits)

        facilities = Facilities(
            self.node_id, self.store, self.metrics, config.server.data_dir, self.publisher.publish
        )
        self.plugins = Plugins(config, keys.secret, facilities)
        self.identities = Identities(config, keys.secret, self.plugins.authenticators, self.node_id)

        self.switches = Switches(facilities.collection(COLLECTION), config.rooms.viewer_rate)
        self._sweeper = Sweeper()
        shared = FanOut(config.rooms, self.cursors, self._sweeper, self.metrics, self.switches)
        self.rooms = Rooms(
            self.logs,
            self.seats,
            self.store.subscriptions,
            self.plugins.bucketer,
            shared,
            self.tasks,
            config.limits.rooms_per_node,
        )
        self.sessions = Sessions(self.rooms, shared, config.server.heartbeat)
        self.ingress = Ingress(config, self.logs, self.rooms, self.plugins, self.switches, self.metrics)
        self.health = Health(
            self.node_id,
            self.store,
            config.server.data_dir / "peers.json",
            self.metrics,
            lambda: {"sessions": len(self.sessions), "rooms": len(self.rooms)},
        )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Enters once the node can serve, or has given up waiting for the store."""
        async with self.store.open(), self.tasks.open(), open_helpers() as nursery:
            await self.store.wait_until_healthy(self.config.store.startup_wait)
            if self.store.problem:
                log.error("starting without the store; sends are refused", problem=self.store.problem)
            nursery.start_soon(self._sweeper.run_sweeps)
            nursery.start_soon(self._sweeper.run_pacing)
            nursery.start_soon(self.rooms.run_upkeep)
            nursery.start_soon(self.sessions.run_heartbeats)
            await nursery.start(self.plugins.run)
            await nursery.start(self.health.run)
            yield

    async def leave_cluster(self) -> None:
        """Finish the lines under way, and give up this node's seats and its place in the list of nodes."""
        while self.ingress.under_way:
            await trio.sleep(0.01)
        await self.rooms.release_all()
        with suppress(StoreError):
            await self.health.registry.withdraw()
