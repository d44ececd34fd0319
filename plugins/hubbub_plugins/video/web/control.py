"""The routes for hosts, moderators and the backend."""

import time
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, UnsetType

from hubbub import (
    Caller,
    Refusal,
    Route,
    UserId,
    check_user_id,
    documented,
    read_body,
)

from ..origin.health import describe
from ..origin.origin import Origin
from ..store.flags import Flag
from ..store.rooms import Key, Options, Stop
from ..wire import RTMP_APP, Text, check_relay, rtmp_name, without_secrets
from . import shapes

CONSOLE_PAGE = Path(__file__).parent.with_name("console")
MAX_BODY = 16 << 10
_MODERATORS = "the API key, or a moderator of the room."


class KeyRequest(msgspec.Struct, forbid_unknown_fields=True):
    user: UserId | None = None


class OptionChanges(msgspec.Struct, forbid_unknown_fields=True):
    title: Text | UnsetType | None = UNSET
    keep: bool | UnsetType | None = UNSET
    relay: str | UnsetType | None = UNSET


class Stopping(msgspec.Struct, forbid_unknown_fields=True):
    reason: Annotated[str, msgspec.Meta(max_length=200)] = "by a moderator"


class Control:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._rooms = origin.rooms
        self._audit = origin.node.audit
        self._audited = origin.node.audited

    def routes(self) -> list[Route]:
        room = "/v1/video/<room:room>"
        return [
            Route(
                "GET",
                "/v1/video",
                self.list_streams,
                "staff",
                console_page=CONSOLE_PAGE,
                scope=("read", "moderate"),
            ),
            Route("POST", f"{room}/key", self.issue_key, "staff", max_bytes=MAX_BODY),
            Route("DELETE", f"{room}/key", self.revoke_key, "room"),
            Route("GET", f"{room}/options", self.options, "room"),
            Route("PATCH", f"{room}/options", self.change_options, "staff", max_bytes=MAX_BODY),
            Route("POST", f"{room}/end", self.end, "room", scope="moderate"),
            Route("PUT", f"{room}/stop", self.stop, "staff", max_bytes=MAX_BODY, scope="moderate"),
            Route("DELETE", f"{room}/stop", self.allow, "staff", scope="moderate"),
            Route("GET", f"{room}/flags", self.flags, "room", scope="moderate"),
            Route("DELETE", f"{room}/flags", self.dismiss_flags, "staff", scope="moderate"),
            Route("DELETE", f"{room}/replays/<id>", self.delete_replay, "room", scope="moderate"),
        ]

    @documented("listVideoStreams", answer={"streams": list[shapes.VideoHealth]})
    async def list_streams(self, caller: Caller) -> dict[str, Any]:
        """List the streams that have lately changed."""
        streams = [each for each in await self._origin.streams.recent() if caller.may_moderate(each.room)]
        return {"streams": [describe(each, time.time(), to_staff=True) for each in streams]}

    @documented(
        "makeStreamKey",
        callers="room",
        body=KeyRequest,
        answer={"server": str, "stream_key": str, "url": str},
    )
    async def issue_key(self, room: str, caller: Caller) -> dict[str, Any]:
        """Make a stream key, in place of the one before."""
        caller.require(room)
        user = (await read_body(KeyRequest)).user
        if identity := caller.identity:
            if user not in (None, identity.user):
                raise Refusal("forbidden", "only the API key may make a key in another user's name")
            user = identity.user
        async with self._audited("video.key", room=room):
            key = await self._rooms.issue_key(room, None if user is None else check_user_id(user))
        server = f"{self._origin.settings.rtmp_url.rstrip('/')}/{RTMP_APP}"
        stream_key = f"{rtmp_name(room)}?key={key}"
        return {"server": server, "stream_key": stream_key, "url": f"{server}/{stream_key}"}

    @documented("revokeStreamKey")
    async def revoke_key(self, room: str) -> dict[str, Any]:
        """Revoke the stream key, and put off whoever is using it."""
        async with self._audited("video.revoke", room=room):
            await self._rooms.remove(room, Key)
        return {}

    @documented("getVideoOptions", answer=shapes.VideoOptions)
    async def options(self, room: str) -> dict[str, Any]:
        """Get a room's video options."""
        options = await self._rooms.options(room)
        relay = options.relay and without_secrets(options.relay)
        return {"title": options.title, "keep": options.keep, "relay": relay}

    @documented("changeVideoOptions", callers="room", body=OptionChanges, answer=shapes.VideoOptions)
    async def change_options(self, room: str, caller: Caller) -> dict[str, Any]:
        """Change the options that the body names.

        Only the API key may change `relay`.
        """
        caller.require(room)
        changes = msgspec.to_builtins(await read_body(OptionChanges))
        if "relay" in changes and caller.identity:
            raise Refusal("forbidden", "only the API key may choose where workers connect to")
        if changes.get("relay") is not None:
            try:
                check_relay(changes["relay"])
            except ValueError as error:
                raise Refusal("bad_request", str(error)) from None
        options: Options = msgspec.structs.replace(await self._rooms.options(room), **changes)
        async with self._audited("video.options", room=room, changed=list(changes)):
            await self._rooms.put(room, options)
        return await self.options(room)

    @documented("endShow", errors={404: "`not_found`: no show is on air."})
    async def end(self, room: str) -> dict[str, Any]:
        """End the show without waiting for a reconnect."""
        if not ((stream := await self._origin.streams.get(room)) and stream.airing):
            raise Refusal("not_found", "the room has no show on air")
        await self._origin.streams.change(room, lambda stream, _: stream.end())
        await self._origin.attend(room)
        await self._audit("video.end", room=room)
        return {}

    @documented("stopVideo", callers=_MODERATORS, body=Stopping)
    async def stop(self, room: str, caller: Caller) -> dict[str, Any]:
        """Take the video off the air, and close the room."""
        _require_moderator(caller, room)
        await self._origin.stop(room, (await read_body(Stopping)).reason)
        return {}

    @documented("allowVideo", callers=_MODERATORS, errors={404: "`not_found`: it is not stopped."})
    async def allow(self, room: str, caller: Caller) -> dict[str, Any]:
        """Lift a stop, and open the room."""
        _require_moderator(caller, room)
        stream = await self._origin.streams.get(room)
        if not (await self._rooms.get(room, Stop) or (stream and stream.stopped)):
            raise Refusal("not_found", "the room's video is not stopped")
        async with self._audited("video.allow", room=room):
            await self._rooms.remove(room, Stop)
        await self._origin.streams.change(room, lambda stream, _: setattr(stream, "stopped", False))
        await self._origin.herald.set_chat_closed(room, False)
        return {}

    @documented("listFlaggedFrames", answer={"flags": list[Flag]})
    async def flags(self, room: str) -> dict[str, Any]:
        """Get the last 12 frames that scored past a threshold, newest first."""
        return {"flags": msgspec.to_builtins(await self._origin.flags.latest(room))}

    @documented("dismissFlaggedFrames", callers=_MODERATORS)
    async def dismiss_flags(self, room: str, caller: Caller) -> dict[str, Any]:
        """Forget the flagged frames."""
        _require_moderator(caller, room)
        await self._origin.flags.clear(room)
        if await self._origin.streams.get(room):
            await self._origin.streams.change(room, lambda stream, _: setattr(stream, "flagged_at", None))
        await self._audit("video.dismiss", room=room)
        return {}

    @documented("deleteReplay", errors={404: "`not_found`.", 409: "`on_air`."})
    async def delete_replay(self, room: str, id: str) -> dict[str, Any]:
        """Delete a replay and its segments."""
        stream = await self._origin.streams.get(room)
        if stream and id in stream.unsaved:
            raise Refusal("on_air", "end the show first", status=409)
        await self._origin.replays.remove(room, await self._origin.replays.get(room, id))
        if stream and stream.show and stream.show.id == id:
            await self._origin.streams.change(room, lambda stream, _: stream.forget(id))
        await self._audit("video.delete_replay", room=room, replay=id)
        return {}


def _require_moderator(caller: Caller, room: str) -> None:
    """A host must not be able to undo what moderation did to their own stream."""
    caller.require(room)
    if caller.identity and "moderator" not in caller.identity.roles_in(room):
        raise Refusal("forbidden", "this needs the API key, or a moderator of the room")
