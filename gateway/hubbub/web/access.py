"""Who may use a route. Every route that is not a viewer's is added through here."""

import hmac
from typing import Any

import quart
import trio

from hubbub_protocols.errors import Refusal

from ..api.identity import Caller
from ..api.node import Route
from ..live.hub import Hub
from ..logs import log
from ..store.audit import ACTOR
from ..tasks import Boundary
from ..transports.gate import Gate
from ..transports.http import asking_of

HANDLER_DEADLINE = 120


def caller() -> Caller:
    """Who made the current request."""
    found: Caller = quart.g.caller
    return found


class Access:
    def __init__(self, app: quart.Quart, hub: Hub, gate: Gate) -> None:
        self._app = app
        self._hub = hub
        self._gate = gate

    def add(self, route: Route) -> None:
        """Raises ValueError if the route is malformed or taken."""
        method = route.method.upper()
        if any(
            rule.rule == route.path and method in (rule.methods or ())
            for rule in self._app.url_map.iter_rules()
        ):
            raise ValueError(f"{method} {route.path} is taken")
        if route.access not in ("backend", "room", "staff", "user", "public"):
            raise ValueError(f"{route.access!r} is no kind of access")
        if route.access == "room" and "room>" not in route.path:
            raise ValueError(f"{route.path} needs a <room> for its access")

        async def view(**variables: Any) -> Any:
            if route.access != "public":
                quart.g.caller = who = await self._authorise(route, variables.get("room"))
                ACTOR.set(f"user:{who.identity.user}" if who.identity else "backend")
                if route.access == "user":
                    variables["identity"] = who.identity
                elif route.access == "staff":
                    variables["caller"] = who
            with Boundary() as boundary, trio.fail_after(HANDLER_DEADLINE):
                return await route.handler(**variables)
            if isinstance(boundary.error, Exception):
                raise boundary.error
            log.error("a route failed", route=route.path, exc_info=boundary.error)
            return quart.abort(500)

        self._app.add_url_rule(route.path, f"{method} {route.path}", view, methods=[method])

    async def _authorise(self, route: Route, room: str | None) -> Caller:
        asking = asking_of(quart.request)
        identity = None
        has_key = hmac.compare_digest(
            (asking.bearer or "").encode("latin-1", "replace"), self._hub.keys.api_key.encode()
        )
        if route.access == "user" or not has_key:
            if asking.token is None:
                raise Refusal(
                    "token_required", "this needs `Authorization: Bearer`, with the API key or a token"
                )
            identity = await self._hub.identities.from_token(asking.token, self._gate.address_of(asking))
        who = Caller(identity)
        if route.access in ("room", "backend"):
            who.require(room if route.access == "room" else None)
        elif route.access == "staff" and not who.room_patterns:
            raise Refusal("forbidden", "this needs the API key, or a host or moderator")
        return who
