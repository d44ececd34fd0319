"""Turns one room's log and journal into rows, in the order in which things happened. No I/O."""

import heapq
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from hubbub import LoggedEvent, LogPage

from .items import GAP, Row, gap_row, make_row, row_of_event

SECOND = 1_000_000
RESEATING = 10 * SECOND
"""A viewer whose seat has only vanished is given this long, since its node may be putting it back."""
_read_items = msgspec.json.Decoder(list[dict[str, Any]]).decode


class Place(msgspec.Struct, frozen=True, array_like=True):
    """How far a log or journal has been read, and the stamp of the last event."""

    position: str | None = None
    stamp: int = 0


class Leaving(NamedTuple):
    due: int
    since: int


@dataclass(frozen=True, slots=True)
class Reading:
    """What was read of a room, in this order: `viewers`, the journal, the log, and the journal again."""

    now: int
    """This is the store's time before any of it."""
    log: LogPage
    journal: LogPage
    seen_first: int
    """This is the last stamp in the first look at the journal."""
    viewers: Collection[str] | None = None
    written: bool = False

    @property
    def has_more(self) -> bool:
        return self.log.more or self.journal.more


@dataclass(slots=True)
class Room:
    name: str
    log: Place = field(default_factory=Place)
    journal: Place = field(default_factory=Place)
    viewers: set[str] = field(default_factory=set)
    leaving: dict[str, Leaving] = field(default_factory=dict)
    """These viewers have no seat. One who is seated again in time has never left."""
    changed: set[str] = field(default_factory=set)
    """These users have changed since the room was last stored."""
    in_doubt: bool = False
    """Whether `viewers` must be compared with the store's."""
    _departures: list[tuple[Leaving, str]] = field(default_factory=list)

    @property
    def next_departure(self) -> float:
        return self._departures[0][0].due if self._departures else math.inf

    @property
    def is_empty(self) -> bool:
        return not (self.log.position or self.journal.position or self.viewers or self.in_doubt)

    def advance(self, reading: Reading, grace: int, retention: int) -> tuple[list[Row], bool]:
        """Returns the new rows, and whether that was all. Times are in microseconds."""
        log, journal = reading.log, reading.journal
        lost = log.lost or journal.lost or self._has_vanished(reading, retention)
        rows = [gap_row(self.name)] if lost else []
        horizon = math.inf if lost else _horizon(reading)
        events, self.log = _up_to(horizon, log, self.log)
        entries, self.journal = _up_to(horizon, journal, self.journal)
        # The backend may have acted on a restored line already, or never have heard of it.
        fresh = [each for each in events if not each.restored]
        if len(fresh) < len(events) and not lost:
            rows.append(gap_row(self.name))
        merged = heapq.merge(
            ((each, False) for each in fresh), ((each, True) for each in entries), key=_stamp
        )
        mentioned: set[str] = set()
        for logged, is_entry in merged:
            if self._departures:
                rows += self._depart(logged.stamp)
            if is_entry:
                rows += self._apply(logged, grace, mentioned)
            elif row := row_of_event(self.name, logged):
                rows.append(row)
        if not reading.has_more and reading.viewers is not None:
            rows += self._reconcile(reading.viewers, mentioned, reading.now, max(grace, RESEATING))
        if not reading.has_more:
            rows += self._depart(reading.now)
        self.in_doubt |= lost and reading.viewers is None
        held_back = len(events) + len(entries) < len(log.events) + len(journal.events)
        return rows, not (reading.has_more or held_back or self.in_doubt)

    def _has_vanished(self, reading: Reading, retention: int) -> bool:
        """A whole log or journal can be evicted, and leave no sign of what it held."""
        log, journal, recent = reading.log, reading.journal, reading.now - 0.9 * retention
        if reading.written and log.absent and (journal.absent or self.log.position):
            return True
        return (log.absent and self.log.stamp > recent) or (journal.absent and self.journal.stamp > recent)

    def _apply(self, entry: LoggedEvent, grace: int, mentioned: set[str]) -> Iterator[Row]:
        for item in _read_items(entry.json):
            if (kind := item["type"]) == "join":
                mentioned.add(item["user"])
                yield from self._join(item["user"], entry.stamp)
            elif kind == "leave":
                mentioned.add(item["user"])
                self.begin_leaving(item["user"], Leaving(entry.stamp + grace, entry.stamp))
            elif kind == GAP:
                yield gap_row(self.name)
            else:
                yield make_row(kind, self.name, entry.stamp, item["id"], item)

    def _join(self, user: str, stamp: int) -> Iterator[Row]:
        self.changed.add(user)
        self.leaving.pop(user, None)
        if user not in self.viewers:
            if not self.viewers:
                yield make_row("room_open", self.name, stamp, str(stamp))
            self.viewers.add(user)
            yield make_row("join", self.name, stamp, f"{stamp} {user}", {"user": user})

    def begin_leaving(self, user: str, leaving: Leaving) -> None:
        if user in self.viewers and user not in self.leaving:
            self.changed.add(user)
            self.leaving[user] = leaving
            heapq.heappush(self._departures, (leaving, user))

    def _depart(self, now: int) -> Iterator[Row]:
        while self.next_departure < now:
            leaving, user = heapq.heappop(self._departures)
            if self.leaving.get(user) == leaving:
                del self.leaving[user]
                self.viewers.remove(user)
                self.changed.add(user)
                due, fields = leaving.due, {"at": leaving.since // 1000}
                yield make_row("leave", self.name, due, f"{leaving.since} {user}", fields | {"user": user})
                if not self.viewers:
                    yield make_row("room_close", self.name, due, str(leaving.since), fields)

    def _reconcile(self, seated: Collection[str], mentioned: set[str], now: int, grace: int) -> Iterator[Row]:
        """The journal was read after the list, so it has the last word on those whom it mentions."""
        self.in_doubt = False
        for user in self.viewers.difference(seated, mentioned):
            self.begin_leaving(user, Leaving(now + grace, now))
        unseen = sorted(set(seated) - mentioned - (self.viewers - self.leaving.keys()))
        if not self.viewers.issuperset(unseen):
            yield gap_row(self.name)  # others may have come and gone unseen too
        for user in unseen:
            yield from self._join(user, now)


def last_stamp(page: LogPage) -> int:
    return page.events[-1].stamp if page.events else 0


def _stamp(pair: tuple[LoggedEvent, bool]) -> int:
    return pair[0].stamp


def _horizon(reading: Reading) -> int:
    """Up to this stamp, both the log and the journal have been read in full."""
    both_read = max(reading.seen_first, last_stamp(reading.log))
    return min([both_read, *(last_stamp(page) for page in (reading.log, reading.journal) if page.more)])


def _up_to(horizon: float, page: LogPage, before: Place) -> tuple[list[LoggedEvent], Place]:
    if page.absent:
        return [], Place()
    if last_stamp(page) <= horizon:
        return page.events, Place(page.position, last_stamp(page) or before.stamp)
    events = [event for event in page.events if event.stamp <= horizon]
    return events, Place(events[-1].position, events[-1].stamp) if events else before
