"""The `node` that plugins are given."""

import copy
import hmac
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import KW_ONLY, dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NoReturn

import trio

from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import Delete, parse_events
from hubbub_protocols.frames import check_frame
from hubbub_protocols.names import check_user_id

from ..api.classes import SettingsFor, room_settings
from ..api.database import Database
from ..api.filters import Message
from ..api.identity import Identity
from ..api.logs import Archive
from ..api.node import Action, StoreError, Totals
from ..api.outcomes import Outcome, Ruling
from ..api.rules import Compile
from ..api.viewers import Frame, Greeter
from ..config import Config
from ..database import PluginDatabase
from ..live import Live
from ..logger import logger
from ..metrics import Metrics
from ..store.audit import AuditLog
from ..store.client import StoreClient
from ..store.journal import JournalWriter
from ..store.ledger import KeptLedger
from ..store.log_reader import JournalReader, LogReader
from ..store.registry import Reports
from ..store.replicated import Collection
from ..store.states import State, States, Tie
from ..store.topics import Topics
from ..store.totals import Adder, KeptTotals
from .audit_keeper import AuditKeeper
from .guard import Guard, PluginFailed
from .notes import AT_ADDRESS, GREETER_DEADLINE, Note, Notes
from .rulebook import KeptRulebook
from .screening import screen_chat


async def only_when_serving(*_: object, **__: object) -> NoReturn:
    raise RuntimeError("this needs a process that serves viewers")


def _no_grants(*_: object) -> NoReturn:
    raise RuntimeError("only a process that serves viewers makes grants")


@lru_cache(256)
def _derive(secret: str, plugin: str, purpose: str) -> bytes:
    """A filter may ask for each line, since a reload can change the secret."""
    return hmac.digest(secret.encode(), f"plugin\n{plugin}\n{purpose}".encode(), "sha256")


@dataclass
class Facilities:
    """What all plugins share."""

    node_id: str
    store: StoreClient
    metrics: Metrics
    data_dir: Path
    publish: Callable[..., Awaitable[list[str]]]
    purge: Callable[[str, str | None], Awaitable[list[str]]]
    observers: list[Callable[[Outcome], None]] = field(default_factory=list)
    _: KW_ONLY
    live: Live
    logs: LogReader
    journal: JournalWriter
    database_url: str | None = field(default=None, repr=False)
    settings_for: SettingsFor = field(default_factory=lambda: room_settings(Config()))
    serving: bool = True
    rooms: Mapping[str, int] = field(default_factory=dict)
    room_watchers: list[Callable[[str, bool], None]] = field(default_factory=list)
    count_viewers: Callable[[str], Awaitable[int]] = only_when_serving
    admits_guests: Callable[[str], Awaitable[bool]] = only_when_serving
    grant: Callable[[str, str, Identity, float], str] = _no_grants
    last_addresses: Callable[[Iterable[str], str | None], Awaitable[dict[str, str]]] = only_when_serving
    held_lines: Callable[[str, Sequence[str]], Awaitable[list[dict[str, Any]]]] = only_when_serving
    traces: Callable[..., Awaitable[list[dict[str, Any]]]] = only_when_serving
    audit_entries: Callable[[str], Awaitable[list[dict[str, Any]]]] = only_when_serving
    untrusted_proxies: Callable[[], Awaitable[set[str]]] = only_when_serving
    judge: Callable[[Message, Iterable[str]], Awaitable[Ruling]] = only_when_serving
    find_line: Callable[[str, str, str | None], Awaitable[dict[str, Any] | None]] = only_when_serving
    chat_only: Iterable[str] = ()
    archive: Archive | None = None
    states: States | None = None
    state_owners: dict[str, str] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    """The plugin that first asked for each ledger and collection, under `KIND NAME`."""
    databases: dict[str, PluginDatabase] = field(default_factory=dict)
    collections: dict[str, Collection] = field(default_factory=dict)
    rulebooks: dict[str, KeptRulebook[Any]] = field(default_factory=dict)
    ledgers: dict[str, KeptLedger] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.topics = Topics(self.store)
        self.notes = Notes(self.topics)
        self.adder = Adder(self.store, self.node_id, self.logs.retention)
        self.audit_log = AuditLog(self.store, self.data_dir, self.journal)
        self.journals = JournalReader(self.store, self.logs.retention, self.journal)
        self.audit_keeper = AuditKeeper(self.audit_log, self.database_url, self.data_dir)
        self._started = False

    def collection(self, name: str) -> Collection:
        if name not in self.collections:
            self.collections[self._check_new(name)] = Collection(name, self.store, self.data_dir)
        return self.collections[name]

    def rulebook(self, collection: str, compile: Compile[Any]) -> KeptRulebook[Any]:
        if collection not in self.rulebooks:
            values = self.collection(self._check_new(collection))
            reports = Reports(self.store, "values", collection, self.node_id)
            self.rulebooks[collection] = KeptRulebook(values, compile, reports, self.audit_log, self.metrics)
        return self.rulebooks[collection]

    def ledger(self, name: str) -> KeptLedger:
        if name not in self.ledgers:
            self.ledgers[self._check_new(name)] = KeptLedger(name, self.store, self.data_dir)
        return self.ledgers[name]

    def _check_new(self, name: str) -> str:
        if not self.serving:
            raise RuntimeError(f"{name!r} is held only by processes that serve viewers")
        if self._started:
            raise RuntimeError(f"ask for {name!r} in a hook, so that it is loaded at start")
        if not re.fullmatch(r"[a-z0-9_-]{1,64}", name):
            raise ValueError("a collection's or ledger's name is 1-64 of a-z, 0-9, _ and -")
        return name

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Reports as started once what nodes hold in common is in force."""
        self._started = True
        async with trio.open_nursery() as nursery:
            for collection in self.collections.values():
                await collection.load()
                nursery.start_soon(collection.follow)
            for rulebook in self.rulebooks.values():
                nursery.start_soon(rulebook.report)
            for ledger in self.ledgers.values():
                await nursery.start(ledger.follow)
            nursery.start_soon(self.adder.run)
            await nursery.start(self.audit_keeper.run)
            task_status.started()


class PluginNode:
    def __init__(self, plugin: str, facilities: Facilities) -> None:
        self._plugin = plugin
        self._facilities = facilities
        self.id = facilities.node_id
        self.log = logger.bind(plugin=plugin)
        self.metrics = facilities.metrics.registry if facilities.serving else facilities.metrics.of_plugins
        self.data_dir = facilities.data_dir / "plugins" / plugin
        self.logs = facilities.logs
        self.journals = facilities.journals
        self.record = facilities.journal.record
        self.rooms = facilities.rooms
        self.settings_for = facilities.settings_for
        self.store = facilities.store
        self.announce = facilities.topics.announce
        self.listen = facilities.topics.listen

    def replicated(self, collection: str) -> Collection:
        self._facilities.owners.setdefault(f"collection {collection}", self._plugin)
        return self._facilities.collection(collection)

    def rulebook(self, collection: str, compile: Compile[Any]) -> KeptRulebook[Any]:
        self._facilities.owners.setdefault(f"collection {collection}", self._plugin)
        return self._facilities.rulebook(collection, compile)

    def ledger(self, name: str) -> KeptLedger:
        self._facilities.owners.setdefault(f"ledger {name}", self._plugin)
        return self._facilities.ledger(name)

    async def publish(
        self, room: str, *events: Mapping[str, Any], idempotency_key: str | None = None, screen: bool = False
    ) -> list[str]:
        parsed, sender, facilities = parse_events(list(events)), f"plugin:{self._plugin}", self._facilities
        deletions = [event for event in parsed if isinstance(event, Delete)]
        return await facilities.publish(
            room,
            parsed,
            sender=sender,
            key=idempotency_key,
            screen=partial(screen_chat, facilities.judge) if screen else None,
            audit=facilities.audit_log.publishing(room, deletions, sender),
        )

    def observe(self, observer: Callable[[Outcome], None]) -> None:
        guard = Guard(self._plugin, observer, self._facilities.metrics)

        def tell(outcome: Outcome) -> None:
            with suppress(PluginFailed):
                guard.call_sync(outcome.message.user, bool, outcome)

        self._facilities.observers.append(tell)

    def watch_rooms(self, changed: Callable[[str, bool], None]) -> None:
        guard = Guard(self._plugin, changed, self._facilities.metrics)

        def tell(room: str, is_open: bool) -> None:
            with suppress(PluginFailed):
                guard.call_sync(room, bool, room, is_open)

        self._facilities.room_watchers.append(tell)

    def greet(self, greeter: Greeter) -> None:
        facilities = self._facilities
        facilities.notes.greeters.append(Guard(self._plugin, greeter, facilities.metrics, GREETER_DEADLINE))

    async def greet_again(self, user: str, room: str | None = None, *, everywhere: bool = True) -> None:
        note, notes = Note(user, room, self._plugin), self._facilities.notes
        if everywhere:
            await notes.send(note)
        else:
            notes.deliver(note)

    def greet_subscriber(self, subscriber: str, room: str | None = None) -> None:
        self._facilities.notes.deliver(Note(AT_ADDRESS + subscriber, room, self._plugin))

    async def held_lines(self, room: str, ids: Sequence[str]) -> list[dict[str, Any]]:
        return await self._facilities.held_lines(room, ids)

    async def traces(self, user: str) -> list[dict[str, Any]]:
        return await self._facilities.traces(user=user)

    async def audit_entries(self, user: str) -> list[dict[str, Any]]:
        return await self._facilities.audit_entries(user)

    async def tell(self, user: str, frame: Frame) -> None:
        await self._facilities.notes.send(Note(user, frame.get("room"), self._plugin, check_frame(frame)))

    async def count_viewers(self, room: str) -> int:
        return await self._facilities.count_viewers(room)

    async def admits_guests(self, room: str) -> bool:
        return await self._facilities.admits_guests(room)

    def grant(self, identity: Identity, room: str, until: float) -> str:
        return self._facilities.grant(self._plugin, room, identity, until)

    async def last_addresses(self, users: Iterable[str], room: str | None = None) -> dict[str, str]:
        return await self._facilities.last_addresses(users, room)

    async def untrusted_proxies(self) -> set[str]:
        return await self._facilities.untrusted_proxies()

    def database(self, migrations: Path) -> Database | None:
        databases, url = self._facilities.databases, self._facilities.database_url
        if url and self._plugin not in databases:
            databases[self._plugin] = PluginDatabase(url, self._plugin, migrations)
        return databases.get(self._plugin)

    def secret(self, purpose: str) -> bytes:
        return self.secrets(purpose)[0]

    def secrets(self, purpose: str) -> list[bytes]:
        return [_derive(secret, self._plugin, purpose) for secret in self._facilities.live.now.secrets]

    async def judge(self, message: Message, bypass: Iterable[str] = (), *, chat: bool = True) -> Ruling:
        return await self._facilities.judge(
            message, bypass if chat else {*bypass, *self._facilities.chat_only}
        )

    async def find_line(self, room: str, event_id: str, user: str | None = None) -> dict[str, Any] | None:
        return await self._facilities.find_line(room, event_id, user)

    def offer_archive(self, archive: Archive) -> None:
        self._facilities.archive = archive

    def totals(self, frame_type: str, names: Iterable[str]) -> Totals:
        return KeptTotals(self._facilities.adder, frame_type, list(names))

    async def state(self, room: str, *, confirm: bool = True) -> dict[str, Any]:
        states = self._states()
        return dict((await (states.read(room) if confirm else states.kept(room))).values)

    async def set_state(
        self, room: str, key: str, value: Any, *, line: str | None = None, user: str | None = None
    ) -> None:
        await self._states(key).set(room, key, value, line, user)

    async def update_state(self, room: str, key: str, change: Callable[[Any], Awaitable[Any]]) -> None:
        async def apply(state: State) -> tuple[Any, Tie | None]:
            value = await change(copy.deepcopy(state.values.get(key)))
            return value, None if value is None else state.ties.get(key)

        await self._states(key).change(room, key, apply)

    def reserve_state(self, key: str) -> None:
        if (owner := self._facilities.state_owners.setdefault(key, self._plugin)) != self._plugin:
            raise ValueError(f"the state's key {key!r} is reserved by the plugin {owner!r}")

    def _states(self, changed_key: str = "") -> States:
        if (owner := self._facilities.state_owners.get(changed_key, self._plugin)) != self._plugin:
            raise Refusal("conflict", f"`{changed_key}` is changed only through `{owner}`", status=409)
        if states := self._facilities.states:
            return states
        raise StoreError("rooms' state is held only by processes that serve viewers")

    async def purge(self, user: str, room: str | None = None) -> list[str]:
        return await self._facilities.purge(check_user_id(user), room)

    def audited(
        self, action: str, *, room: str | None = None, **details: Any
    ) -> AbstractAsyncContextManager[Action]:
        return self._facilities.audit_log.audited(action, room, details, otherwise=f"plugin:{self._plugin}")

    async def audit(self, action: str, *, room: str | None = None, **details: Any) -> None:
        await self._facilities.audit_log.add(action, room, details, otherwise=f"plugin:{self._plugin}")
