"""What a node's routes ask of an indexer, so that no engine is touched where sockets are served."""

from typing import Annotated, Any

import msgspec

from .updates import Update, Version

MAX_SQL = 65_536
MAX_PAGE = 1000
MAX_COMPARED = 1000


class Query(msgspec.Struct, forbid_unknown_fields=True):
    sql: Annotated[str, msgspec.Meta(max_length=MAX_SQL)]
    params: list[Any] | dict[str, Any] | None = None
    cursor: str | None = None
    page_size: Annotated[int, msgspec.Meta(ge=1, le=MAX_PAGE)] = MAX_PAGE


class SnapshotPart(msgspec.Struct, forbid_unknown_fields=True):
    """All of a source's documents from behind `after` up to the last one here, in the order of their ids."""

    documents: Annotated[list[Update], msgspec.Meta(max_length=MAX_COMPARED)]
    after: str | None = None
    more: bool = False
    repair: bool = False
    as_of: Version | None = None


class Ask(msgspec.Struct, tag="query"):
    query: msgspec.Raw
    caller: str
    request_id: str
    source: str | None = None
    """Set if it was asked with a source's key."""


class Reconcile(msgspec.Struct, tag="reconcile"):
    part: msgspec.Raw
    index: str
    source: str


class Refresh(msgspec.Struct, tag="refresh"):
    index: str


class Scrub(msgspec.Struct, tag="scrub"):
    index: str


Question = Ask | Reconcile | Refresh | Scrub
