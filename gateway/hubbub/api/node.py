"""What a plugin can reach of the node that runs it."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

import msgspec

from hubbub_protocols.errors import Refusal

from ..config import Scope
from .identity import Identity
from .rules import Compile, Edition, RulesSummary, RulesType

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry
    from structlog.stdlib import BoundLogger
    from trio import MemoryReceiveChannel

    from .classes import RoomSettings
    from .database import Database
    from .filters import Message
    from .logs import Archive, RoomJournals, RoomLogs
    from .outcomes import Outcome, Ruling
    from .viewers import Frame, Greeter

Argument = bytes | str | int | float
Service = Callable[[], Awaitable[object]]


class StoreError(Exception):
    """The store refused a command or did not answer. After no answer, a write may still have happened."""

    @property
    def cause(self) -> str:
        """What anyone may be told. The error's own text can name the store's address."""
        return "the store does not answer"

    def refusal(self, room: str | None = None) -> Refusal:
        return Refusal("store_unavailable", self.cause, room=room, retry_after=1)


class StoreRefused(StoreError):
    """The store answered with an error, whose words these are."""

    @property
    def cause(self) -> str:
        return f"the store refuses: {self}"


class Store(Protocol):
    """A store runs Redis commands, and returns their raw replies. Concurrent calls share a round trip.

    The connection is shared, so never use a blocking command. Every method may raise `StoreError`.
    """

    async def call(self, command: str, key: str, *arguments: Argument) -> Any:
        """Run one command on the shard that has `key`."""

    async def script(self, source: str, keys: Sequence[str], arguments: Sequence[Argument]) -> Any:
        """Run Lua. All of the keys must share one `{hash tag}`."""

    def scan(self, pattern: str) -> AsyncIterator[bytes]:
        """Yield the keys that match a glob, some perhaps twice. This walks the whole store."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """This is one version of a replicated value.

    `number` counts the versions. `stamp` orders them, even across a reset of the store.
    """

    value: bytes
    number: int
    stamp: int


class Replicated(Protocol):
    """Every node holds these named values in memory and on disk, and any node can change them."""

    @property
    def snapshots(self) -> Mapping[str, Snapshot]:
        """These are the versions in force, by name."""

    async def put(self, name: str, value: bytes) -> Snapshot:
        """Store a new version, and wait for this node's watchers. An empty `value` deletes."""

    def watch(self, changed: Callable[[str, Snapshot], Awaitable[None]]) -> None:
        """Await `changed(name, snapshot)` for each value at start, and for each new version.

        If it raises, the old version stays in force. Call this from a hook.
        """


class Rulebook(Protocol[RulesType]):
    """A rulebook holds named, versioned JSON documents, which operators push to every node.

    A document's fields `room` and `trial` belong to the rulebook, and the rest belong to the plugin.
    """

    def for_room(self, room: str | None) -> Sequence[Edition[RulesType]]:
        """List the editions for every room, and then this room's own.

        The list is the same object until something is pushed.
        """

    def count(self, edition: Edition[Any], category: str = "") -> None:
        """Note that a line matched. For an edition on trial, a filter should do nothing more."""

    async def amend(
        self, name: str, change: Callable[[bytes], bytes], *, over: int | None = None, **details: Any
    ) -> dict[str, Any]:
        """Store a changed document without losing a concurrent change. `details` go to the audit log.

        With `over`, it is refused as a `conflict` unless that version is in force.
        """

    def routes(
        self,
        noun: str = "",
        document: type[msgspec.Struct] = msgspec.Struct,
        summary: type = RulesSummary,
        example: Mapping[str, Any] | None = None,
    ) -> "list[Route]":
        """Make the routes that list, read, push, change, delete and roll back the documents.

        They are `/v1/COLLECTION`, `/v1/COLLECTION/NAME`, and the latter's `/versions` and `/rollback`. The
        arguments only describe them in the OpenAPI document. `noun` is such as "word list", and `summary` is
        a subclass of `RulesSummary` with the fields of the rules' `summary()`.
        """


@dataclass(frozen=True, slots=True)
class LedgerEntry:
    """This is one entry of a `Ledger`. It expires at `until`, in Unix seconds, unless that is None."""

    key: str
    value: bytes
    until: float | None
    """Unix seconds."""


class Ledger(Protocol):
    """A ledger holds up to millions of entries that may expire, such as bans.

    Each node has them on disk, with a Bloom filter in memory. Expired and removed keys stay stored for 30
    days, so keep addresses out of keys with `hubbub.kit.aliases`.
    """

    def may_hold(self, *keys: str) -> bool:
        """Say from memory whether any key may be there. False is certain; confirm True with `get`."""

    async def get(self, key: str, *, confirm: bool = True) -> LedgerEntry | None:
        """Read an entry from the store, or from this node's copy if the store does not answer.

        Without `confirm`, the copy alone answers unless it is known to be behind.
        """

    async def put(self, values: Mapping[str, bytes | None], seconds: float | None = None) -> None:
        """Store the values for `seconds`, or for good, and wait until this node has them.

        A value of None removes its key.
        """

    async def catch_up(self) -> None:
        """Wait until this node's copy has all that the store has, as before a change that builds on it."""

    async def remove(self, key: str) -> None:
        """Remove an entry on every node."""

    def watch(self, changed: Callable[[list[str]], None]) -> None:
        """Call `changed(keys)` when this node's copy changes, but not on expiry. It must be quick."""

    def page(self, prefix: str, after: str = "", limit: int = 100) -> list[LedgerEntry]:
        """List this node's entries whose keys start with `prefix`, in order, from the one behind `after`."""

    def count(self, prefix: str) -> int:
        """Count this node's entries whose keys start with `prefix`. It reads them all, so keep them few."""

    def search(self, ending: str) -> AsyncIterator[LedgerEntry]:
        """Walk all entries for the keys that end so, with those that have expired but are still stored."""


class Totals(Protocol):
    """Totals are counts for each room, over all nodes. Its viewers get them a few times a second."""

    def add(self, room: str, name: str, count: int = 1) -> None:
        """Add to a count without any I/O. The store has it within a quarter of a second."""

    async def read(self, room: str) -> dict[str, int]:
        """Read a room's counts, by name."""

    async def reset(self, room: str) -> None:
        """Set a room's counts back to zero."""


class Action(Protocol):
    """`Node.audited` gives this to its block."""

    @property
    def details(self) -> dict[str, Any]:
        """These are the audit entry's details, which may be changed until the first write."""

    async def script(self, source: str, keys: Sequence[str], arguments: Sequence[Argument]) -> Any:
        """Run Lua that carries out the action, as `Store.script` does.

        A script that returns false has declined, and leaves no audit entry. A second result, as in `return
        count, {removed = count}`, is added to the details.
        """


class WorkerNode(Protocol):
    """This is all that a filter has of its node in a worker process."""

    @property
    def id(self) -> str:
        """This is the node's id."""

    @property
    def log(self) -> "BoundLogger":
        """This is a structlog logger that writes to the node's log."""

    def settings_for(self, room: str) -> "RoomSettings":
        """Give the settings of the room's class. This is cheap enough to ask for each line."""


class BackgroundNode(WorkerNode, Protocol):
    """A background process or a `node_command` has the cluster's store and database, but no viewers."""

    @property
    def metrics(self) -> "CollectorRegistry":
        """These appear on `/metrics`, where a background process's have the label `background`."""

    @property
    def store(self) -> Store:
        """This is the Redis or Valkey server that all nodes share."""

    @property
    def data_dir(self) -> Path:
        """This is the plugin's own folder, which may not exist yet."""

    @property
    def logs(self) -> "RoomLogs":
        """These are the rooms' logs of events."""

    @property
    def journals(self) -> "RoomJournals":
        """These are the rooms' journals, which hold what viewers are not sent."""

    async def record(self, room: str | None, *items: Mapping[str, Any]) -> None:
        """Add items, each with a `type`, to a room's journal, if any plugin reads journals.

        Before the first write of an `audited` block, they stand or fall with that write.

        They appear in the activity feed. A `room` of None is all rooms, and a private room's items are
        dropped. A call takes up to 10,000 items of 16 KiB, and raises ValueError for a bad one.

        - `type` is 1-64 of `a-z0-9_.`, and must not be one of Hubbub's own, such as `join`.
        - An optional `id` lets the feed's readers recognise a repeat.
        - A field `user`, at any depth, has the item exported and erased with that user.
        """

    async def count_viewers(self, room: str) -> int:
        """Count a room's viewers over all nodes."""

    def database(self, migrations: Path) -> "Database | None":
        """Give the node's database, if it has one. First use applies the Alembic `migrations`.

        `migrations` is a folder of revisions. The table `PLUGIN_version` notes which have been applied.
        An earlier release of the plugin refuses the tables after that, unless each new revision sets
        `compatible = True`. Its `upgrade` then runs at every start, so it must be safe to repeat.
        """

    def secret(self, purpose: str) -> bytes:
        """Derive 32 bytes that are the same on every node, and differ for each plugin and purpose.

        Sign with them, but accept any of `secrets`, or a rotation will break what you have signed.
        A reload may change them, so ask at each use.
        """

    def secrets(self, purpose: str) -> list[bytes]:
        """Derive the keys to accept: the one that `secret` gives, then those of `auth.extra_secrets`."""

    async def publish(
        self, room: str, *events: Mapping[str, Any], idempotency_key: str | None = None, screen: bool = False
    ) -> list[str]:
        """Append events for all of a room's viewers, as the backend does, and return their ids.

        With `screen`, which needs a process that serves viewers, chat meets the filters first.
        """

    def audited(
        self, action: str, *, room: str | None = None, **details: Any
    ) -> AbstractAsyncContextManager[Action]:
        """Open a block whose audit entry stands or falls with its first write to the store.

        A write is a change to a ledger or a replicated value, a `publish`, or the `script` of the block's
        `Action`. A block with none gets its entry if it ends without an exception. In the block, a write of
        up to 8 KiB and 100 arguments runs even in a full store, and a ledger takes up to 10,000 keys at once.
        If a route lets out a `StoreError` after it may have acted, its answer has `"outcome":"unknown"`.
        """

    async def audit(self, action: str, *, room: str | None = None, **details: Any) -> None:
        """Add what is already done to the audit log, under the route's caller, or else the plugin.

        This does not fail if the store does, because the entry then waits in the data folder.
        """

    async def tell(self, user: str, frame: "Frame") -> None:
        """Send a frame to a user's connections on every node: those in the frame's `room`, if it has one.

        The frame is a mapping of up to 64 KiB as JSON. Its `type` is up to 64 of `a-z0-9_`, and not one of
        the node's own. A viewer who is away misses it, and one who polls may get it twice. So let a frame say
        how things stand, and have a greeter say it again.
        """

    async def announce(self, topic: str, message: bytes) -> None:
        """Tell the listeners on every node, at most once."""

    def listen(self, topic: str) -> AbstractContextManager["MemoryReceiveChannel[bytes]"]:
        """Receive what is announced on a topic. A listener 1,000 messages behind misses the newer ones."""


class Node(BackgroundNode, Protocol):
    """A process that serves viewers has it all. Hooks run before the store is open, so they do no I/O.

    A plugin's hooks share one node. The name of a rulebook, ledger or replicated collection is 1-64 of
    `a-z0-9_-`. Under `try_filter` and `hubbub filters try`, the store fails as in an outage, and what is
    published is dropped.
    """

    @property
    def rooms(self) -> Mapping[str, int]:
        """These rooms are open in this process, each with its viewers here."""

    def watch_rooms(self, changed: Callable[[str, bool], None]) -> None:
        """Call `changed(room, is_open)` when this process opens or closes a room. It must be quick.

        A room opens for its first viewer, and closes up to one `rooms.lease` after its last has left.
        """

    async def admits_guests(self, room: str) -> bool:
        """Say whether a viewer without a token may enter the room, from any address."""

    def grant(self, identity: Identity, room: str, until: float) -> str:
        """Make what stands in for a token on this plugin's routes that take grants, in this room alone.

        It lasts `until` that Unix second, carries no role, and is revoked with the token.
        """

    async def last_addresses(self, users: Iterable[str], room: str | None = None) -> dict[str, str]:
        """Find where each user last sent a line from, in `room` or in any, if that is still traced."""

    async def untrusted_proxies(self) -> set[str]:
        """List the subscribers that any node has found to be proxies, whose viewers cannot be told apart."""

    async def judge(self, message: "Message", bypass: Iterable[str] = (), *, chat: bool = True) -> "Ruling":
        """Run a message through chat's filters, except those in `bypass`.

        Without `chat`, the filters that are `chat_only` are left out too. This raises `Refusal` past chat's
        limits, or while chat is read-only. A `Shadow` is reported as `Hold("review")`.
        """

    async def find_line(self, room: str, event_id: str, user: str | None = None) -> dict[str, Any] | None:
        """Find an event in the log or the archive, unless it is deleted, or was only for other users."""

    def offer_archive(self, archive: "Archive") -> None:
        """Have scroll-back and `find_line` go on in `archive` where a log ends."""

    async def state(self, room: str, *, confirm: bool = True) -> dict[str, Any]:
        """Read a room's state. Without `confirm`, this node's copy answers, which may be a moment behind."""

    async def set_state(
        self, room: str, key: str, value: Any, *, line: str | None = None, user: str | None = None
    ) -> None:
        """Set a key of a room's state, or with None remove it. This raises `Refusal` past the limits.

        The value is removed when the `line` that it shows is deleted, or its `user` is purged.
        """

    async def update_state(self, room: str, key: str, change: Callable[[Any], Awaitable[Any]]) -> None:
        """Set a key to what `change` makes of its value. It is called again if another node comes first.

        `change` must not alter that room's state itself.
        """

    def reserve_state(self, key: str) -> None:
        """Keep a key of every room's state for this plugin alone. Call this from a hook.

        The backend cannot change the key, and it does not count towards a room's limits.
        """

    def totals(self, frame_type: str, names: Collection[str]) -> Totals:
        """Give the totals of up to 64 names, which viewers get in frames of this type."""

    def replicated(self, collection: str) -> Replicated:
        """Give the plugin's replicated values of this collection. Call this from a hook."""

    def rulebook(self, collection: str, compile: Compile[RulesType]) -> Rulebook[RulesType]:
        """Give the rulebook of this collection, which is the same for each hook that asks.

        `compile` is an async function from a document's bytes to your rules. Their `summary()` gives a few
        JSON fields for listings. If `compile` raises ValueError, the push is refused and the old version
        stays. It runs on the node's loop, so do long work in short turns or in a thread.

        The rules may have `objections`, a collection of sentences. These refuse a new push, while a version
        that is already stored still opens.
        """

    def ledger(self, name: str) -> Ledger:
        """Give the ledger of this name. Call this from a hook."""

    def observe(self, observer: "Callable[[Outcome], None]") -> None:
        """Have `observer` told what became of each line sent to this node. It must be quick."""

    def greet(self, greeter: "Greeter") -> None:
        """Call `greeter(viewer, again)` after each join or resume. Call this from a hook.

        The greeter returns a frame, as for `tell`, or None. It may be async for 2 seconds, but every join
        pays for it, so answer from memory where you can.
        """

    async def greet_again(self, user: str, room: str | None = None, *, everywhere: bool = True) -> None:
        """Have this plugin's greeters asked again for a user: on every node, or only in this process."""

    def greet_subscriber(self, subscriber: str, room: str | None = None) -> None:
        """Do as `greet_again` does in this process, for everyone at one address."""

    async def held_lines(self, room: str, ids: Sequence[str]) -> list[dict[str, Any]]:
        """Give the events of those of these lines that still wait for a moderator."""

    async def traces(self, user: str) -> list[dict[str, Any]]:
        """Give what became of a user's recent lines in all rooms, newest first."""

    async def audit_entries(self, user: str) -> list[dict[str, Any]]:
        """Search the store's audit log for the entries whose `user` is this one, newest first."""

    async def purge(self, user: str, room: str | None = None) -> list[str]:
        """Delete a user's lines in one room, or in all, and return the rooms."""


@dataclass(frozen=True, slots=True)
class Route:
    """A route serves HTTP. `handler` is an async Quart view, called with the variables in `path`.

    In a path, `<room:room>` and `<user:user>` take any room's name and any user's id.

    | access | admits |
    |---|---|
    | `backend` | the API key, or a moderator's token that no `rooms` bounds |
    | `room` | also a host or moderator of the `room` in the path |
    | `staff` | a host or moderator of any room; the handler must check the `caller` that it is given |
    | `viewer` | the API key, or whoever may enter the `room` in the path; the handler is given `caller` |
    | `self` | the API key, or the token of the `user` in the path; the handler is given `caller` |
    | `user` | any token; the handler is also given `identity` |
    | `public` | anyone |

    A named key is admitted where the API key is, if it has the route's `scope` and reaches its room. On a
    `staff` route with no room, a key that has `rooms` is admitted only if the route has a `scope`.

    `console_page` is a JavaScript module, or a folder with an `index.js`, which the console loads for the
    staff whom `access` admits.

    A body past `max_bytes` gets 413. The default is `limits.upload_bytes` for `backend`, `room` and `staff`,
    and 64 KiB for the others. With `takes_grants`, a `viewer` may show `grant=` in place of a token. With
    `media`, calls are paid from the address's budget for video.
    """

    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    access: Literal["backend", "room", "staff", "viewer", "self", "user", "public"] = "backend"
    console_page: Path | None = None
    demo: bool = False
    """Whether it serves a module for the demo page to import."""
    max_bytes: int | None = None
    """The largest body. By default `limits.upload_bytes` for staff's routes, and 64 KiB for viewers'."""
    takes_grants: bool = False
    """Whether a `viewer` may show `grant=` in place of a token."""
    media: bool = False
    """Whether players call it all the time, and so pay from their address's budget for media."""
    scope: Scope | tuple[Scope, ...] | None = None
    """What a key needs, or several of which it needs one. Without it, a key needs `admin`."""

    @property
    def scopes(self) -> tuple[Scope, ...]:
        """A named key needs one of these."""
        return self.scope if isinstance(self.scope, tuple) else (self.scope or "admin",)
