"""Decides whether a viewer's request gets in. The same for every transport."""

import ipaddress
import random
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Self
from urllib.parse import urlsplit

import trio

from hubbub_protocols.cursors import Cursor, CursorCodec
from hubbub_protocols.errors import Refusal
from hubbub_protocols.wires import CURSOR_SEPARATOR

from ..api.identity import Identity, Key
from ..budget import tariff
from ..budget.accounts import Strain
from ..budget.budgets import Budgets
from ..budget.meter import Meter, current_meter
from ..cluster.health import Health
from ..cluster.proxies import UntrustedProxies, forwarded_for, is_local_origin, is_loopback, is_proxied
from ..config import split_address
from ..kit.rates import RateLimit
from ..live import Live, Loaded
from ..rooms.access import check_access
from ..sessions.billing import JoinCharges, arrivals_at, media_payers_for, payers_for
from ..sessions.identities import Arrival, Identities
from ..sessions.keyring import Keyring
from ..sessions.open_sessions import Sessions
from ..sessions.session import Channel, Session
from .occupancy import Occupancy

JOIN_QUEUE_SECONDS = 2


@dataclass(slots=True)
class Asking:
    """A request, whichever library parsed it."""

    peer: str
    headers: dict[str, str]
    """By names in lower case. Repeats are joined by commas."""
    parameters: Sequence[tuple[str, str]] = ()
    query: dict[str, str] = field(init=False)
    """It has the first value of each parameter."""

    def __post_init__(self) -> None:
        self.query = dict(reversed(self.parameters))

    @classmethod
    def of(cls, peer: str, fields: Iterable[tuple[bytes, bytes]], query: Sequence[tuple[str, str]]) -> Self:
        headers: dict[str, str] = {}
        for raw_name, raw_value in fields:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]},{value}" if name in headers else value
        return cls(peer, headers, query)

    def each(self, parameter: str) -> list[str]:
        return [value for name, value in self.parameters if name == parameter]

    def forget(self) -> None:
        """Or each idle viewer would keep its request."""
        self.headers.clear()
        self.query.clear()
        self.parameters = ()

    @property
    def bearer(self) -> str | None:
        scheme, _, credentials = self.headers.get("authorization", "").partition(" ")
        return credentials.strip() if scheme.lower() == "bearer" else None

    @property
    def token(self) -> str | None:
        return self.bearer or self.query.get("token") or self._misnamed_token

    @property
    def _misnamed_token(self) -> str | None:
        """A JWT under another scheme, or none, must not make a guest. A proxy's own password is no token."""
        last = self.headers.get("authorization", "").rpartition(" ")[2]
        return last if last.startswith("eyJ") and last.count(".") == 2 else None

    @property
    def session(self) -> str | None:
        return self.query.get("session") or None


@dataclass(slots=True)
class Ticket:
    identity: Identity
    address: str
    rooms: dict[str, Cursor | None]
    returning: bool
    """Whether the viewer holds the right session string, and has not asked for a `hello` anyway."""
    opened_at: float
    onlooker: bool

    def open(self, sessions: Sessions, channel: Channel) -> AbstractContextManager[Session, bool]:
        if self.onlooker:
            channel = channel._replace(onlooker=True)
        return sessions.open(self.identity, self.address, channel, self.opened_at)


class Gate:
    def __init__(
        self,
        live: Live,
        identities: Identities,
        cursors: CursorCodec,
        budgets: Budgets,
        join_charges: JoinCharges,
        occupancy: Occupancy,
        proxies: UntrustedProxies,
        health: Health,
    ) -> None:
        self._port = split_address(live.started.config.server.bind)[1]
        self._identities = identities
        self._cursors = cursors
        self._budgets = budgets
        self._join_charges = join_charges
        self.occupancy = occupancy
        self._proxies = proxies
        self._health = health
        live.follow(self._configure)

    def _configure(self, now: Loaded) -> None:
        self._server = now.config.server
        self._limits = now.config.limits
        self._keyring = Keyring(now.keys.api_key, now.config.auth.keys)
        rate = self._limits.joins_per_second
        self._joins = RateLimit(rate, burst=rate) if rate else None

    def is_proxy(self, address: str) -> bool:
        networks = self._server.trusted_proxies
        return bool(networks) and any(ipaddress.ip_address(address) in network for network in networks)

    def address_of(self, asking: Asking) -> str:
        """The nearest hop that is not a trusted proxy. What lies beyond it, the viewer could have written."""
        address = asking.peer
        hops = asking.headers.get("x-forwarded-for", "").split(",")
        while hops and self.is_proxy(address):
            try:
                address = plain_address(hops.pop().strip())
            except ValueError:
                break
        return address

    def arrival_of(self, asking: Asking) -> Arrival:
        """Also notes a proxy whose viewers cannot be told apart."""
        peer, headers, address = asking.peer, asking.headers, self.address_of(asking)
        proxied = is_proxied(peer, headers, self._port)
        origin = forwarded_for(headers) if proxied else ""
        if proxied and address == peer and not (origin.endswith(peer) and self.is_proxy(peer)):
            self._proxies.note_peer(peer)
        local = is_loopback(peer) and not proxied and self._is_own_page(headers)
        return Arrival(address, local, asking.token, asking.session, "" if origin == address else origin)

    def _is_own_page(self, headers: dict[str, str]) -> bool:
        """Any site can have a browser on this machine call the node, so `*` does not vouch for one."""
        origin = headers.get("origin", "").lower()
        return (
            not origin
            or is_local_origin(origin, headers.get("host", ""))
            or any(fnmatchcase(origin, allowed) for allowed in self._server.allowed_origins if allowed != "*")
        )

    def check_origin(self, asking: Asking) -> None:
        origin = asking.headers.get("origin", "").lower()
        if not origin or any(fnmatchcase(origin, allowed) for allowed in self._server.allowed_origins):
            return
        if origin.partition("://")[2] != asking.headers.get("host", "").lower():
            raise Refusal("origin_not_allowed", "this page's origin is not in server.allowed_origins")

    def key_of(self, asking: Asking) -> Key | None:
        return self._keyring.find(asking.bearer)

    async def begin_request(self, asking: Asking) -> None:
        """Until it is known who asks, the address advances the cost. The backend is never charged."""
        if not self._budgets.allowances:
            return
        meter = current_meter()
        if self.key_of(asking):
            await meter.identify()
        else:
            meter.bill(arrivals_at(self.address_of(asking)), identified=False)
            await meter.take_turn(tariff.REQUEST, patient=True)

    def end_request(self, meter: Meter, peer: str) -> None:
        """Also for a new connection. A proxy's next request is someone else's."""
        if self.is_proxy(peer):
            meter.bill(identified=False)
            meter.strain, meter.spent = Strain(), 0
        else:
            meter.bill(arrivals_at(peer), identified=False)

    async def charge_to(
        self,
        identity: Identity | None,
        address: str,
        *,
        patient: bool = False,
        poll: bool = False,
        media: bool = False,
    ) -> None:
        """Waits for the turn of whoever has turned out to be asking. Raises Refusal."""
        if self._budgets.allowances:
            payers = (media_payers_for if media else payers_for)(identity, address)
            await current_meter().identify(*payers, patient=patient, poll=poll)

    async def pace_stranger(self, asking: Asking) -> None:
        """Before the answer to one who has shown no identity, or a bad one."""
        if (meter := current_meter()).payers and not meter.identified:
            await self.charge_to(None, self.address_of(asking))

    async def admit(
        self, asking: Asking, *, polling: bool = False, patient: bool = False, last_event_id: str = ""
    ) -> Ticket:
        address = (arrival := self.arrival_of(asking)).address
        identity, returning, opened_at = await self._identities.identify(arrival)
        await self.charge_to(identity, address, patient=patient, poll=patient and returning)
        rooms = self._rooms(asking, last_event_id)
        for room in rooms:
            check_access(identity, room)
        returning &= asking.query.get("hello") != "1"
        new_guest = identity.guest and arrival.session is None
        self._join_charges.on_arrival(identity.user, rooms, new_guest=new_guest)
        if not (polling and returning):
            await self.wait_for_turn()
        self.occupancy.check_session(identity, address)
        return Ticket(identity, address, rooms, returning, opened_at, asking.query.get("onlooker") == "1")

    def check_room_count(self, count: int) -> None:
        if count > self._limits.rooms_per_session:
            raise Refusal("too_many_rooms", f"a session has at most {self._limits.rooms_per_session} rooms")

    def bucket_in(self, asking: Asking, room: str) -> int | None:
        """Gives the bucket of the request's cursor for that room. It is a hint, so a bad one is ignored."""
        with suppress(Refusal):
            if cursor := self._rooms(asking, "").get(room):
                return cursor.bucket
        return None

    def _rooms(self, asking: Asking, last_event_id: str) -> dict[str, Cursor | None]:
        names = asking.each("room")
        texts = [text for text in asking.each("cursor") if text]
        latest = last_event_id.split(CURSOR_SEPARATOR) if last_event_id else []
        self.check_room_count(max(len(names), len(texts), len(latest)))
        texts = latest if latest and len(set(names)) == 1 else texts + latest
        cursors = {cursor.room: cursor for cursor in map(self._cursors.decode, texts)}
        return {name: cursors.get(name) for name in names or cursors}

    async def wait_for_turn(self) -> None:
        """For a new session."""
        if self._joins is not None:
            await self._queue_up(self._joins)
        self.check_not_draining()

    def check_not_draining(self) -> None:
        if self._health.draining:
            raise Refusal("draining", "this node is shutting down", retry_after=0.1)

    async def _queue_up(self, joins: RateLimit) -> None:
        wait = joins.wait_for(None)
        if wait > JOIN_QUEUE_SECONDS:
            # Spread out, so that those refused together do not return together.
            retry_after = round(random.uniform(1, 3) * JOIN_QUEUE_SECONDS, 2)
            raise Refusal("too_many_joins", "viewers are arriving too fast", retry_after=retry_after)
        joins.use(None)
        if wait:
            await trio.sleep(wait)


@lru_cache(maxsize=256)
def plain_address(address: str) -> str:
    """One spelling for each address, without any port. Raises ValueError if it is none."""
    if address.startswith("[") or address.count(":") == 1:
        address = urlsplit(f"//{address}").hostname or ""
    parsed = ipaddress.ip_address(address)
    return str(getattr(parsed, "ipv4_mapped", None) or parsed)
