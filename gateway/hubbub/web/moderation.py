"""Routes for moderators."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired, TypedDict

import msgspec
import quart
import trio

from hubbub_protocols.codecs import JSON
from hubbub_protocols.errors import Refusal
from hubbub_protocols.names import check_user_id

from ..api.documenting import (
    SCOPED,
    EventId,
    Limit,
    Next,
    RoomName,
    Time,
    UserId,
    documented,
)
from ..api.identity import Caller, Key
from ..api.node import Route
from ..config import SCOPES, Scope
from ..host.audit_keeper import AuditKeeper
from ..intake.clearing import Clearing
from ..intake.moderation import Moderation
from ..intake.records import Records
from ..kit.bodies import read_body, read_limit
from ..sessions.revocations import Revocations
from ..store.audit import AuditLog
from ..store.held import HoldQueues
from ..transports.http import read_stamp, respond
from . import access, shapes

MAX_SECONDS = 100 * 365 * 86_400
_LINE = {"id": EventId}
_NOT_WAITING = {409: "`not_waiting`: no such line waits; another moderator may have decided."}
_Before = Annotated[str, msgspec.Meta(pattern="^[1-9][0-9]{0,15}-[0-9]{1,15}$")]
_Label = Annotated[str, msgspec.Meta(pattern=r"^[\w-]{1,32}\Z")]
_Sender = Annotated[str, msgspec.Meta(examples=["ana"])]


class Refusing(msgspec.Struct, forbid_unknown_fields=True):
    label: _Label = "spam"


class Deleting(msgspec.Struct, forbid_unknown_fields=True):
    """The audit log keeps the line under its `label`, for training a model, unless that is null."""

    label: _Label | None = "spam"


class Purging(msgspec.Struct, forbid_unknown_fields=True):
    room: RoomName | None = None


class Me(TypedDict):
    """A key has no `user`, and a token no `scopes`. Outside the globs in `rooms` it has no power."""

    user: UserId | None
    name: str
    everywhere: bool
    rooms: list[str]
    scopes: list[Scope] | None
    expires_at: Time | None


class Disconnecting(msgspec.Struct, forbid_unknown_fields=True):
    """`revoke` also refuses the tokens issued until now, for `seconds` or for good."""

    revoke: bool = False
    seconds: Annotated[float, msgspec.Meta(gt=0, le=MAX_SECONDS)] | None = None


@dataclass(eq=False)
class ModerationRoutes:
    _moderation: Moderation
    _hold_queues: HoldQueues
    _revocations: Revocations
    _records: Records
    _clearing: Clearing
    _audit_log: AuditLog
    _audit_keeper: AuditKeeper

    def routes(self) -> list[Route]:
        room, user = "/v1/rooms/<room:room>", "/v1/users/<user:user>"
        return [
            Route("DELETE", f"{room}/events/<id>", self.delete, "room", scope="moderate"),
            Route("POST", f"{room}/clear", self.clear, "room", scope="moderate"),
            Route("GET", f"{room}/held", self.held, "room", scope="moderate"),
            Route("POST", f"{room}/held/<id>/approve", self.approve, "room", scope="moderate"),
            Route("POST", f"{room}/held/<id>/refuse", self.refuse, "room", scope="moderate"),
            Route("POST", f"{user}/purge", self.purge, "staff", scope="moderate"),
            Route("POST", f"{user}/disconnect", self.disconnect, scope="moderate"),
            Route("DELETE", f"{user}/revocation", self.restore, scope="moderate"),
            Route("GET", "/v1/trace", self.trace, "staff", scope="moderate"),
            Route("GET", "/v1/audit", self.audit, "staff", scope="moderate"),
            Route("GET", "/v1/me", self.me, "staff", scope=SCOPES),
        ]

    @documented("deleteLine", path=_LINE, body=Deleting, example={"label": "advert"}, answer={"id": EventId})
    async def delete(self, room: str, id: str) -> dict[str, Any]:
        """Delete a line for live viewers, and from resume and history.

        The answer has the id of the `delete` event.
        """
        label = (await read_body(Deleting)).label
        return {"id": await self._moderation.delete(room, _check_line_id(id), label)}

    @documented("clearRoom", answer={"id": EventId})
    async def clear(self, room: str) -> dict[str, Any]:
        """Delete the chat lines in a room's log for good. Older lines stay in its archive.

        The answer has the id of the `clear` event.
        """
        return {"id": await self._clearing.clear(room)}

    @documented(
        "listHeldLines",
        query={"limit": Limit, "after": shapes.AfterStamp},
        answer={"held": list[shapes.HeldLine], "total": int, "next": Next},
    )
    async def held(self, room: str) -> quart.Response:
        """List the lines that wait for a moderator, oldest first."""
        total, lines, following = await self._hold_queues.page(room, read_stamp(), read_limit())
        held = await self._moderation.describe_held(room, lines)
        for line in held:
            line["causes"] = access.caller().visible_causes(line["causes"])
        return respond(JSON.encode({"held": held, "total": total, "next": following and str(following)}))

    @documented("approveHeldLine", path=_LINE, answer=shapes.Decision, errors=_NOT_WAITING)
    async def approve(self, room: str, id: str) -> dict[str, Any]:
        """Deliver a held line."""
        return await self._moderation.decide(room, id, approve=True, label="ham")

    @documented(
        "refuseHeldLine",
        path=_LINE,
        body=Refusing,
        example={"label": "advert"},
        answer=shapes.Decision,
        errors=_NOT_WAITING,
    )
    async def refuse(self, room: str, id: str) -> dict[str, Any]:
        """Drop a held line.

        Its `label` is for training a model.
        """
        label = (await read_body(Refusing)).label
        return await self._moderation.decide(room, id, approve=False, label=label)

    @documented(
        "purgeUser", callers="scope", body=Purging, example={"room": "show"}, answer={"rooms": list[RoomName]}
    )
    async def purge(self, user: str, caller: Caller) -> dict[str, Any]:
        """Delete a user's lines, held ones too.

        Without a `room`, they go in all rooms.
        """
        room = (await read_body(Purging)).room
        room = (quart.request.args.get("room") or None) if room is None else room
        caller.require(room)
        return {"rooms": await self._moderation.purge(check_user_id(user), room)}

    @documented("disconnectUser", body=Disconnecting, example={"revoke": True, "seconds": 3600})
    async def disconnect(self, user: str) -> shapes.Revocation:
        """End a user's sessions on every node, and perhaps revoke their tokens."""
        asked = await read_body(Disconnecting)
        check_user_id(user)
        if asked.seconds and not asked.revoke:
            raise Refusal("bad_request", "`seconds` is how long `revoke` lasts")
        revocations, action = self._revocations, "user.revoke" if asked.revoke else "user.disconnect"
        async with self._audit_log.audited(action, None, {"user": user, "seconds": asked.seconds}):
            await (revocations.revoke(user, asked.seconds) if asked.revoke else revocations.disconnect(user))
        if asked.revoke:
            # So that a new token with `iat` in whole seconds is later.
            await trio.sleep(-revocations.now() % 1)
        return {"user": user, "revoked": asked.revoke}

    @documented("restoreUser")
    async def restore(self, user: str) -> shapes.Revocation:
        """Accept a user's revoked tokens again."""
        async with self._audit_log.audited("user.restore", None, {"user": check_user_id(user)}):
            await self._revocations.restore(user)
        return {"user": user, "revoked": False}

    @documented(
        "traceLines",
        query={"id": str, "user": _Sender, "name": str, "ref": str, "room": RoomName, "limit": Limit},
        answer={"lines": list[shapes.Trace]},
    )
    async def trace(self, caller: Caller) -> dict[str, Any]:
        """Show what became of recent lines, newest first.

        Give an `id`, a `user` and perhaps a `ref`, or the `name` that was shown. A `room` must be one of
        the caller's.
        """
        query = quart.request.args
        wanted = {field: query[field] for field in ("id", "user", "name", "ref", "room") if query.get(field)}
        if wanted.keys().isdisjoint(("id", "user", "name")):
            raise Refusal("bad_request", "give an `id`, a `name`, or a `user` and perhaps a `ref`")
        if "room" in wanted:
            caller.require(wanted["room"])
        lines = [line for line in await self._records.traces(**wanted) if caller.may_moderate(line["room"])]
        lines = lines[: read_limit()]
        for line in lines:
            line["address"] = line["address"] if caller.may_moderate(None) else None
            for step in line["steps"]:
                step["causes"] = caller.visible_causes(step["causes"])
        if "id" in wanted or "user" in wanted:
            await self._records.name_deleters(lines)
        return {"lines": lines}

    @documented(
        "getAuditLog",
        callers="scope",
        query={**SCOPED, "limit": Limit, "before": _Before},
        answer={
            "entries": list[shapes.AuditEntry],
            "next": Next,
            "trimmed": NotRequired[int],
            "incomplete": NotRequired[str],
        },
    )
    async def audit(self, caller: Caller) -> dict[str, Any]:
        """Show who did what, newest first.

        `before` is an earlier `next`. On the last page, `trimmed` counts the older entries that a store
        without a database has dropped. `incomplete` says why entries may be missing from a page.
        """
        query = quart.request.args
        caller.require(room := query.get("room") or None)
        page = await self._audit_keeper.page(room, query.get("before"), read_limit())
        # A private room is beyond even a moderator of all rooms.
        return page | {"entries": [entry for entry in page["entries"] if caller.may_moderate(entry["room"])]}

    @documented("getCaller")
    async def me(self, caller: Caller) -> Me:
        """Show who the credential stands for, and where it has power."""
        identity, key = caller.identity, caller.key
        key_name = "API key" if key == Key() else key.name
        return {
            "user": identity.user if identity else None,
            "name": identity.name if identity else key_name,
            "everywhere": caller.may_moderate(None),
            "rooms": caller.room_patterns,
            "scopes": None if identity else sorted(key.scopes),
            "expires_at": int(identity.expires_at * 1000) if identity else None,
        }


def _check_line_id(line_id: str) -> str:
    if not re.fullmatch(r"[\w-]{1,128}", line_id):
        raise Refusal("bad_request", "that is not the id of an event")
    return line_id
