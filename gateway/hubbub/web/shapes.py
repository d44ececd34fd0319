"""The shapes of what the core's routes read and answer, where no struct of the node's own has them."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import Meta

from hubbub_protocols import events

from ..api.documenting import EventId, RoomName, Time, UserId
from ..api.filters import Cause
from ..cluster.switches import Settings

AfterStamp = Annotated[str, Meta(pattern="^[0-9]{1,17}$", description="An earlier `next`.")]
Before = Annotated[
    str,
    Meta(
        description="The id of an event. Without it, the page ends with the newest.",
        examples=["5e1f0c2a9b7d3e4f60"],
    ),
]
Text = Annotated[str, Meta(min_length=1, description="At most `limits.text_length` characters.")]
Screen = Annotated[bool, Meta(description="Whether `chat` events meet the bans and filters first.")]
IdempotencyKey = Annotated[
    str,
    Meta(
        min_length=1,
        max_length=255,
        description="For 24 hours, a repeat in this room gets the first answer, and publishes nothing.",
    ),
]
Status = Literal["ok", "stalled", "degraded", "isolated", "draining"]


class NewChat(events.Chat, tag="chat"):
    """`name` is `user` by default. `data` has at most `limits.data_bytes` as JSON, and 8 levels.

    Only the public ones of `roles` are shown. `profile` has at most 1,024 bytes as JSON.
    """

    user: UserId
    text: Text


class NewNotice(events.Notice, tag="notice"):
    text: Text


class NewCustom(events.Custom, tag="custom"):
    """`name` is 1-64 letters, digits or `-_.:`."""


class NewDeletion(events.Delete, tag="delete"):
    """It has either `target`, for one event, or `user`, for all of a user's lines."""

    user: UserId | None = None


class Chat(NewChat, tag="chat", kw_only=True):
    id: EventId
    at: Time


class Notice(NewNotice, tag="notice", kw_only=True):
    id: EventId
    at: Time


class Custom(NewCustom, tag="custom", kw_only=True):
    id: EventId
    at: Time


class Deletion(NewDeletion, tag="delete", kw_only=True):
    id: EventId
    at: Time


class Clear(events.Clear, tag="clear", kw_only=True):
    id: EventId
    at: Time


NewEvent = NewChat | NewNotice | NewCustom | NewDeletion
Event = Chat | Notice | Custom | Deletion | Clear


class Bucket(TypedDict):
    id: int
    viewers: int


class Room(TypedDict):
    """A user with several tabs is one viewer."""

    viewers: int
    buckets: list[Bucket]


class RoomNow(Room):
    """`unjudged` counts the lines, up to 500, that wait for each filter that runs after publishing."""

    unjudged: NotRequired[dict[str, int]]
    switches: NotRequired["Switches"]
    """It is there while any switch is on."""


class ListedRoom(Room):
    room: RoomName
    held: int


class Viewer(TypedDict):
    user: UserId
    bucket: int


class HeldLine(TypedDict):
    """If it is `shadowed`, approving it shows it only to its sender.

    `barred` is why the sender may not chat here now, such as `banned`.
    """

    barred: NotRequired[str]
    event: Chat
    shadowed: bool
    reason: str
    bucket: int
    ref: str | None
    roles: list[str]
    filter: str
    causes: list[Cause]


class Decision(TypedDict):
    id: EventId
    status: Literal["accepted", "rejected"]


class Revocation(TypedDict):
    user: UserId
    revoked: bool


class Step(TypedDict):
    filter: str
    verdict: Literal["rewrite", "flag", "hold", "reject", "shadow"]
    reason: str | None
    causes: list[Cause]


class Audience(TypedDict):
    """It has the first 20 `buckets` and `users`."""

    everyone: bool
    buckets: list[int]
    users: list[UserId]


class Trace(TypedDict):
    """`text` is the first 200 characters. Only a caller whose power spans all rooms gets the `address`."""

    at: Time
    room: str
    user: UserId
    ref: str | None
    id: EventId | None
    text: str
    status: Literal["accepted", "held", "rejected"]
    reason: str | None
    steps: list[Step]
    audience: Audience | None
    decided_by: str | None
    after: NotRequired[bool]
    name: NotRequired[str]
    deleted: bool
    deleted_by: NotRequired[str]
    address: str | None


class AuditEntry(TypedDict):
    """`actor` is `backend`, `key:NAME`, `node`, `user:ID` or `plugin:NAME`. Each action has its `details`."""

    id: str
    at: Time
    actor: str
    action: str
    room: RoomName | None
    details: dict[str, Any]


class Health(TypedDict):
    """`problem` is what is wrong with the store, in its own words if it gave any."""

    status: Status
    node: str
    problem: NotRequired[str]


class Switches(Settings):
    """`viewer_rate` can only lower `rooms.viewer_rate`. `bypass` names filters that are not essential."""


class Cost(TypedDict):
    """`share` is of one core, over about ten seconds. The counts are since it was last at rest."""

    kind: Literal["user", "address"]
    name: str
    share: float
    held_bytes: int
    slowed: int
    refused: int
    closed: int


class LostNode(TypedDict):
    """It went silent in the last hour without being stopped, up to ten seconds after `at`."""

    node: str
    url: str
    at: Time


class NodeReport(TypedDict):
    """`lag_ms` is its loop's longest stall since the report before. The totals are since it started."""

    node: str
    url: str
    version: str
    started: Time
    status: Status
    lag_ms: int
    sessions: int
    rooms: int
    lines: int
    deliveries: int
    drops: int
    problem: NotRequired[str | None]
    warnings: NotRequired[list[str]]
    untrusted_proxies: NotRequired[list[str]]
    settings: NotRequired[dict[str, Any]]
