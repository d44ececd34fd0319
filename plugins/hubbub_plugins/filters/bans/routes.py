"""`/v1/bans` and `/v1/address-bans`."""

import ipaddress
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import quart
import trio

from hubbub import (
    PROXY_ADVICE,
    Caller,
    Node,
    Refusal,
    Route,
    check_user_id,
    read_body,
    read_limit,
    subscriber_of,
)

from .entries import Kind, describe, key_of
from .register import Register

MAX_SECONDS = 100 * 365 * 86_400
MAX_AT_ONCE = 10_000
MAX_AT_ONCE_BY_TOKEN = 100
SPREAD_SECONDS = 0.1
CONSOLE = Path(__file__).with_name("console")
PATHS: dict[Kind, str] = {"user": "/v1/bans", "address": "/v1/address-bans"}


class _Terms(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    room: str | None = None
    seconds: Annotated[float, msgspec.Meta(gt=0, le=MAX_SECONDS)] | None = None
    reason: Annotated[str, msgspec.Meta(max_length=500)] | None = None
    force: bool = False


class _One(_Terms):
    purge: bool = False


class _Many(_Terms):
    subjects: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_AT_ONCE)]


class BanRoutes:
    def __init__(self, node: Node, register: Register) -> None:
        self._node = node
        self._register = register

    def routes(self) -> list[Route]:
        routes = []
        for kind, path in PATHS.items():
            one = f"{path}/<user:subject>"
            routes += [
                Route("GET", path, partial(self.listing, kind), "staff"),
                Route("POST", path, partial(self.ban_many, kind), "staff"),
                Route("GET", one, partial(self.read, kind), "staff"),
                Route("PUT", one, partial(self.ban, kind), "staff"),
                Route("DELETE", one, partial(self.lift, kind), "staff"),
            ]
        return [replace(routes[0], console_page=CONSOLE), *routes[1:]]

    async def listing(self, kind: Kind, caller: Caller) -> dict[str, Any]:
        """The bans in `room`, or those for all rooms, in order."""
        room, after = _queried_room(caller), quart.request.args.get("after")
        limit = read_limit()
        page = self._register.ledger.page(
            key_of(kind, "", room), key_of(kind, after, room) if after else "", limit
        )
        bans = list(map(describe, page))
        return {"bans": bans, "next": bans[-1][kind] if len(bans) == limit else None}

    async def read(self, kind: Kind, subject: str, caller: Caller) -> dict[str, Any]:
        """One ban, in `room` or for all rooms."""
        if entry := await self._register.ledger.get(
            key_of(kind, _checked(kind, subject), _queried_room(caller))
        ):
            return describe(entry)
        raise Refusal("not_found", "there is no such ban")

    async def ban(self, kind: Kind, subject: str, caller: Caller) -> dict[str, Any]:
        """Ban for `seconds` or for good, in `room` or everywhere, and perhaps `purge` the user's lines."""
        terms = await read_body(_One)
        room = _room_of(terms, caller)
        if terms.purge and kind != "user":
            raise Refusal("bad_request", "only a user's lines can be purged")
        subject = _checked(kind, subject)
        await self._prepare(kind, [subject], room, terms)
        details = {"seconds": terms.seconds, "reason": terms.reason, kind: subject}
        async with self._node.audited("ban", room=room, **details):
            ban = await self._register.ban(kind, [subject], room, terms.seconds, terms.reason or "")
        if terms.purge:
            await trio.sleep(SPREAD_SECONDS)  # or another node could accept a line behind the purge
            await self._node.purge(subject, room)
        return {kind: subject, **ban}

    async def ban_many(self, kind: Kind, caller: Caller) -> dict[str, Any]:
        """Ban all of `subjects` on the same terms."""
        terms = await read_body(_Many)
        room = _room_of(terms, caller)
        if len(terms.subjects) > MAX_AT_ONCE_BY_TOKEN and not caller.may_moderate(None):
            raise Refusal("too_large", f"a room's moderator can ban {MAX_AT_ONCE_BY_TOKEN} at once")
        subjects = dict.fromkeys(_checked(kind, subject) for subject in terms.subjects)
        await self._prepare(kind, subjects, room, terms)
        details = {"kind": kind, "count": len(subjects), "seconds": terms.seconds, "reason": terms.reason}
        first = list(subjects)[:MAX_AT_ONCE_BY_TOKEN]
        async with self._node.audited("ban.many", room=room, first=first, **details):
            await self._register.ban(kind, subjects, room, terms.seconds, terms.reason or "")
        return {"banned": len(subjects)}

    async def _prepare(self, kind: Kind, subjects: Collection[str], room: str | None, terms: _Terms) -> None:
        if kind == "user":
            await self._register.trails.follow(subjects, room)
        elif not terms.force and (shared := (await self._node.untrusted_proxies()).intersection(subjects)):
            raise Refusal(
                "shared_address",
                f"{min(shared)} is a proxy, so this would ban every viewer behind it; {PROXY_ADVICE}. "
                "To ban it all the same, pass `force`",
                status=409,
            )

    async def lift(self, kind: Kind, subject: str, caller: Caller) -> dict[str, Any]:
        """Lift the ban in `room`, or the one for all rooms."""
        room, subject = _room_of(await read_body(_One), caller), _checked(kind, subject)
        identity = caller.identity
        if identity and identity.user == subject and not (room and "host" in identity.roles_in(room)):
            raise Refusal("forbidden", "only a room's host can lift a ban of their own")
        key = key_of(kind, subject, room)
        lifted = await self._register.ledger.get(key) is not None
        # Even if none is known here: another node may have taken it a moment ago.
        async with self._node.audited("unban", room=room, **{str(kind): subject}):
            await self._register.ledger.remove(key)
        return {kind: subject, "room": room, "lifted": lifted}


def _queried_room(caller: Caller) -> str | None:
    caller.require(room := quart.request.args.get("room") or None)
    return room


def _room_of(terms: _Terms, caller: Caller) -> str | None:
    """The query may name it too, since some clients cannot give a DELETE a body."""
    if terms.room is None:
        return _queried_room(caller)
    caller.require(terms.room)
    return terms.room


def _checked(kind: Kind, subject: str) -> str:
    if kind == "user":
        return check_user_id(subject)
    try:
        address = ipaddress.ip_address(subject.removesuffix("/64") if ":" in subject else subject)
    except ValueError:
        raise Refusal("bad_request", f"{subject[:64]!r} is not one IP address") from None
    return subscriber_of(str(getattr(address, "ipv4_mapped", None) or address))
