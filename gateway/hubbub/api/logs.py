"""Rooms' logs, for a plugin that keeps or forwards all that is said."""

from collections.abc import AsyncIterator, Callable, Mapping
from typing import Protocol

import msgspec


class LoggedEvent(msgspec.Struct, frozen=True):
    """This is an event's `json` with its audience. `buckets` is None for the whole room."""

    json: bytes
    stamp: int
    """The store's clock in microseconds. It grows, unless that clock goes back as the store loses data."""
    buckets: tuple[int, ...] | None
    """None is the whole room, and an empty tuple only `users`."""
    users: tuple[str, ...]
    offset: int = 0
    restored: bool = False
    """Whether it came from a backup, so that it may have been acted on before."""

    @property
    def position(self) -> str:
        """Read on `after` this to stop at this event. It is no use in a page that is `lost`."""
        return f"1:{self.offset}:{self.stamp}"


class LogPage(msgspec.Struct, frozen=True):
    """A page holds some of a log's events. Pass its `position` as `after` to read on.

    If it is `lost`, events may be missing, and `trimmed` counts those that the log dropped unread. If it is
    `absent`, the room has no log.
    """

    events: list[LoggedEvent]
    position: str | None
    """What to read on `after`."""
    more: bool
    lost: bool
    """Whether events may be missing before or among these. Deletions outlast the log, and still come."""
    trimmed: int = 0
    """How many entries the log dropped before they were read. It is 0 if the store itself lost them."""
    absent: bool = False
    """Whether the room has no log at all."""


class Archive(Protocol):
    """An archive is a plugin's record of rooms' lines, which goes further back than their logs."""

    async def find(self, room: str, event_id: str) -> LoggedEvent | None:
        """Give the line of this id, or None."""

    async def before(
        self,
        room: str,
        event_id: str | None,
        stamp: int | None,
        limit: int,
        user: str | None,
        bucket: int | None,
    ) -> list[LoggedEvent] | None:
        """List up to `limit` lines from before both that line and that stamp, newest first.

        Either bound may be None. The result is None if there is no such line. The viewer's own shadowed lines
        belong among them, and lines for buckets other than theirs do not. For a backend, `user` and `bucket`
        are None.
        """


class RoomLogs(Protocol):
    """These are the rooms' logs, for a plugin that keeps or forwards all that is said."""

    @property
    def retention(self) -> int:
        """A log is kept for this many seconds once no one watches or writes."""

    def watch(self, written: Callable[[str], None]) -> None:
        """Call `written(room)` whenever this process has added to a log. It must be quick, and not raise."""

    def rooms(self) -> AsyncIterator[str]:
        """Yield every room that has a log, some perhaps twice. This scans the whole store."""

    async def history_mark(self, earlier: str | None = None) -> tuple[str, bool]:
        """Mark the store as it is now, and say whether it may have lost writes since the `earlier` mark.

        A room whose whole log was lost has no page that could say so. For journals, it also counts as a loss
        that a node has run without them.
        """

    async def read(self, room: str, after: str | None = None, limit: int = 500) -> LogPage:
        """Read the next page of a log, which does not keep the log alive.

        A deleted event is still there, with its `delete` later on.
        """

    async def read_many(self, positions: Mapping[str, str | None], limit: int = 500) -> dict[str, LogPage]:
        """Read a page for each room, after its position. Except on a Cluster, this is one command.

        There, the rooms of a shard that fails are left out, unless no others remain.
        """


class RoomJournals(RoomLogs, Protocol):
    """A journal holds what a room's viewers are not sent. Each event's `json` is a list of items.

    The room `*` has the items that are for all rooms. Private rooms have no journals. An item of the type
    `gap` stands for joins or leaves that went unrecorded.
    """

    def keep(self) -> None:
        """Have every node write journals for as long as this one runs. Call it in each hook that reads."""

    async def viewers(self, room: str) -> set[str]:
        """List who has joined and not left, for a reader that has missed some of the journal."""

    async def leases(self) -> set[int]:
        """Name the live nodes' leases. Once one is gone, `count_viewers` makes its viewers there leave."""
