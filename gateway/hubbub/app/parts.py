"""A node's parts, put together. Building one does no I/O, so `hubbub check` can."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial

import trio

from hubbub_protocols.cursors import CursorCodec

from ..api.classes import widest_limits
from ..api.node import StoreError
from ..api.outcomes import Outcome
from ..api.users import UserData
from ..backup.catalogue import Catalogue
from ..backup.site import Site
from ..backup.uploads import Uploads
from ..budget.budgets import Budgets
from ..budget.meter import STOPWATCH
from ..cluster.health import Health
from ..cluster.lag import Lag
from ..cluster.proxies import UntrustedProxies
from ..cluster.switches import COLLECTION, Switches
from ..config import Config
from ..database import database_url
from ..datafolder import Secrets
from ..host.context import Facilities, PluginNode
from ..host.plugins import Plugins, supervise
from ..intake.after.consequences import Consequences
from ..intake.after.follower import Follower
from ..intake.after.gauges import Gauges
from ..intake.clearing import Clearing
from ..intake.dispatch import Dispatch
from ..intake.ingress import Ingress
from ..intake.moderation import Moderation
from ..intake.publisher import Publisher
from ..intake.records import Records
from ..kit.streams import DurableStream
from ..live import Live, Loaded
from ..logger import logger
from ..metrics import Metrics
from ..privacy.audit import AuditData
from ..privacy.eraser import Eraser
from ..privacy.erasures import Erasures
from ..privacy.export import export_lines
from ..privacy.jobs import ERASURES, Jobs
from ..privacy.journals import JournalData
from ..privacy.local import LocalData
from ..privacy.rooms import RoomData
from ..privacy.rounds import Rounds
from ..privacy.states import StateData
from ..privacy.traces import TraceData
from ..rooms.feed import FanOut
from ..rooms.open_rooms import OpenRooms, Rooms
from ..rooms.overview import Overview
from ..rooms.past import Past
from ..rooms.sweeper import Sweeper
from ..sessions.billing import JoinCharges
from ..sessions.grants import write_grant
from ..sessions.greetings import Greetings
from ..sessions.identities import Identities
from ..sessions.open_sessions import Sessions
from ..sessions.revocations import LEDGER, Revocations
from ..store.client import StoreClient
from ..store.held import HoldQueues
from ..store.log_reader import LogReader
from ..store.old_lines import OldLines
from ..store.registry import Reports
from ..store.restoring import RestoringLogs
from ..store.seats import Seats
from ..store.states import LEDGER as STATE_LEDGER
from ..store.states import States
from ..store.traces import Traces
from ..tasks import Tasks, open_helpers
from ..transports.connection import Patience


class Parts:
    """Only `app` sees this whole. Each part is handed just the others that it uses."""

    def __init__(
        self, config: Config, keys: Secrets, store_url: str, tls: tuple[bytes, bytes] | None = None
    ) -> None:
        self.config = config
        """As it was at the start. Whatever can be reloaded is read from `live`."""
        self.live = live = Live(Loaded(config, keys, tls))
        self.node_id = secrets.token_hex(4)
        self.tasks = Tasks()
        self.metrics = Metrics()
        self.lag = Lag(self.metrics.loop_lag)
        self.patience = Patience(config.limits.backlog_bytes, config.server.send_timeout)
        self.budgets = Budgets(widest_limits(config), self.metrics)
        self.cursors = CursorCodec(keys.secret, config.auth.extra_secret_values)
        self.proxies = UntrustedProxies()

        self.store = StoreClient(store_url, config.store.timeout)
        self.metrics.store_up.set_function(lambda: self.health.store_problem is None)
        log_reader = LogReader(self.store, config.rooms.retention)
        self.logs = RestoringLogs(
            self.store, config.rooms, self.tasks, log_reader.note_written, config.server.data_dir
        )
        self.seats = Seats(self.store, self.logs, self.tasks, self.node_id)
        self.traces = Traces(self.store, config.rooms.retention)
        self.publisher = Publisher(self.logs, self.traces, live)

        self.hold_queues = HoldQueues(self.store, self.logs, config.rooms.retention)
        self.records = Records(self.store, self.traces, self.logs)

        open_rooms = OpenRooms()
        self.join_charges = JoinCharges(open_rooms.by_name)
        facilities = Facilities(
            self.node_id,
            self.store,
            self.metrics,
            config.server.data_dir,
            self.publisher.publish,
            lambda user, room: self.moderation.purge(user, room),
            [self.traces.add, self._note_held],
            live=live,
            settings_for=live.settings_for,
            logs=log_reader,
            journal=self.logs.journal,
            database_url=database_url(config),
            rooms=open_rooms,
            room_watchers=open_rooms.watchers,
            count_viewers=self.seats.count,
            admits_guests=lambda room: self.identities.admits_guests(room),
            grant=lambda *terms: write_grant(live.now.keys.secret, *terms),
            last_addresses=self.traces.last_addresses,
            held_lines=self.hold_queues.events,
            traces=self.records.traces,
            audit_entries=self.records.audit_entries,
            untrusted_proxies=lambda: self.health.untrusted_proxies(),
            find_line=lambda room, event_id, user: self.past.find(room, event_id, user),
            judge=lambda message, bypass: self.ingress.judge(message, bypass),
        )
        self.audit_log = facilities.audit_log
        self.audit_keeper = facilities.audit_keeper
        self._adder = facilities.adder
        self.states = facilities.states = States(
            self.store, self.logs, facilities.ledger(STATE_LEDGER), self.tasks, facilities.state_owners
        )
        self.publisher.on_deleted = self.states.drop_deleted
        self.plugins = Plugins(config, keys.secret, facilities)
        facilities.chat_only = self.plugins.chain.chat_only
        self.revocations = Revocations(facilities.ledger(LEDGER))
        self.identities = Identities(
            live, self.plugins.authenticators, self.revocations, self.node_id, self.proxies
        )

        self.switches = Switches(facilities.collection(COLLECTION))
        self._sweeper = Sweeper(self.lag.pressure)
        shared = FanOut(
            config.rooms,
            self.cursors,
            self._sweeper,
            self.metrics,
            self.switches,
            facilities.settings_for,
            self.revocations.now,
        )
        self.rooms = Rooms(
            open_rooms,
            self.logs,
            self.states,
            self.seats,
            self.store.subscriptions,
            self.plugins.bucketer,
            shared,
            self.tasks,
            config.limits.rooms_per_node,
        )
        self.states.watch(self.rooms.compare_states)
        self.past: Past = Past(self.logs, self.rooms, lambda: facilities.archive)
        self._notes = facilities.notes
        greetings = Greetings(facilities.notes, self.tasks, self.revocations.now)
        self.sessions = Sessions(self.rooms, shared, greetings, config.server.heartbeat)
        self.revocations.ledger.watch(
            lambda keys: self.tasks.spawn(self.sessions.end_revoked, self.revocations, keys)
        )
        self.ingress: Ingress = Ingress(
            live,
            self.logs,
            self.rooms,
            self.past,
            self.plugins,
            self.switches,
            self.metrics,
            facilities.observers,
        )
        self.dispatch = Dispatch(self.ingress, self.plugins, self.metrics)
        self.moderation: Moderation = Moderation(
            self.publisher,
            self.ingress,
            self.hold_queues,
            self.traces,
            self.past,
            OldLines(self.store, log_reader),
            self.states,
            self.audit_log,
            self.tasks,
        )
        self.after_filters = self._follow_logs(facilities) if self.plugins.chain.after else []
        self.clearing = Clearing(self.logs, log_reader, self.audit_log)
        room_reports = Reports(self.store, "cluster", "rooms", self.node_id)
        self.overview = Overview(self.rooms, self.seats, self.hold_queues, room_reports)
        self.health = Health(
            self.node_id,
            self.store,
            self.logs.terms,
            self.proxies,
            config.server.data_dir / "peers.json",
            self.lag,
            lambda: {
                "sessions": len(self.sessions),
                "rooms": len(self.rooms),
                "costliest": self.budgets.costliest,
                **self.metrics.totals(),
            },
            self.ingress.room_rate.share_among,
        )
        self._add_privacy(facilities, open_rooms, None if config.store.url else store_url)
        self.uploads = Uploads(config.server.data_dir)
        self.site = Site(
            facilities,
            Catalogue(self.plugins.backup_parts, facilities.owners),
            self.plugins.names,
            self.logs,
            self.states,
            self.switches,
            self.erasure_jobs,
            self._eraser.new_job,
            PluginNode("hubbub.backup", facilities).secrets,
        )
        self._configured = live.now
        live.follow(self._configure, at_once=False)

    def _configure(self, now: Loaded) -> None:
        """Passes a reload on to the parts that are given plain values, and to the viewers who are here."""
        config, before, self._configured = now.config, self._configured.config, now
        self.patience.backlog_bytes = config.limits.backlog_bytes
        self.cursors.use_secrets(now.keys.secret, config.auth.extra_secret_values)
        self.logs.terms.configure(config.rooms)
        self.rooms.limit = config.limits.rooms_per_node
        self.rooms.drop_batches()
        charged = set(self.budgets.allowances)
        self.budgets.configure(widest_limits(config))
        if self.budgets.allowances.keys() != charged:
            self.sessions.bill_again()
        if (config.auth.providers, config.auth.guest_rooms) != (
            before.auth.providers,
            before.auth.guest_rooms,
        ):
            self.sessions.review(self.identities.still_welcome)

    def _follow_logs(self, facilities: Facilities) -> list[Follower]:
        reports = DurableStream(self.store, "flagged")
        shared = (
            Consequences(self.logs, self.publisher, self.audit_log, self.traces, reports, self.metrics),
            Gauges(self.metrics.registry),
            lambda: self.switches.now.bypass,
            self.lag.pressure,
        )
        return [
            Follower(each, PluginNode(each.name, facilities), *shared) for each in self.plugins.chain.after
        ]

    def _add_privacy(self, facilities: Facilities, open_rooms: OpenRooms, embedded_url: str | None) -> None:
        store, plugins, keeper = self.store, self.plugins.user_data, self.audit_keeper
        audit, traces = AuditData(store, self.audit_log, keeper), TraceData(self.traces)
        rooms = RoomData(store, self.hold_queues, self.moderation, self.publisher, audit)
        journals = JournalData(store, facilities.journals)
        states = StateData(self.states)
        # Dropping a held line leaves a trace, and each step may leave an audit entry.
        own = {
            "state": UserData(states.export, states.erase),
            "rooms": UserData(rooms.export, rooms.erase),
            "journals": UserData(journals.export, journals.erase),
            "traces": UserData(traces.export, traces.erase),
            "audit": UserData(audit.export, audit.erase),
        }
        self.export_user = partial(export_lines, own, plugins)
        self.erasure_jobs = jobs = Jobs(facilities.ledger(ERASURES), store)
        self.audit_log.censor = jobs.censor
        rounds = Rounds(store, self.health.registry)
        self._eraser = eraser = Eraser(
            jobs,
            rounds,
            plugins,
            own,
            self.revocations,
            self.traces,
            facilities.logs,
            self.audit_log,
            keeper.database,
            embedded_url,
            audit.notices_of,
        )
        local = LocalData(
            plugins, open_rooms.by_name, self.traces, self.budgets, self.health, keeper, facilities.ledgers
        )
        self.erasures = Erasures(store, jobs, rounds, eraser, local, self.audit_log)

    def _note_held(self, outcome: Outcome) -> None:
        if outcome.status == "held":
            self.moderation.note_held(outcome.message.room)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Enters once the node can serve, or has given up waiting for the store."""
        async with self.logs.open(), self.store.open(), self.tasks.open(), open_helpers() as nursery:
            await self.store.wait_until_healthy(self.config.store.startup_wait)
            if self.store.problem:
                logger.error("starting without the store; sends are refused", problem=self.store.problem)
            self.live.follow(lambda _: STOPWATCH.start() if self.budgets.counts_work else None)
            await nursery.start(self.seats.lease.run)
            nursery.start_soon(self.seats.lease.watch_shards)
            nursery.start_soon(self._sweeper.run_sweeps)
            nursery.start_soon(self._sweeper.run_pacing)
            nursery.start_soon(self.rooms.run_upkeep)
            nursery.start_soon(self.logs.run_upkeep)
            nursery.start_soon(self.sessions.run_heartbeats)
            nursery.start_soon(self._notes.follow)
            nursery.start_soon(self.traces.run)
            nursery.start_soon(self.budgets.run)
            nursery.start_soon(self.overview.report)
            nursery.start_soon(self.moderation.run)
            await nursery.start(self.plugins.run)
            await nursery.start(self.health.run)
            nursery.start_soon(self.erasures.run)
            nursery.start_soon(self.uploads.run)
            for follower in self.after_filters:
                nursery.start_soon(supervise, follower.name, follower.run, self.metrics)
            yield

    async def leave_cluster(self) -> None:
        """Finish the lines under way, and give up this node's seats and its place in the list of nodes."""
        while self.ingress.under_way:
            await trio.sleep(0.01)
        await self.traces.flush()
        await self._adder.flush()
        await self.rooms.release_all()
        with suppress(StoreError):
            await self.health.withdraw()
