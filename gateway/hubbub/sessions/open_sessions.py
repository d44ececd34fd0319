"""The sessions that are open on this node: their expiry, heartbeats and end."""

import math
import random
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import TracebackType
from typing import NoReturn

import trio

from hubbub_protocols.errors import Refusal

from ..api.filters import subscriber_of
from ..api.identity import Identity
from ..api.node import StoreError
from ..budget.meter import current_meter
from ..rooms.feed import FanOut
from ..rooms.open_rooms import Rooms
from ..tally import Tally
from .billing import payers_for
from .blame import is_fault, refusal_for
from .greetings import Greetings
from .revocations import Revocations
from .session import Channel, Session

HEARTBEAT_SLOTS = 20
BEATS_PER_TURN = 100
EXPIRY_HEARTBEATS = 3
LATE_JOIN_SECONDS = 3
REVIEW_SECONDS = 60


class Sessions:
    def __init__(self, rooms: Rooms, shared: FanOut, greetings: Greetings, heartbeat: float) -> None:
        self.greetings = greetings
        self._greet = greetings.on_join
        self._rooms = rooms
        self._shared = shared
        self._heartbeat = heartbeat
        # One slot is served at each tick, so a crowd's heartbeats are spread out and need no timers.
        self._slots: list[set[Session]] = [set() for _ in range(HEARTBEAT_SLOTS)]
        self._last_served = 0
        self._review_until = -math.inf
        self._by_transport = Tally[str]()
        self._gauged: set[str] = set()
        self.by_address = Tally[str]()
        self.signed_in = Tally[str]()
        """It counts by address too."""
        self.by_user = Tally[str]()
        """It counts only those who are signed in."""

    def __iter__(self) -> Iterator[Session]:
        return iter([session for slot in self._slots for session in slot])

    def open(self, identity: Identity, address: str, channel: Channel, opened_at: float) -> "_Lifetime":
        """The session ends with the block, whose work belongs inside `session.scope`."""
        session = Session(identity, address, channel, opened_at, self._rooms, self._shared, self._greet)
        return _Lifetime(self, session)

    def _add(self, session: Session) -> set[Session]:
        """Returns the slot that it is in."""
        self._arm_expiry(session)
        (slot := self._slots[self._last_served]).add(session)
        self._by_transport.up(transport := session.channel.transport)
        if transport not in self._gauged:
            self._gauged.add(transport)
            self._shared.metrics.sessions.labels(transport).set_function(
                lambda: self._by_transport[transport]
            )
        self._count(session.identity, session.address, Tally.up)
        self.greetings.add(session)
        return slot

    def _remove(self, session: Session, slot: set[Session]) -> None:
        slot.remove(session)
        self.greetings.remove(session)
        self._by_transport.down(session.channel.transport)
        self._count(session.identity, session.address, Tally.down)

    def _count(self, identity: Identity, address: str, change: Callable[[Tally[str], str], None]) -> None:
        change(self.by_address, subscriber := subscriber_of(address))
        if not identity.guest:
            change(self.signed_in, subscriber)
            change(self.by_user, identity.user)

    def adopt(self, session: Session, identity: Identity) -> None:
        """The session lasts for as long as this identity does."""
        session.identity = identity
        self._arm_expiry(session)

    def bill_again(self) -> None:
        """Makes those who are here pay from budgets that have just been turned on, and not from others."""
        for session in self:
            session.meter.bill(*payers_for(session.identity, session.address))

    def review(self, still_welcome: Callable[[Identity, str], Identity | None]) -> None:
        """Ends the sessions that could no longer be opened, such as a guest's in a room that has closed."""
        self._still_welcome, self._review_until = still_welcome, trio.current_time() + REVIEW_SECONDS
        self._review(self)

    def _review(self, sessions: Iterable[Session]) -> None:
        for session in sessions:
            identity = self._still_welcome(session.identity, session.address)
            if identity and all(map(identity.may_enter, session.rooms)):
                session.identity = identity
            else:
                session.end("forbidden")

    def _arm_expiry(self, session: Session) -> None:
        """It is armed only when near, since Trio keeps a deadline's scope long after its session ends."""
        left = session.identity.expires_at - time.time()
        near = left < EXPIRY_HEARTBEATS * self._heartbeat
        session.scope.deadline = trio.current_time() + left if near else math.inf

    async def run_heartbeats(self) -> NoReturn:
        due = trio.current_time()
        while True:
            due = max(due + self._heartbeat / HEARTBEAT_SLOTS, trio.current_time())
            await trio.sleep_until(due)
            if due < self._review_until:
                # This slot has the newcomers, who may have been let in before the review and then waited.
                self._review(list(self._slots[self._last_served]))
            self._last_served = (self._last_served + 1) % HEARTBEAT_SLOTS
            for count, session in enumerate(list(self._slots[self._last_served]), 1):
                self._arm_expiry(session)
                if session.beat:
                    session.beat()
                if count % BEATS_PER_TURN == 0:
                    await trio.lowlevel.checkpoint()

    async def end_revoked(self, revocations: Revocations, keys: list[str]) -> None:
        """Takes the keys of the ledger that have changed."""
        users = set(map(Revocations.user_of, keys))
        for key in keys:
            with suppress(StoreError):
                await revocations.extend(key)
        # Twice, for a viewer who had been let in and was still waiting for its turn to join.
        for delay in (0, LATE_JOIN_SECONDS):
            await trio.sleep(delay)
            for session in [session for session in self if session.identity.user in users]:
                try:
                    await revocations.check(session.identity, session.opened_at)
                except Refusal as refusal:
                    session.end(refusal.code, reconnect=False)

    async def drain(self, window: float) -> None:
        """End the sessions evenly over `window` seconds, so that they do not reach other nodes as a crowd."""
        started = trio.current_time()
        lasting = [session for session in self if not session.channel.brief]
        random.shuffle(lasting)
        for index, session in enumerate(lasting):
            await trio.sleep_until(started + window * index / len(lasting))
            session.end("draining")
        # A poll has nothing to move: the next one goes to whichever node the balancer picks.
        for session in self:
            session.end("draining")

    def __len__(self) -> int:
        return sum(map(len, self._slots))


class _Lifetime:
    """It is a class because a generator would take each idle viewer half a kilobyte more."""

    __slots__ = ("_hang_up", "_session", "_sessions", "_slot")

    def __init__(self, sessions: Sessions, session: Session) -> None:
        self._sessions = sessions
        self._session = session

    def __enter__(self) -> Session:
        session, meter = self._session, current_meter()
        self._slot = self._sessions._add(session)
        session.channel.sink.on_overflow = session.end_as_too_slow
        self._hang_up, meter.on_exhausted = meter.on_exhausted, session.end_over_budget
        return session

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        session, meter = self._session, current_meter()
        # A poll has been sent nothing yet, so it can be refused as a whole.
        told = (
            isinstance(error, Exception)
            and not session.channel.brief
            and (is_fault(error) or isinstance(error, StoreError | Refusal))
        )
        try:
            if error and told:
                session.end(refusal_for(error, "a session failed").code)
            session.end("token_expired" if session.scope.cancelled_caught else None)
        finally:
            self._sessions._remove(session, self._slot)
            meter.on_exhausted = None if meter.strain.exhausted else self._hang_up
        return told
