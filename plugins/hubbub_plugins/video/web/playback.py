"""The routes that players, and the CDNs before them, use."""

import re
import time
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Annotated, Any
from urllib.parse import urlencode

from msgspec import Meta

from hubbub import (
    PAGED,
    Caller,
    Identity,
    Next,
    Refusal,
    Route,
    documented,
    read_limit,
)

from ..origin.health import describe
from ..origin.origin import Origin
from ..origin.playlists import master_playlist, media_playlist
from ..origin.show import Show
from ..origin.storage import segment_key
from ..origin.stream import Stream
from ..store.rooms import Stop
from . import shapes

PLAYLIST = "application/vnd.apple.mpegurl"
CHUNK_BYTES = 256 << 10
HALF_A_DAY = 43_200
_GONE = {404: "`not_found`.", 410: "`stream_stopped`."}
_SEGMENT = re.compile(r"(?:live|kept)-[0-9a-f]{16}-[0-9]{1,13}-([0-9]{1,5}p)\.ts")


class Playback:
    def __init__(self, origin: Origin, note_request: Callable[[str, Caller, str], None]) -> None:
        self._origin = origin
        self._note_request = note_request
        # A stop or a deletion purges no cache, so none may keep anything for longer than the live window.
        self._max_age = origin.settings.window * origin.settings.segment_seconds

    def routes(self) -> list[Route]:
        views: dict[str, Any] = {
            "health": self.health,
            "master.m3u8": _as_playlist(self.live, "getMasterPlaylist", "the live master playlist"),
            "<int:size>p.m3u8": _as_playlist(self.live, "getMediaPlaylist", "a rendition's live playlist"),
            "segments/<name>": self.segment,
            "replays": self.replays,
            "replays/<id>": self.replay,
            "replays/<id>/master.m3u8": _as_playlist(
                self.recorded, "getReplayPlaylist", "a replay's master playlist"
            ),
            "replays/<id>/<int:size>p.m3u8": _as_playlist(
                self.recorded, "getReplayRendition", "a replay's media playlist"
            ),
        }
        room = "/v1/video/<room:room>"
        return [
            Route("POST", f"{room}/grant", self.grant, "viewer", media=True),
            *(
                Route("GET", f"{room}/{path}", view, "viewer", scope="read", takes_grants=True, media=True)
                for path, view in views.items()
            ),
        ]

    @documented("grantVideo")
    async def grant(self, room: str, caller: Caller) -> shapes.VideoGrant:
        """Get a grant, which stands in for a token on the routes that play this room's video.

        Ask again before it expires. That needs a token: a grant does not renew itself.
        """
        seconds = self._origin.settings.grant_seconds
        identity = caller.identity if await self._audience(room) == "private" else None
        return {"grant": self._grant_for(identity, room, time.time() + seconds), "expires_in": seconds}

    @documented(
        "getVideoHealth", answer=shapes.VideoHealth, errors={404: "`not_found`: the room has had no video."}
    )
    async def health(self, room: str, caller: Caller) -> dict[str, Any]:
        """Get the state of a room's stream."""
        stream, stop = await self._origin.streams.get(room), await self._origin.rooms.get(room, Stop)
        if not (stream or stop):
            raise Refusal("not_found", "the room has had no video")
        stream = stream or Stream(room, sequence=0, state="stopped")
        if not caller.may_moderate(room):
            return describe(stream, time.time(), to_staff=False)
        return describe(stream, time.time(), to_staff=True) | {"stop_reason": stop and stop.reason}

    async def live(self, room: str, caller: Caller, size: int | None = None) -> Any:
        await self._origin.rooms.require_open(room)
        stream = await self._origin.streams.get(room)
        if not (stream and (show := stream.show)):
            raise Refusal("not_found", "the room has no video now")
        return await self._playlist(room, caller, show, size, self._origin.settings.window)

    async def recorded(self, room: str, caller: Caller, id: str, size: int | None = None) -> Any:
        return await self._playlist(room, caller, await self._finished(room, id), size, None)

    @documented("getReplay", answer=shapes.DatedVideoReplay, errors=_GONE)
    async def replay(self, room: str, caller: Caller, id: str) -> dict[str, Any]:
        """Get a replay."""
        return self._origin.replays.describe_with_dates(room, await self._finished(room, id))

    @documented("listReplays", query=PAGED, answer={"replays": list[shapes.VideoReplay], "next": Next})
    async def replays(self, room: str, caller: Caller) -> dict[str, Any]:
        """List a room's replays, newest first, at most 100 a page."""
        import quart

        if not caller.may_moderate(room):
            await self._origin.rooms.require_open(room)
        replays, limit, after = self._origin.replays, read_limit(100), quart.request.args.get("after")
        unsaved = await self._unsaved(room)
        known = {*await replays.ids(room), *unsaved} - {id for id, show in unsaved.items() if not show.ended}
        ids = sorted((id for id in known if not after or id < after), reverse=True)
        page = [replays.describe(room, unsaved.get(id) or await replays.get(room, id)) for id in ids[:limit]]
        return {"replays": page, "next": ids[limit - 1] if len(ids) > limit else None}

    @documented(
        "getVideoSegment",
        answer=Annotated[str, Meta(extra_json_schema={"format": "binary"})],
        produces="video/mp2t",
        errors=_GONE | {416: "`bad_range`."},
    )
    async def segment(self, room: str, caller: Caller, name: str) -> Any:
        """Get a segment, or a range of it.

        CMCD in the query or the headers is counted.
        """
        import quart

        await self._origin.rooms.require_open(room)
        if not (named := _SEGMENT.fullmatch(name)):
            raise Refusal("not_found", "there is no such segment")
        if (content := await self._origin.cache.read(segment_key(room, name))) is None:
            self._origin.sharing.require()
            await self._note_if_listed(room, name)
            raise Refusal("not_found", "there is no such segment")
        self._note_request(room, caller, named[1])
        headers = {
            "Content-Type": "video/mp2t",
            "Cache-Control": f"{await self._audience(room)}, max-age={self._max_age}",
            "ETag": f'"{name}"',
            "Accept-Ranges": "bytes",
            "Access-Control-Expose-Headers": "Accept-Ranges, Content-Range, Date, ETag",
        }
        request = quart.request
        if request.if_none_match.contains_weak(name):
            return b"", 304, headers
        status, wanted = 200, request.range
        unchanged = request.headers.get("If-Range", headers["ETag"]) == headers["ETag"]
        part = memoryview(content)
        if wanted and unchanged and wanted.units == "bytes" and len(wanted.ranges) == 1:
            span = range(len(content))[slice(*wanted.ranges[0])]
            if not span:
                error = {"error": "bad_range", "message": f"the segment has {len(content)} bytes"}
                return error, 416, {"Content-Range": f"bytes */{len(content)}"}
            status, part = 206, part[span.start : span.stop]
            headers["Content-Range"] = f"bytes {span.start}-{span.stop - 1}/{len(content)}"
        return _in_chunks(part), status, headers | {"Content-Length": str(len(part))}

    async def _playlist(
        self, room: str, caller: Caller, show: Show, size: int | None, window: int | None
    ) -> Any:
        self._origin.sharing.require()
        audience = await self._audience(room)
        grant = audience == "private" and self._hand_on(room, caller.identity)
        query = f"?{urlencode({'grant': grant})}" if grant else ""
        # For a live one, half a segment's length at most, so that a cache adds little delay.
        max_age = show.take.seconds // 2 if window else self._max_age
        if size is None:
            text = master_playlist(show, query, replay=window is None)
        elif size in show.sizes:
            text = media_playlist(show, size, query, window)
        else:
            raise Refusal("not_found", "there is no such rendition")
        return text, 200, {"Content-Type": PLAYLIST, "Cache-Control": f"{audience}, max-age={max_age}"}

    def _hand_on(self, room: str, identity: Identity | None) -> str | None:
        """A native player adds no header, so a credential in the query is handed on, but only as a grant."""
        import quart

        given = quart.request.args
        if not (identity and (given.get("token") or given.get("session"))) or given.get("grant"):
            return given.get("grant")
        # Nor can it renew a grant, so this one lasts as the token does. It is the same at each reload.
        latest = (time.time() // HALF_A_DAY + 2) * HALF_A_DAY
        until = min(identity.expires_at + self._origin.settings.grant_seconds, latest)
        return self._grant_for(identity, room, until)

    def _grant_for(self, identity: Identity | None, room: str, until: float) -> str | None:
        """A guest needs none, and must not be able to lend its place on the node's machine."""
        return self._origin.node.grant(identity, room, until) if identity and not identity.guest else None

    async def _audience(self, room: str) -> str:
        """A shared cache knows nothing of tokens, so it may keep only what anyone may have."""
        return "public" if await self._origin.node.admits_guests(room) else "private"

    async def _finished(self, room: str, id: str) -> Show:
        await self._origin.rooms.require_open(room)
        if (show := (await self._unsaved(room)).get(id)) and not show.ended:
            raise Refusal("not_found", "the show is not a replay yet")
        return show or await self._origin.replays.get(room, id)

    async def _unsaved(self, room: str) -> dict[str, Show]:
        """Viewers hear that a show has ended, and ask for its replay, before that is in storage."""
        stream = await self._origin.streams.get(room)
        return stream.unsaved if stream else {}

    async def _note_if_listed(self, room: str, name: str) -> None:
        stream = await self._origin.streams.get(room)
        listed = stream.airing.segments(self._origin.settings.window) if stream and stream.airing else ()
        if any(name in segment.names() for segment in listed):
            self._origin.meters.missing.inc()


def _as_playlist(view: Any, name: str, what: str) -> Any:
    return documented(name, summary=f"Get {what}", answer=str, produces=PLAYLIST, errors=_GONE)(partial(view))


async def _in_chunks(content: memoryview) -> AsyncIterator[bytes]:
    """A slow reader then holds one chunk of its own, and not the segment."""
    for start in range(0, len(content), CHUNK_BYTES):
        yield bytes(content[start : start + CHUNK_BYTES])
