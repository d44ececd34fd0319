"""Decides whether a viewer's request gets in. The same for every transport."""

import ipaddress
import random
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

import trio
from werkzeug.datastructures import Headers, MultiDict

from hubbub_protocols.cursors import Cursor
from hubbub_protocols.errors import Refusal

from ..api.identity import Identity
from ..api.rates import RateLimit
from ..live.hub import Hub
from ..live.identities import check_access

JOIN_QUEUE_SECONDS = 2
REJOINS_PER_SECOND = 5


@dataclass(frozen=True, slots=True)
class Asking:
    """A request, whichever library parsed it."""

    peer: str
    headers: Headers
    query: MultiDict[str, str]

    @property
    def bearer(self) -> str | None:
        scheme, _, credentials = self.headers.get("Authorization", "").partition(" ")
        return credentials.strip() if scheme.lower() == "bearer" else None

    @property
    def token(self) -> str | None:
        return self.bearer or self.query.get("token") or None

    @property
    def session(self) -> str | None:
        return self.query.get("session") or None


@dataclass(frozen=True, slots=True)
class Ticket:
    identity: Identity
    address: str
    rooms: dict[str, Cursor | None]
    returning: bool
    """Whether the viewer holds the right session string, and has not asked for a `hello` anyway."""


class Gate:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._server = hub.config.server
        self._limits = hub.config.limits
        rate = self._limits.joins_per_second
        self._joins = RateLimit(rate, burst=rate) if rate else None
        self._rejoins = (
            RateLimit(REJOINS_PER_SECOND, burst=2 * self._limits.rooms_per_session) if rate else None
        )

    def is_proxy(self, address: str) -> bool:
        networks = self._server.trusted_proxies
        return bool(networks) and any(ipaddress.ip_address(address) in network for network in networks)

    def address_of(self, asking: Asking) -> str:
        """The nearest hop that is not a trusted proxy. What lies beyond it, the viewer could have written."""
        address = asking.peer
        hops = ",".join(asking.headers.getlist("X-Forwarded-For")).split(",")
        while hops and self.is_proxy(address):
            try:
                address = plain_address(hops.pop().strip())
            except ValueError:
                break
        return address

    def check_origin(self, asking: Asking) -> None:
        origin = asking.headers.get("Origin", "").lower()
        if not origin or any(fnmatchcase(origin, allowed) for allowed in self._server.allowed_origins):
            return
        if origin.partition("://")[2] != asking.headers.get("Host", "").lower():
            raise Refusal("origin_not_allowed", "this page's origin is not in server.allowed_origins")

    async def admit(self, asking: Asking, *, polling: bool = False, last_event_id: str = "") -> Ticket:
        address = self.address_of(asking)
        identity, returning = await self._hub.identities.identify(asking.token, asking.session, address)
        rooms = self._rooms(asking, last_event_id)
        for room in rooms:
            check_access(identity, room)
        returning &= asking.query.get("hello") != "1"
        if not (polling and returning):
            await self._wait_for_turn()
            if self._hub.health.draining:
                raise Refusal("draining", "this node is shutting down", retry_after=0.1)
        self.check_connections(self._hub.sessions.by_address[address])
        return Ticket(identity, address, rooms, returning)

    def check_connections(self, already_open: int) -> None:
        if 0 < self._limits.connections_per_address <= already_open:
            raise Refusal("too_many_connections", "too many connections from this address", retry_after=5)

    def pace_join(self, user: str) -> None:
        """For joins on an open socket, each of which may open a room and its keys."""
        if self._rejoins is not None:
            if wait := self._rejoins.wait_for(user):
                raise Refusal(
                    "too_many_joins", "this user is joining rooms too fast", retry_after=round(wait, 3)
                )
            self._rejoins.use(user)

    def check_room_count(self, count: int) -> None:
        if count > self._limits.rooms_per_session:
            raise Refusal("too_many_rooms", f"a session has at most {self._limits.rooms_per_session} rooms")

    def _rooms(self, asking: Asking, last_event_id: str) -> dict[str, Cursor | None]:
        names = asking.query.getlist("room")
        texts = [text for text in asking.query.getlist("cursor") if text]
        self.check_room_count(max(len(names), len(texts)))
        if last_event_id:
            texts = [last_event_id] if len(set(names)) == 1 else [*texts, last_event_id]
        cursors = {cursor.room: cursor for cursor in map(self._hub.cursors.decode, texts)}
        return {name: cursors.get(name) for name in names or cursors}

    async def _wait_for_turn(self) -> None:
        if self._joins is None:
            return
        wait = self._joins.wait_for(None)
        if wait > JOIN_QUEUE_SECONDS:
            # Spread out, so that those refused together do not return together.
            retry_after = round(random.uniform(1, 3) * JOIN_QUEUE_SECONDS, 2)
            raise Refusal("too_many_joins", "viewers are arriving too fast", retry_after=retry_after)
        self._joins.use(None)
        if wait:
            await trio.sleep(wait)


def plain_address(address: str) -> str:
    """One spelling for each address, without any port. Raises ValueError if it is none."""
    if address.startswith("[") or address.count(":") == 1:
        address = urlsplit(f"//{address}").hostname or ""
    parsed = ipaddress.ip_address(address)
    return str(getattr(parsed, "ipv4_mapped", None) or parsed)
