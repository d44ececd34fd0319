"""Who may use a route. Every route that is not a viewer's is added through here."""

from typing import Any
from urllib.parse import unquote_to_bytes

import quart
import trio
from werkzeug.exceptions import HTTPException
from werkzeug.routing import BaseConverter

from hubbub_protocols.errors import Refusal
from hubbub_protocols.names import PRIVATE_PREFIX, check_room_name, check_user_id

from ..api.database import DatabaseError
from ..api.identity import Caller
from ..api.node import Route
from ..budget.meter import current_meter
from ..config import SCOPES
from ..host.plugins import Plugins
from ..kit.rates import RateLimit
from ..logger import logger
from ..rooms.access import check_access
from ..sessions.blame import is_fault, modules_of
from ..sessions.identities import Identities
from ..store.deeds import acting_as
from ..tasks import Boundary
from ..transports.body_limits import BodyLimits
from ..transports.gate import Gate
from ..transports.http import asking_of

HANDLER_DEADLINE = 120
PROBES = ("/healthz", "/readyz")
CHANGES_A_SECOND = 10
CHANGES_AT_ONCE = 300


class _UserConverter(BaseConverter):
    """A user's id may hold slashes, and even start with one."""

    regex = ".+?"
    part_isolating = False


def caller() -> Caller:
    """Who made the current request."""
    found: Caller = quart.g.caller
    return found


class Access:
    def __init__(
        self, app: quart.Quart, identities: Identities, plugins: Plugins, gate: Gate, body_limits: BodyLimits
    ) -> None:
        self._app = app
        self._body_limits = body_limits
        self._identities = identities
        self._plugins = plugins
        self._gate = gate
        self._changes = RateLimit(CHANGES_A_SECOND, burst=CHANGES_AT_ONCE)
        app.url_map.converters["user"] = _UserConverter

    def add(self, route: Route, plugin: str = "") -> None:
        """Raises ValueError if the route is malformed or taken."""
        method = route.method.upper()
        if any(
            rule.rule == route.path and method in (rule.methods or ())
            for rule in self._app.url_map.iter_rules()
        ):
            raise ValueError(f"{method} {route.path} is taken")
        _check_route(route)

        async def view(**variables: Any) -> Any:
            actor = None
            if route.access != "public":
                quart.g.caller = who = await self._authorise(route, plugin, variables)
                actor = who.actor
                if route.access == "user":
                    variables["identity"] = who.identity
                elif route.access in ("staff", "viewer", "self"):
                    variables["caller"] = who
            elif route.path not in PROBES and not current_meter().identified:
                address = self._gate.address_of(asking_of(quart.request))
                await self._gate.charge_to(None, address, patient=True, media=route.media)
            with Boundary() as boundary, trio.fail_after(HANDLER_DEADLINE), acting_as(actor):
                return await route.handler(**variables)
            if isinstance(error := boundary.error, Exception) and _is_the_nodes_to_answer(error):
                raise error
            logger.error("a plugin's route failed", route=route.path, exc_info=error)
            return quart.abort(500)

        self._app.add_url_rule(route.path, endpoint := f"{method} {route.path}", view, methods=[method])
        self._body_limits.allow_route(endpoint, route)

    async def _identify(self, route: Route, plugin: str, room: str) -> Caller:
        asking = asking_of(quart.request)
        arrival = self._gate.arrival_of(asking)
        if route.access != "user" and (key := self._gate.key_of(asking)):
            return Caller(None, arrival.address, key)
        if route.takes_grants and (grant := asking.query.get("grant")):
            identity = await self._identities.from_grant(grant, plugin, room)
        elif route.access == "viewer":
            identity, *_ = await self._identities.identify(arrival)
        elif asking.token is None:
            raise Refusal("token_required", "this needs `Authorization: Bearer`, with the API key or a token")
        else:
            identity = await self._identities.from_token(arrival)
        patient = quart.request.method == "GET"
        await self._gate.charge_to(identity, arrival.address, patient=patient, media=route.media)
        return Caller(identity, arrival.address)

    async def _authorise(self, route: Route, plugin: str, variables: dict[str, Any]) -> Caller:
        who = await self._identify(route, plugin, variables.get("room", ""))
        if not (identity := who.identity):
            _check_key(who, route, variables)
        if route.access in ("room", "backend"):
            who.require(variables["room"] if route.access == "room" else None)
        elif route.access == "staff" and not who.room_patterns:
            raise Refusal("forbidden", "this needs the API key, or a host or moderator")
        elif route.access == "viewer":
            check_room_name(variables["room"])
            if identity:
                check_access(identity, variables["room"])
        elif route.access == "self":
            check_user_id(variables["user"])
            if identity and identity.user != variables["user"]:
                raise Refusal("forbidden", "this needs the API key, or the user's own token")
        moderating = route.access in ("backend", "room", "staff")
        if identity and moderating and quart.request.method not in ("GET", "HEAD"):
            await self._admit_change(identity.user)
        if not _is_utf8(unquote_to_bytes(quart.request.scope["raw_path"])):
            raise Refusal("bad_request", "the path is not UTF-8")
        return who

    async def _admit_change(self, user: str) -> None:
        if wait := self._changes.take(user):
            raise Refusal("rate_limited", "too many changes", status=429, retry_after=round(wait + 0.001, 3))
        if reason := await self._plugins.chain.reason_to_bar(user):
            raise Refusal("forbidden", f"a filter bars this user in all rooms: {reason}")


def _check_route(route: Route) -> None:
    if route.access not in ("backend", "room", "staff", "viewer", "self", "user", "public"):
        raise ValueError(f"{route.access!r} is no kind of access")
    if not route.scopes or any(scope not in SCOPES for scope in route.scopes):
        raise ValueError(f"{route.scope!r} is no scope; there are {', '.join(SCOPES)}")
    if route.takes_grants and route.access != "viewer":
        raise ValueError(f"{route.path} takes grants, so its access must be `viewer`")
    needed = {"room": "room", "viewer": "room", "self": "user"}.get(route.access)
    if needed and f"{needed}>" not in route.path:
        raise ValueError(f"{route.path} needs a <{needed}> for its access")


def _check_key(who: Caller, route: Route, variables: dict[str, Any]) -> None:
    who.key.require_scope(*route.scopes)
    if who.key.rooms is None:
        return
    if route.access == "self":
        who.require(PRIVATE_PREFIX + check_user_id(variables["user"]))
    elif "room" in variables:
        who.require(variables["room"])
    elif route.scope is None:
        # A handler that was written with no thought of scopes takes any key for the API key.
        who.require(None)


def _is_the_nodes_to_answer(error: Exception) -> bool:
    """A refusal of any kind, or a fault that no outside plugin had a part in."""
    if not is_fault(error) or isinstance(error, HTTPException | DatabaseError):
        return True
    _view, handler, *_ = *modules_of(error), ""
    return handler.partition(".")[0] in ("hubbub", "hubbub_plugins")


def _is_utf8(raw: bytes) -> bool:
    return raw.decode(errors="ignore").encode() == raw
