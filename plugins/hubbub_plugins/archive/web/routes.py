"""`/v1/archive` and `/v1/archive-users`."""

import html
import re
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, NotRequired, TypedDict

import msgspec
import trio
from msgspec import Meta

from hubbub import (
    PAGED,
    SCOPED,
    Caller,
    Database,
    Next,
    Node,
    Refusal,
    Route,
    Time,
    check_room_name,
    check_user_id,
    documented,
    read_limit,
)

from ..erasing import Eraser
from ..lines import LATEST, MAX_BATCH, Gap, Line, Span, decode_line
from ..looks import SPECIAL, WHITE, read_color, read_mode
from ..sql import changes, queries
from ..store.due import due_rooms, is_archived
from .earlier import EarlierLines
from .pacing import PacedReads

if TYPE_CHECKING:
    from sqlalchemy import Connection

MAX_PAGE = 5000
DPLAYER_LINES = 5000
MAX_DPLAYER_LINES = 20_000
MAX_VIEWERS_BYTES = 1_500_000
DELETING_SECONDS = 20
_CURSOR = re.compile(r"1\.(at|time)\.(-?[0-9]{1,17})\.([0-9]{1,18})")
_JSON = {"Content-Type": "application/json"}
_SPAN = {
    "from": Annotated[int, Meta(description="Milliseconds, included.")],
    "to": Annotated[int, Meta(description="Milliseconds, not included.")],
    "by": Annotated[
        Literal["at", "time"], Meta(description="When a line was sent, or its time in the video.")
    ],
}


class ArchivePage(TypedDict):
    """`gap` says that lines which were sent in this range may be missing."""

    events: list[Line]
    next: Next
    gap: NotRequired[bool]


class ArchiveExport(ArchivePage):
    """`origin` is where a recording of this range starts."""

    origin: Time


class Erasure(TypedDict):
    """`more` says that time ran out, so ask again."""

    deleted: int
    more: bool


class ArchiveImport(msgspec.Struct, forbid_unknown_fields=True):
    events: Annotated[list[Line], msgspec.Meta(max_length=MAX_BATCH)]


class ArchiveRoutes:
    def __init__(self, node: Node, database: Database) -> None:
        self._node = node
        self._database = database
        self._wait_for_logs = Eraser(node, database).wait_for_logs
        self._paced = PacedReads(database)
        node.offer_archive(EarlierLines(self._paced))

    def routes(self) -> list[Route]:
        room = "/v1/archive/<room>"
        return [
            Route("GET", "/v1/archive", self.status),
            Route("GET", room, self.events, "viewer", scope="read"),
            Route("GET", f"{room}/dplayer/v3/", self.dplayer, "viewer", scope="read"),
            Route("GET", f"{room}/export", self.export, "room", scope="read"),
            Route("POST", room, self.add, "staff"),
            Route("DELETE", room, self.clear, "room"),
            Route("DELETE", "/v1/archive-users/<user:user>", self.erase, "staff"),
        ]

    @documented(
        "getArchiveStatus", answer={"waiting_rooms": int, "waiting_seconds": float, "gaps": list[Gap]}
    )
    async def status(self) -> Any:
        """See whether the archive is keeping up, and its last 100 gaps."""
        rooms, seconds = await due_rooms(self._node).backlog()
        gaps = await self._database.read(queries.latest_gaps)
        return {"waiting_rooms": rooms, "waiting_seconds": seconds, "gaps": msgspec.to_builtins(gaps)}

    @documented("getArchivedLines", query=_SPAN | PAGED, answer=ArchivePage)
    async def events(self, room: str, caller: Caller) -> Any:
        """Get a room's chat in a range of time, oldest first.

        `by` is `at` by default. A page holds at most 5,000 lines.
        """
        span = _read_span("at")
        page = _read_cursor(span), read_limit(MAX_PAGE), _most_bytes(caller)
        return await self._read(caller, _page, room, span, *page, False)

    @documented("exportArchivedLines", query=_SPAN | PAGED, answer=ArchiveExport)
    async def export(self, room: str) -> Any:
        """Get a room's chat with all that was imported.

        `by` is `time` by default. A page holds at most 5,000 lines.
        """
        span = _read_span("time")
        arguments = (
            check_room_name(room),
            span,
            _read_cursor(span),
            read_limit(MAX_PAGE),
            queries.MAX_PAGE_BYTES,
            True,
        )
        if not _query().get("after"):
            await self._wait_for_logs(room)
        return await self._database.read(_page, *arguments), _JSON

    @documented(
        "getDPlayerComments",
        query={**_SPAN, "max": Annotated[int, Meta(ge=1)]},
        answer={"code": Literal[0], "data": list[tuple[float, int, int, str, str]]},
    )
    async def dplayer(self, room: str, caller: Caller) -> Any:
        """Get a room's chat as DPlayer reads it.

        Each comment has seconds, type, colour, name and text, with the last two escaped as HTML. More than
        `max` lines, which is 5,000 by default and at most 20,000, are thinned evenly. `by` is `time` by
        default.
        """
        at_most = _query().get("max", str(DPLAYER_LINES))
        if not re.fullmatch("[1-9][0-9]{0,17}", at_most):
            raise Refusal("bad_request", "`max` is a whole number, from 1 up")
        return await self._read(
            caller,
            _dplayer,
            room,
            _read_span("time"),
            min(int(at_most), MAX_DPLAYER_LINES),
            _most_bytes(caller),
        )

    @documented(
        "importArchivedLines",
        callers="key",
        body=ArchiveImport,
        answer={"added": int, "known": int, "deleted": int},
    )
    async def add(self, room: str, caller: Caller) -> Any:
        """Add lines to a room's archive, unfiltered and unseen by its viewers.

        Only the API key may. All are added or none, at most 10,000. A line whose `id` is there, or was
        deleted, is passed over.
        """
        import quart

        if caller.identity:
            raise Refusal("forbidden", "only the API key may import lines, which name any user")
        if not is_archived(check_room_name(room)):
            raise Refusal("bad_room", "a private room has no archive", room=room)
        rows = await trio.to_thread.run_sync(_rows_to_import, room, await quart.request.get_data())
        added, deleted = await self._database.write(changes.import_lines, room, rows)
        return {"added": added, "known": len(rows) - added - deleted, "deleted": deleted}

    @documented("clearArchive")
    async def clear(self, room: str) -> Erasure:
        """Erase a room's archive."""
        await self._wait_for_logs(check_room_name(room))
        deleted, more = await self._delete({"room": room})
        await self._database.write(changes.forget_gaps, room, -LATEST)
        await self._node.audit("archive.clear", room=room, lines=deleted)
        await self._database.scrub()
        return {"deleted": deleted, "more": more}

    @documented("eraseArchivedUser", callers="scope", query=SCOPED)
    async def erase(self, user: str, caller: Caller) -> Erasure:
        """Erase a user's lines from the archive, and purge them from live chat."""
        room = _query().get("room")
        which = {"user": check_user_id(user)} | ({} if room is None else {"room": check_room_name(room)})
        caller.require(room)
        deleted, more = await self._delete(which)
        await self._node.audit("archive.erase", room=room, user=user, lines=deleted)
        if not more:
            # The purge follows any lines that are still on their way down the logs.
            await self._wait_for_logs(*await self._node.purge(user, room))
            latest, more = await self._delete(which)
            deleted += latest
        await self._database.scrub()
        return {"deleted": deleted, "more": more}

    async def _read(self, caller: Caller, work: Callable[..., bytes], *arguments: object) -> Any:
        reader = self._paced if caller.identity else self._database
        arguments += (caller.identity.user if caller.identity else None,)
        return await reader.read(work, *arguments), _JSON

    async def _delete(self, which: Mapping[str, object]) -> tuple[int, bool]:
        return await changes.delete_all(self._database, which, DELETING_SECONDS)


def _most_bytes(caller: Caller) -> int:
    """The node keeps an answer for as long as a viewer does not read it."""
    return MAX_VIEWERS_BYTES if caller.identity else queries.MAX_PAGE_BYTES


def _query() -> Mapping[str, str]:
    import quart  # slow to import, and the commands and the consumer do without

    return quart.request.args


def _read_span(by: str) -> Span:
    given = {key: value for key in ("by", "from", "to") if (value := _query().get(key))}
    try:
        span = msgspec.convert({"by": by} | given, Span, strict=False)
    except msgspec.ValidationError:
        raise Refusal(
            "bad_request", "`from` and `to` are whole milliseconds, and `by` is `at` or `time`"
        ) from None
    if span.start > span.end:
        raise Refusal("bad_request", "`from` is later than `to`")
    return span


def _read_cursor(span: Span) -> tuple[int, int]:
    if not (after := _query().get("after")):
        return span.start, 0
    if not (parts := _CURSOR.fullmatch(after)) or parts[1] != span.by:
        raise Refusal("bad_cursor", "`after` is the `next` of an earlier page, with the same `by`")
    return int(parts[2]), int(parts[3])


def _page(
    connection: "Connection",
    room: str,
    span: Span,
    after: tuple[int, int],
    limit: int,
    most_bytes: int,
    exporting: bool,
    viewer: str | None = None,
) -> bytes:
    rows, more = queries.page(connection, room, span, after, limit, most_bytes, viewer)
    events = [
        msgspec.Raw(f'{event[:-1]},"bilibili":{bilibili}}}' if bilibili and exporting else event)
        for event, bilibili, *_ in rows
    ]
    answer = {"events": events, "next": f"1.{span.by}.{rows[-1].moment}.{rows[-1].seq}" if more else None}
    extras: dict[str, object] = {"origin": queries.origin(connection, room, span)} if exporting else {}
    if queries.has_gap(connection, room, span):
        extras["gap"] = True
    return msgspec.json.encode({**answer, **extras})


def _dplayer(
    connection: "Connection", room: str, span: Span, at_most: int, most_bytes: int, viewer: str | None
) -> bytes:
    origin = queries.origin(connection, room, span)
    comments = []
    for line in map(decode_line, queries.sample(connection, room, span, at_most, viewer)):
        if (mode := read_mode(line.value("mode"))) != SPECIAL:
            kind, color = {"top": 1, "bottom": 2}.get(mode or "", 0), read_color(line.value("color"))
            # DPlayer writes what it reads to innerHTML.
            name, text = html.escape(line.name), html.escape(line.text)
            comments.append([line.offset(origin), kind, WHITE if color is None else color, name, text])
    while len(answer := msgspec.json.encode({"code": 0, "data": comments})) > most_bytes:
        kept = len(comments) * most_bytes * 9 // (10 * len(answer))
        comments = [comments[index * len(comments) // kept] for index in range(kept)]
    return answer


def _rows_to_import(room: str, body: bytes | str) -> list[changes.Row]:
    try:
        lines = msgspec.json.decode(body, type=ArchiveImport).events
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal("bad_request", str(error)[:200]) from None
    rows, now = [], time.time_ns() // 1000
    for line in lines:
        bilibili, line.bilibili = line.bilibili and msgspec.json.encode(line.bilibili), None
        rows.append(changes.row_of(room, line, now, msgspec.json.encode(line), bilibili or None))
    return rows
