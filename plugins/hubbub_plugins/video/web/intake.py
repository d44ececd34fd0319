"""The routes that workers and probes use."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import msgspec
import trio

from hubbub import (
    Caller,
    Refusal,
    Route,
    check_room_name,
    documented,
    read_body,
)

from ..origin.origin import Origin
from ..origin.show import segment_name
from ..origin.storage import segment_key
from ..origin.stream import Stream, stored_segments
from ..settings import Plan
from ..store.flags import Flag
from ..store.rooms import Key
from ..wire import Finding, Flagged, Id, Order, Report, Text, Upload

CHECKPOINT_SEGMENTS = 30
MAX_MESSAGE = 64 << 10
STORING_SECONDS = 30
Body = TypeVar("Body")


@dataclass
class _Asking:
    key: Text | None = None


@dataclass
class _Leaving:
    worker: Id


class Intake:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._settings = origin.settings
        self._streams = origin.streams

    def routes(self) -> list[Route]:
        worker = "/v1/video/<room:room>/worker"
        return [
            Route("GET", "/v1/video/plan", _for_key(self.plan), "staff"),
            Route("POST", f"{worker}/segment", _for_key(self.segment), "staff"),
            *(
                Route("POST", f"{worker}/{step.__name__}", _for_key(step), "staff", max_bytes=MAX_MESSAGE)
                for step in (self.order, self.report, self.flag, self.finish, self.finding)
            ),
        ]

    async def plan(self) -> dict[str, Any]:
        return self._settings.model_dump(mode="json", include=set(Plan.model_fields), exclude_none=True)

    async def order(self, room: str) -> Any:
        """Whether a source may broadcast in the room, and how."""
        if (key := (await read_body(_Asking)).key) is not None:
            await self._origin.rooms.check_key(room, key)
        await self._origin.rooms.require_open(room)
        options, site = await self._origin.rooms.options(room), self._settings.public_url
        keep = self._settings.replays if options.keep is None else options.keep
        return msgspec.to_builtins(Order(await self.plan(), keep, options.relay, str(site) if site else None))

    async def segment(self, room: str) -> dict[str, Any]:
        upload, origin, window = await _read_packed(Upload), self._origin, self._settings.window
        if len(upload.files) != len(upload.take.renditions):
            raise Refusal("bad_request", "a segment has one file for each rendition")
        received_at = time.time()
        origin.sharing.require()
        await origin.rooms.require_open(room)
        key = await (
            origin.rooms.get(room, Key) if upload.key is None else origin.rooms.check_key(room, upload.key)
        )
        user = key.user if key else None
        title = upload.title or (await origin.rooms.options(room)).title or room
        if before := await self._streams.get(room):
            before.admit(upload.report.worker, upload.claim)
        if not (before and before.airing):
            await self._streams.check_capacity()

        names = [segment_name(upload.take, upload.index, each) for each in upload.take.renditions]
        files = {segment_key(room, name): file for name, file in zip(names, upload.files, strict=True)}
        # A worker that has just been stopped hangs up, and its last segment must not stay behind.
        with trio.fail_after(STORING_SECONDS, shield=True):
            await origin.storage.write(files)
            upload.age += time.time() - received_at
            try:
                stream, _ = await self._streams.change(
                    room,
                    lambda stream, now: stream.append(upload, now, title=title, user=user, window=window),
                )
            except Refusal:
                await origin.discard(room, names)
                raise
        origin.meters.segments.inc()
        origin.meters.add_counts(before.report if before else None, upload.report)
        await self._tidy(stream)
        return {"sequence": stream.sequence - 1}

    async def _tidy(self, stream: Stream) -> None:
        if not (show := stream.airing):
            return
        if not show.take.keep:
            displaced = stored_segments(self._settings.window) + 1
            if (oldest := next(show.segments(displaced))).sequence == stream.sequence - displaced:
                fault = await self._origin.discard(stream.room, oldest.names())
                if fault != stream.deletion_fault:
                    await self._streams.change(stream.room, lambda latest, _: latest.note_deletion(fault))
        elif (
            past_window := show.count - self._settings.window
        ) > 0 and past_window % CHECKPOINT_SEGMENTS == 1:
            # Should the store lose the show, this much of it is still a replay.
            await self._origin.save_replay(stream.room, show)

    async def report(self, room: str) -> dict[str, Any]:
        report = await _read_packed(Report)
        _, before = await self._streams.change(room, lambda stream, now: stream.hear(report, now))
        self._origin.meters.add_counts(before, report)
        return {}

    async def flag(self, room: str) -> dict[str, Any]:
        flagged, origin, moderation = await _read_packed(Flagged), self._origin, self._settings.moderation
        if not moderation or flagged.score < moderation.warn:
            return {"action": None}
        stops = moderation.stop is not None and flagged.score >= moderation.stop
        action: Literal["warn", "stop"] = "stop" if stops else "warn"
        flag = Flag(int(time.time() * 1000), round(flagged.score, 4), action, flagged.thumbnail)
        await origin.flags.add(room, flag)
        await self._streams.change(room, lambda stream, now: setattr(stream, "flagged_at", now))
        origin.meters.flagged.labels(action).inc()
        origin.herald.post(
            "video.frame", {"room": room, "at": flag.at, "score": flag.score, "action": action}
        )
        if action == "stop":
            await origin.stop(room, f"a frame scored {flag.score:g}")
        return {"action": action}

    async def finish(self, room: str) -> dict[str, Any]:
        worker = (await read_body(_Leaving)).worker

        def end(stream: Stream, _: float) -> None:
            stream.admit(worker)
            stream.end()

        await self._streams.change(room, end)
        await self._origin.attend(room)
        return {}

    async def finding(self, room: str) -> dict[str, Any]:
        finding = await read_body(Finding)
        if not await self._streams.get(room):
            await self._streams.check_capacity()
        stream, _ = await self._streams.change(room, lambda stream, now: stream.learn(finding, now))
        return {"state": stream.state}


def _for_key(handler: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """A moderator's token will not do: these routes put pictures on air, and tell a relay's secret."""

    @documented(hidden=True)
    async def checked(caller: Caller, **variables: str) -> Any:
        if caller.identity:
            raise Refusal("forbidden", "this needs the API key")
        return await handler(*map(check_room_name, variables.values()))

    return checked


async def _read_packed(shape: type[Body]) -> Body:
    import quart

    try:
        return msgspec.msgpack.decode(await quart.request.body, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal("bad_request", str(error)[:200]) from None
