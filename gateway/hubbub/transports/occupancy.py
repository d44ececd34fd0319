"""How many connections each address has open, and which gives way when it has too many."""

from hubbub_protocols.errors import Refusal

from ..api.filters import subscriber_of
from ..api.identity import Identity
from ..budget.tariff import USUAL_CONNECTIONS
from ..live import Live, Loaded
from ..sessions.open_sessions import Sessions
from .connection import Connection

USUAL_WITH_SIGNED_IN = 10_000
CANDIDATES = 8


class Occupancy:
    """Guests have a limit of their own, so that they cannot shut signed-in users out of an address."""

    def __init__(self, live: Live, sessions: Sessions) -> None:
        self._sessions = sessions
        self._open: dict[str, dict[Connection, None]] = {}
        live.follow(self._configure)

    def _configure(self, now: Loaded) -> None:
        limits = now.config.limits
        self._each = limits.connections_per_address
        # An operator who has lowered the one limit means it for everybody.
        usual = self._each if self._each < USUAL_CONNECTIONS else USUAL_WITH_SIGNED_IN
        self._all = self._each and max(self._each, limits.connections_with_signed_in or usual)

    def check_session(self, identity: Identity, address: str) -> None:
        sessions, subscriber = self._sessions, subscriber_of(address)
        everyone = sessions.by_address[subscriber]
        own = everyone - sessions.signed_in[subscriber] if identity.guest else sessions.by_user[identity.user]
        if self._each and (everyone >= self._all or own >= self._each):
            raise _too_many()

    def check_links(self, address: str, already_open: int) -> None:
        """For Engine.IO, whose viewers say only later who they are."""
        if self._is_full(subscriber_of(address), already_open):
            raise _too_many()

    def enter(self, connection: Connection, peer: str) -> None:
        """Counts a connection that is not a trusted proxy's, until `leave`. Raises Refusal."""
        if self._each:
            others = self._open.get(subscriber := subscriber_of(peer), {})
            if self._is_full(subscriber, len(others)) and not (
                len(others) < self._all and _make_room(others)
            ):
                raise _too_many()
            self._open.setdefault(subscriber, others)[connection] = None

    def leave(self, connection: Connection, peer: str) -> None:
        if self._open and connection in (others := self._open.get(subscriber := subscriber_of(peer), {})):
            del others[connection]
            if not others:
                del self._open[subscriber]

    def _is_full(self, subscriber: str, already_open: int) -> bool:
        """There is room for as many again as there may be guests, for newcomers to say who they are."""
        others = already_open - self._sessions.signed_in[subscriber]
        return bool(self._each) and (already_open >= self._all or others >= 2 * self._each)


def _make_room(connections: dict[Connection, None]) -> bool:
    """Closes one of the oldest that is idle, or has yet to say who it is."""
    for _ in range(CANDIDATES):
        del connections[oldest := next(iter(connections))]
        if not oldest.meter.identified:
            oldest.abort()
            return True
        connections[oldest] = None
    return False


def _too_many() -> Refusal:
    return Refusal("too_many_connections", "too many connections from this address", retry_after=5)
