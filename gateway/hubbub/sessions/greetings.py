"""Plugins' own frames for one viewer: as it joins a room, and whenever there is a note for its user."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from hubbub_protocols.frames import check_frame

from ..api.filters import subscriber_of
from ..api.viewers import Frame
from ..host.guard import Guard, PluginFailed
from ..host.notes import AT_ADDRESS, Note, Notes
from ..intake.dispatch import viewer_in
from ..tasks import Tasks
from .session import Session

KEPT_SECONDS = 60
KEPT_NOTES = 2000
KEPT_FOR_A_USER = 32
POLLERS_FOR_A_NOTE = 1000
ATTEMPTS = 3


@dataclass(eq=False, slots=True)
class _Kept:
    """A poller has no session between two polls, so a note waits for the next."""

    note: Note
    at: float
    given: set[tuple[float, str | None]] = field(default_factory=set)
    """A poller is known by when its session string was made."""


class Greetings:
    def __init__(self, notes: Notes, tasks: Tasks, now: Callable[[], float]) -> None:
        self._greeters = notes.greeters
        self._tasks = tasks
        self._now = now
        self._sessions: dict[str, list[Session]] = {}
        self._by_address: dict[str, list[Session]] | None = None
        """It is made only when a note needs it, so that joins do not pay for it."""
        self._kept: dict[str, deque[_Kept]] = {}
        self._by_age: deque[_Kept] = deque()
        notes.deliver = self._deliver

    def add(self, session: Session) -> None:
        self._sessions.setdefault(session.identity.user, []).append(session)
        self._by_address = None

    def remove(self, session: Session) -> None:
        (sessions := self._sessions[user := session.identity.user]).remove(session)
        self._by_address = None
        if not sessions:
            del self._sessions[user]

    async def on_join(self, session: Session, room: str) -> None:
        for greeter in self._greeters:
            await self._greet(greeter, session, room, again=False)

    async def on_return(self, poll: Session) -> None:
        """Gives a poll what this node has heard for its user since the last."""
        self._forget_old()
        for kept in [*self._kept.get(poll.identity.user, ()), *self._kept.get(_address_of(poll), ())]:
            if kept.at >= poll.opened_at:
                await self._greet_again(kept, poll, self._give(kept, poll))

    def _deliver(self, note: Note) -> None:
        self._by_age.append(kept := _Kept(note, self._now()))
        self._kept.setdefault(note.user, deque(maxlen=KEPT_FOR_A_USER)).append(kept)
        self._forget_old()
        for session in list(self._sessions_of(note.user)):
            if rooms := self._give(kept, session):
                self._tasks.spawn(self._greet_again, kept, session, rooms)

    def _sessions_of(self, addressee: str) -> list[Session]:
        if not addressee.startswith(AT_ADDRESS):
            return self._sessions.get(addressee, [])
        if self._by_address is None:
            self._by_address = {}
            for session in chain.from_iterable(self._sessions.values()):
                self._by_address.setdefault(_address_of(session), []).append(session)
        return self._by_address.get(addressee, [])

    def _give(self, kept: _Kept, session: Session) -> list[str]:
        """Sends the note's frame, or else returns the rooms in which the session is to be greeted again."""
        note = kept.note
        places: list[str | None] = [room for room in session.rooms if note.room in (None, room)]
        if note.frame and note.room is None:
            places = [None]
        if session.channel.brief:
            places = [place for place in places if (session.opened_at, place) not in kept.given]
            if len(kept.given) >= POLLERS_FOR_A_NOTE or session.ended:
                return []
        if not note.frame:
            return list(filter(None, places))
        if places:
            session.tell(note.frame)
            if session.channel.brief:
                kept.given.add((session.opened_at, places[0]))
        return []

    def _forget_old(self) -> None:
        by_age = self._by_age
        while by_age and (len(by_age) > KEPT_NOTES or by_age[0].at < self._now() - KEPT_SECONDS):
            oldest = by_age.popleft()
            if (notes := self._kept[oldest.note.user])[0] is oldest:
                notes.popleft()
            if not notes:
                del self._kept[oldest.note.user]

    async def _greet_again(self, kept: _Kept, session: Session, rooms: Iterable[str]) -> None:
        for room in rooms:
            for greeter in self._greeters:
                if greeter.name == kept.note.plugin:
                    await self._greet(greeter, session, room, again=True)
            # A poll that has ended meanwhile leaves the note for the next.
            if session.channel.brief and not session.ended:
                kept.given.add((session.opened_at, room))

    async def _greet(self, greeter: Guard, session: Session, room: str, *, again: bool) -> None:
        viewer = viewer_in(room, session.identity, session.address)
        with suppress(PluginFailed):
            # An answer that a later note has overtaken would reach the viewer last, and be wrong.
            for _ in range(ATTEMPTS):
                latest = self._latest(viewer.user)
                frame = await greeter.call(viewer.user, _frame_or_none, viewer, again)
                if latest is self._latest(viewer.user):
                    break
                again = True
            if frame and room in session.rooms:
                session.tell(frame | {"room": room})

    def _latest(self, user: str) -> _Kept | None:
        return notes[-1] if (notes := self._kept.get(user)) else None


def _address_of(session: Session) -> str:
    return AT_ADDRESS + subscriber_of(session.address)


def _frame_or_none(frame: Frame | None) -> dict[str, Any] | None:
    return None if frame is None else check_frame(frame)
