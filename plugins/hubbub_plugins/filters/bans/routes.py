"""`/v1/bans` and `/v1/address-bans`."""

import ipaddress
import math
import re
import time
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypedDict

import msgspec
import quart
import trio
from msgspec import Meta

from hubbub import (
    PAGED,
    PROXY_ADVICE,
    SCOPED,
    Caller,
    LedgerEntry,
    Message,
    Next,
    Node,
    Refusal,
    RoomName,
    Route,
    Time,
    UserId,
    check_user_id,
    documented,
    read_body,
    read_limit,
    subscriber_of,
)

from .entries import Kind, describe, key_of, read_details
from .register import Register, longest

MAX_SECONDS = 100 * 365 * 86_400
MAX_AT_ONCE = 10_000
MAX_AT_ONCE_BY_TOKEN = 100
SPREAD_SECONDS = 0.1
MAX_CHECKED = 500
SAME_END_SECONDS = 1
CONSOLE = Path(__file__).with_name("console")
PATHS: dict[Kind, str] = {"user": "/v1/bans", "address": "/v1/address-bans"}
Address = Annotated[
    str,
    Meta(
        description="One IP address. An IPv6 address stands for its /64, which is how answers give it.",
        examples=["203.0.113.7"],
        extra_json_schema={"pattern": "^[0-9A-Fa-f]*[.:][0-9A-Fa-f.:]+(/64)?$"},
    ),
]


class BanTerms(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    room: RoomName | None = None
    seconds: Annotated[float, msgspec.Meta(gt=0, le=MAX_SECONDS)] | None = None
    reason: Annotated[str, msgspec.Meta(max_length=500)] | None = None
    message: Annotated[str, msgspec.Meta(max_length=500)] | None = None
    shadow: bool = False
    force: bool = False
    shorten: bool | None = None

    @property
    def stored(self) -> tuple[float | None, str, str, bool]:
        return self.seconds, self.reason or "", self.message or "", self.shadow

    @property
    def audited(self) -> dict[str, Any]:
        more = {name: value for name in ("message", "shadow") if (value := getattr(self, name))}
        return {"seconds": self.seconds, "reason": self.reason, **more}


class NewBan(BanTerms):
    """With no `room` here or in the query, it is for all rooms; with no `seconds`, for good.

    The user is shown the `message`, and never the `reason`. With `shadow`, their lines are accepted and reach
    only themselves. `force` bans an address even if it is a proxy's.
    Only with `shorten` does it replace a ban that ends later; that is a key's default, and not a token's.
    `purge` also deletes a user's lines.
    """

    purge: bool = False


class NewUserBans(BanTerms):
    subjects: Annotated[list[UserId], Meta(min_length=1, max_length=MAX_AT_ONCE)]


class NewAddressBans(BanTerms):
    subjects: Annotated[list[Address], Meta(min_length=1, max_length=MAX_AT_ONCE)]


class _Ban(TypedDict):
    room: RoomName | None
    reason: str
    message: str
    shadow: bool
    at: Time
    until: Time | None


class UserBan(_Ban):
    user: UserId


class AddressBan(_Ban):
    address: Address


class BanCheck(msgspec.Struct, forbid_unknown_fields=True):
    users: Annotated[list[UserId], Meta(max_length=MAX_CHECKED)]
    room: RoomName | None = None


class BanInForce(TypedDict):
    user: UserId
    room: RoomName | None
    shadow: bool
    until: Time | None
    by_address: NotRequired[bool]


class BanRoutes:
    def __init__(self, node: Node, register: Register) -> None:
        self._node = node
        self._register = register
        self._banning = trio.Lock()

    def routes(self) -> list[Route]:
        first, *others = self._routes_for("user", UserId, UserBan, NewUserBans, "ana")
        others += self._routes_for("address", Address, AddressBan, NewAddressBans, "203.0.113.7")
        checks = Route("POST", "/v1/ban-checks", self.check, "staff", scope="moderate")
        return [replace(first, console_page=CONSOLE), *others, checks]

    def _routes_for(self, kind: Kind, subject: Any, ban: Any, many: Any, example: str) -> list[Route]:
        def route(method: str, path: str, handler: Any, name: str, query: Any = SCOPED, **more: Any) -> Route:
            document = documented(
                name.format(kind.title()), callers="scope", path={kind: subject}, query=query, **more
            )
            return Route(
                method, PATHS[kind] + path, document(partial(handler, kind)), "staff", scope="moderate"
            )

        one, raid = f"/<user:{kind}>", {"subjects": [example], "room": "show", "reason": "raid"}
        terms = {"body": NewBan, "example": {"room": "show", "seconds": 600, "reason": "spoilers"}}
        proxy = (
            {409: "`shared_address`: it is a proxy's, and `force` is not set."} if kind == "address" else {}
        )
        longer = {409: " ".join([*proxy.values(), "`longer_ban`: a ban that ends later is in force."])}
        replaced = {409: "`conflict`: the ban in force is not the one made `at` that time."}
        lifted = {kind: subject, "room": RoomName | None, "lifted": bool}
        return [
            route(
                "GET",
                "",
                self.listing,
                "list{}Bans",
                SCOPED | PAGED,
                answer={"bans": list[ban], "next": Next},
            ),
            route(
                "POST",
                "",
                self.ban_many,
                "add{}Bans",
                body=many,
                example=raid,
                answer={"banned": int, "kept": NotRequired[int]},
                errors=proxy,
            ),
            route("GET", one, self.read, "get{}Ban", answer=ban, errors={404: "`not_found`: there is none."}),
            route("PUT", one, self.ban, "put{}Ban", **terms, answer=ban, errors=longer),
            route(
                "DELETE",
                one,
                self.lift,
                "lift{}Ban",
                SCOPED | {"at": Time},
                **terms,
                answer=lifted,
                errors=replaced,
            ),
        ]

    async def listing(self, kind: Kind, caller: Caller) -> dict[str, Any]:
        """List the bans of one room, or those for all rooms."""
        room, after = _queried_room(caller), quart.request.args.get("after")
        limit = read_limit()
        page = self._register.ledger.page(
            key_of(kind, "", room), key_of(kind, after, room) if after else "", limit
        )
        bans = list(map(describe, page))
        return {"bans": bans, "next": bans[-1][kind] if len(bans) == limit else None}

    async def read(self, kind: Kind, caller: Caller, **path: str) -> dict[str, Any]:
        """Get the ban of exactly this scope."""
        if entry := await self._register.ledger.get(
            key_of(kind, _checked(kind, path[kind]), _queried_room(caller))
        ):
            return describe(entry)
        raise Refusal("not_found", "there is no such ban")

    @documented(
        "checkBans",
        callers="scope",
        body=BanCheck,
        example={"room": "show", "users": ["ana"]},
        answer={"bans": list[BanInForce]},
    )
    async def check(self, caller: Caller) -> dict[str, Any]:
        """Tell which of some users are banned in a room, by its own bans or by those for all rooms.

        Each has the one that ends last. It is `by_address` if it holds for the address of their last traced
        line in the room.
        """
        asked = await read_body(BanCheck)
        caller.require(asked.room)
        users, addresses, found = dict.fromkeys(map(check_user_id, asked.users)), {}, []
        if self._register.reaches_addresses(asked.room):
            # Only lines in this room count, or its host could test a guess at any user's address.
            addresses = await self._node.last_addresses(users, asked.room)
        for user in users:
            sender = Message("", asked.room or "", user, address=addresses.get(user, ""))
            bans = await self._register.all_bans(sender)
            if caller.identity and caller.identity.user == user:
                bans = [ban for ban in bans if not read_details(ban).shadow]
            if bans:
                last = describe(longest(bans))
                terms = {name: last[name] for name in ("room", "shadow", "until")}
                found.append(
                    {"user": user, **terms} | ({} if last.get("user") == user else {"by_address": True})
                )
        return {"bans": found}

    async def ban(self, kind: Kind, caller: Caller, **path: str) -> dict[str, Any]:
        """Ban or time out one user or address.

        It replaces an earlier ban of the same scope. Without `shadow`, later sends are rejected as `banned`.
        """
        terms = await read_body(NewBan)
        room = _room_of(terms, caller)
        if terms.purge and kind != "user":
            raise Refusal("bad_request", "only a user's lines can be purged")
        subject = _checked(kind, path[kind])
        await self._prepare(kind, [subject], room, terms)
        details = {**terms.audited, kind: subject}
        async with self._banning:
            if longer := await self._outlasting(key_of(kind, subject, room), terms, caller, confirm=True):
                kept = describe(longer)
                problem = "a ban that ends later is in force; to replace it, pass `shorten`"
                raise Refusal("longer_ban", problem, status=409, until=kept["until"], shadow=kept["shadow"])
            async with self._node.audited("ban", room=room, **details):
                ban = await self._register.ban(kind, [subject], room, *terms.stored)
        if terms.purge:
            await trio.sleep(SPREAD_SECONDS)  # or another node could accept a line behind the purge
            await self._node.purge(subject, room)
        return {kind: subject, **ban}

    async def ban_many(self, kind: Kind, caller: Caller) -> dict[str, Any]:
        """Ban all of `subjects` on the same terms.

        Without `shorten`, those with a ban that ends later keep it, and `kept` counts them.
        """
        terms = await read_body(NewUserBans)  # An address is text too, so this reads either kind.
        room = _room_of(terms, caller)
        if len(terms.subjects) > MAX_AT_ONCE_BY_TOKEN and not caller.may_moderate(None):
            raise Refusal("too_large", f"a room's moderator can ban {MAX_AT_ONCE_BY_TOKEN} at once")
        subjects = dict.fromkeys(_checked(kind, subject) for subject in terms.subjects)
        await self._prepare(kind, subjects, room, terms)
        due = [
            each for each in subjects if not await self._outlasting(key_of(kind, each, room), terms, caller)
        ]
        if due:
            details = {"kind": kind, "count": len(due), **terms.audited}
            async with self._node.audited("ban.many", room=room, first=due[:MAX_AT_ONCE_BY_TOKEN], **details):
                await self._register.ban(kind, due, room, *terms.stored)
        return {"banned": len(due)} | ({"kept": kept} if (kept := len(subjects) - len(due)) else {})

    async def _outlasting(
        self, key: str, terms: BanTerms, caller: Caller, confirm: bool = False
    ) -> LedgerEntry | None:
        """Gives the ban that these terms would cut short without leave."""
        may_shorten = not caller.identity if terms.shorten is None else terms.shorten
        if may_shorten or not terms.seconds or not (confirm or self._register.ledger.may_hold(key)):
            return None
        ban = await self._register.ledger.get(key, confirm=confirm)
        return (
            ban if ban and (ban.until or math.inf) > time.time() + terms.seconds + SAME_END_SECONDS else None
        )

    async def _prepare(
        self, kind: Kind, subjects: Collection[str], room: str | None, terms: BanTerms
    ) -> None:
        if kind == "user":
            await self._register.trails.follow(subjects, room)
        elif not terms.force and (shared := (await self._node.untrusted_proxies()).intersection(subjects)):
            raise Refusal(
                "shared_address",
                f"{min(shared)} is a proxy, so this would ban every viewer behind it; {PROXY_ADVICE}. "
                "To ban it all the same, pass `force`",
                status=409,
            )

    async def lift(self, kind: Kind, caller: Caller, **path: str) -> dict[str, Any]:
        """Lift the ban of exactly this scope.

        Of a body, only `room` counts. With a ban's `at`, one that has replaced it is not lifted.
        """
        room, subject = _room_of(await read_body(NewBan), caller), _checked(kind, path[kind])
        identity = caller.identity
        if identity and identity.user == subject and not (room and "host" in identity.roles_in(room)):
            raise Refusal("forbidden", "only a room's host can lift a ban of their own")
        key = key_of(kind, subject, room)
        if not re.fullmatch("[0-9]{0,16}", meant := quart.request.args.get("at", "")):
            raise Refusal("bad_request", "`at` is the `at` of the ban to lift")
        ban = await self._register.ledger.get(key)
        if meant and not ban:
            return {kind: subject, "room": room, "lifted": False}
        if meant and ban and meant != str(read_details(ban).at):
            raise Refusal("conflict", "someone has just replaced that ban, so it was not lifted", status=409)
        # Even if none is known here: another node may have taken it a moment ago.
        async with self._node.audited("unban", room=room, **{str(kind): subject}):
            await self._node.record(room, {"type": "unban", kind: subject})
            await self._register.ledger.remove(key)
        return {kind: subject, "room": room, "lifted": ban is not None}


def _queried_room(caller: Caller) -> str | None:
    caller.require(room := quart.request.args.get("room") or None)
    return room


def _room_of(terms: BanTerms, caller: Caller) -> str | None:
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
