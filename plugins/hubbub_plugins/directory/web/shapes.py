"""The shapes of what the directory's routes answer."""

from typing import Any, Literal, NotRequired, TypedDict

from hubbub import Next, Time

from ..model.values import Type


class DirectoryColumn(TypedDict):
    name: str
    type: Type


class DirectoryField(DirectoryColumn):
    source: str


class DirectoryPage(TypedDict):
    """`incomplete` names the sources whose fields lack some values, after a loss."""

    columns: list[DirectoryColumn]
    rows: list[dict[str, Any]]
    cursor: Next
    request_id: str
    incomplete: NotRequired[list[str]]


class DirectoryLoss(TypedDict):
    """`mending` says that the source has been asked for everything again, or has begun to send it."""

    at: Time
    cause: str
    mending: bool


class DirectoryQueue(TypedDict):
    """`lag` is the seconds that the oldest queued update has waited."""

    source: str
    pending: int
    written: int
    dead: int
    bytes: int
    lag: float
    problem: str | None
    loss: NotRequired[DirectoryLoss]


class DirectoryRebuild(TypedDict):
    copied: int
    problem: str | None


class DirectoryIndex(TypedDict):
    name: str
    rate: int
    fields: list[DirectoryField]
    queues: list[DirectoryQueue]
    rebuild: DirectoryRebuild | None


class DirectorySource(TypedDict):
    name: str
    rate: int
    workers: int
    has_key: bool
    reads: list[str]


class DirectoryFlush(TypedDict):
    ticket: int
    searchable: bool
    pending: int
    written: int
    dead: int
    problem: str | None


class DirectoryReceipt(TypedDict):
    """With `wait`, it has a flush's fields too."""

    accepted: int
    ticket: int
    searchable: NotRequired[bool]
    pending: NotRequired[int]
    written: NotRequired[int]
    dead: NotRequired[int]
    problem: NotRequired[str | None]


class DirectoryDifference(TypedDict):
    """`fields` has each value in the `snapshot` and in the `index`, and `newer` names those newer there."""

    id: str
    kind: Literal["missing", "different", "extra"]
    fields: dict[str, Any]
    newer: list[str]


class DeadLetter(TypedDict):
    id: str
    at: Time
    reason: str
    update: dict[str, Any]


class DirectorySlowQuery(TypedDict):
    id: str
    at: Time
    ms: float
    caller: str
    request_id: str
    sql: str
    error: str | None


class DirectoryShape(TypedDict):
    shape: str
    count: int
    slow: int
    failed: int
    total_ms: float
    mean_ms: float
    max_ms: float
    slowest_caller: str
