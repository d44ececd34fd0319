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
    """Redis commands, answered in their raw form. Concurrent calls share a round trip."""

    async def call(self, command: str, key: str, *arguments: Argument) -> Any: ...

    async def script(self, source: str, keys: Sequence[str], arguments: Sequence[Argument]) -> Any:
        """Run Lua. All of the keys must share one `{hash tag}`."""

    def scan(self, pattern: str) -> AsyncIterator[bytes]:
        """Yield the keys that match a glob, some perhaps twice. This walks the whole store."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One version of a replicated value. `number` counts them; `stamp` orders them, across resets too."""

    value: bytes
    number: int
    stamp: int


class Replicated(Protocol):
    """Named values that every node holds in memory and on disk, and that any node can change."""

    @property
    def snapshots(self) -> Mapping[str, Snapshot]: ...

    async def put(self, name: str, value: bytes) -> Snapshot:
        """Store a new version; an empty `value` deletes. Returns once this node's watchers have run."""

    def watch(self, changed: Callable[[str, Snapshot], Awaitable[None]]) -> None:
        """Call `changed` for each value at start, and for each new version. Call this from a factory."""


class Rulebook(Protocol[RulesType]):
    """Named, versioned JSON documents. `room` and `trial` are its fields; the rest are the plugin's."""

    def for_room(self, room: str | None) -> Sequence[Edition[RulesType]]:
        """Those for every room, and then this room's own. It is the same object until something is pushed."""

    def count(self, edition: Edition[Any], category: str = "") -> None:
        """Note that a line matched."""

    async def amend(self, name: str, change: Callable[[bytes], bytes], **details: Any) -> dict[str, Any]:
        """Store a changed document without losing a concurrent change. `details` go to the audit log."""

    def routes(
        self,
        noun: str = "",
        document: type[msgspec.Struct] = msgspec.Struct,
        summary: type = RulesSummary,
        example: Mapping[str, Any] | None = None,
    ) -> "list[Route]":
        """Makes the routes under `/v1/COLLECTION`. The arguments only describe them."""


@dataclass(frozen=True, slots=True)
class LedgerEntry:
    key: str
    value: bytes
    until: float | None
    """Unix seconds."""


class Ledger(Protocol):
    """Entries that may expire, and may be millions. A node has them on disk, and a Bloom filter in memory."""

    def may_hold(self, *keys: str) -> bool:
        """Whether any may be there, from memory alone. False is certain; True is for `get` to confirm."""

    async def get(self, key: str, *, confirm: bool = True) -> LedgerEntry | None:
        """Asks the store if the key may be there, and this node's copy if the store cannot say.

        Without `confirm`, the copy alone answers unless it is known to be behind.
        """

    async def put(self, values: Mapping[str, bytes | None], seconds: float | None = None) -> None:
        """Returns once this node has them. They last for `seconds`, or for good. None removes a key."""

    async def remove(self, key: str) -> None: ...

    def watch(self, changed: Callable[[list[str]], None]) -> None:
        """Have `changed` told the keys that this node's copy has taken in. It must be quick."""

    def page(self, prefix: str, after: str = "", limit: int = 100) -> list[LedgerEntry]:
        """This node's entries whose keys start with `prefix`, in order, from the one behind `after`."""

    def count(self, prefix: str) -> int:
        """Count this node's entries whose keys start with `prefix`. It reads them all, so keep them few."""

    def search(self, ending: str) -> AsyncIterator[LedgerEntry]:
        """Walk all entries for the keys that end so, with those that have expired but are still stored."""


class Totals(Protocol):
    """Counts for each room, over all nodes. Its viewers are told them a few times a second."""

    def add(self, room: str, name: str, count: int = 1) -> None:
        """This does no I/O. The store has it within a quarter of a second."""

    async def read(self, room: str) -> dict[str, int]: ...

    async def reset(self, room: str) -> None: ...


class Action(Protocol):
    """What `Node.audited` gives its block."""

    @property
    def details(self) -> dict[str, Any]:
        """The entry's, which may be changed until the first write."""

    async def script(self, source: str, keys: Sequence[str], arguments: Sequence[Argument]) -> Any:
        """As `Store.script`, for a script that carries out the action, or returns false if it does not."""


class WorkerNode(Protocol):
    """This is all that a filter has of its node in a worker process."""

    @property
    def id(self) -> str: ...

    @property
    def log(self) -> "BoundLogger": ...

    def settings_for(self, room: str) -> "RoomSettings":
        """Give the settings of the room's class. This is cheap enough to ask for each line."""


class BackgroundNode(WorkerNode, Protocol):
    """A background process or a `node_command` has the cluster's store and database, but no viewers."""

    @property
    def metrics(self) -> "CollectorRegistry": ...

    @property
    def store(self) -> Store: ...

    @property
    def data_dir(self) -> Path:
        """This is the plugin's own folder, which may not exist yet."""

    @property
    def logs(self) -> "RoomLogs": ...

    @property
    def journals(self) -> "RoomJournals": ...

    async def record(self, room: str | None, *items: Mapping[str, Any]) -> None:
        """Add items, each with a `type`, to a room's journal, if any plugin reads journals.

        Before the first write of an `audited` block, they stand or fall with that write.
        """

    async def count_viewers(self, room: str) -> int:
        """Count a room's viewers over all nodes."""

    def database(self, migrations: Path) -> "Database | None":
        """Give the node's database, if it has one. First use applies the Alembic `migrations`."""

    def secret(self, purpose: str) -> bytes:
        """Derive a key that is the same on every node, and differs for each plugin and purpose."""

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
        """Open a block whose audit entry stands or falls with its first write to the store."""

    async def audit(self, action: str, *, room: str | None = None, **details: Any) -> None:
        """Add what is already done to the audit log, under the route's caller, or else the plugin."""

    async def tell(self, user: str, frame: "Frame") -> None:
        """Send a frame to a user's connections on every node: those in the frame's `room`, if it has one."""

    async def announce(self, topic: str, message: bytes) -> None:
        """Tell the listeners on every node, at most once."""

    def listen(self, topic: str) -> AbstractContextManager["MemoryReceiveChannel[bytes]"]:
        """A listener that falls 1,000 messages behind misses the newer ones."""


class Node(BackgroundNode, Protocol):
    """A process that serves viewers has it all. Hooks run before the store is open, so they do no I/O."""

    @property
    def rooms(self) -> Mapping[str, int]:
        """These rooms are open in this process, each with its viewers here."""

    def watch_rooms(self, changed: Callable[[str, bool], None]) -> None:
        """Have `changed` told of each room that this process opens or closes. It must be quick."""

    async def admits_guests(self, room: str) -> bool: ...

    def grant(self, identity: Identity, room: str, until: float) -> str:
        """Make what stands in for a token on this plugin's routes that take grants, in this room alone."""

    async def last_addresses(self, users: Iterable[str]) -> dict[str, str]:
        """Find where each user last sent a line from, if their lines are still traced."""

    async def untrusted_proxies(self) -> set[str]:
        """List the subscribers that any node has found to be proxies, whose viewers cannot be told apart."""

    async def judge(self, message: "Message", bypass: Iterable[str] = (), *, chat: bool = True) -> "Ruling":
        """Run text through the filters that chat passes, except those named, and any for `chat` only."""

    async def find_line(self, room: str, event_id: str, user: str | None = None) -> dict[str, Any] | None:
        """Find an event in the log or the archive, unless it is deleted, or was only for other users."""

    def offer_archive(self, archive: "Archive") -> None:
        """Have scroll-back and `find_line` go on in `archive` where a log ends."""

    async def state(self, room: str, *, confirm: bool = True) -> dict[str, Any]:
        """Read a room's state. Without `confirm`, this node's copy answers, which may be a moment behind."""

    async def set_state(
        self, room: str, key: str, value: Any, *, line: str | None = None, user: str | None = None
    ) -> None:
        """Set a key, or with None remove it. A value goes when the `line` or `user` it shows is deleted."""

    async def update_state(self, room: str, key: str, change: Callable[[Any], Awaitable[Any]]) -> None:
        """Set a key to what `change` makes of its value. It is called again if another node comes first."""

    def reserve_state(self, key: str) -> None:
        """Keep a key of every room's state for this plugin alone. Call this from a hook."""

    def totals(self, frame_type: str, names: Collection[str]) -> Totals:
        """Give the totals of these names, which viewers get in frames of this type."""

    def replicated(self, collection: str) -> Replicated: ...

    def rulebook(self, collection: str, compile: Compile[RulesType]) -> Rulebook[RulesType]:
        """Each hook that asks for one collection gets the same rulebook."""

    def ledger(self, name: str) -> Ledger: ...

    def observe(self, observer: "Callable[[Outcome], None]") -> None:
        """Have `observer` told what became of each line sent to this node. It must be quick."""

    def greet(self, greeter: "Greeter") -> None:
        """Have `greeter` asked for a frame for each viewer who joins a room. Call this from a hook."""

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
    """An HTTP route. `handler` is an async Quart view, called with the variables in `path`.

    | access | admits |
    |---|---|
    | `backend` | the API key, or a moderator's token that no `rooms` bounds |
    | `room` | also a host or moderator of the `room` in the path |
    | `staff` | a host or moderator of any room; the handler must check the `caller` that it is given |
    | `viewer` | the API key, or whoever may enter the `room` in the path; the handler is given `caller` |
    | `self` | the API key, or the token of the `user` in the path; the handler is given `caller` |
    | `user` | any token; the handler is also given `identity` |
    | `public` | anyone |

    A named key is admitted where the API key is, if it has the route's `scope` and reaches its room.

    `console_page` is a JavaScript module, or a folder with an `index.js`, which the console loads for the
    staff whom `access` admits.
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
        return self.scope if isinstance(self.scope, tuple) else (self.scope or "admin",)
