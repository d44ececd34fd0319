"""How far one filter has judged one room. No I/O and no clock."""

import random
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from ...api.logs import LogPage

FIRST_PAUSE = 0.5
LONGEST_PAUSE = 8
OWN_FAILURES = 6
"""A line is itself to blame once it has failed this often with an answer to some other line in between."""
FEW_FAILURES = 50
MOST_PAGES = 10


class Chat(msgspec.Struct):
    """It has what a filter is shown, and passes over any field that a newer release has added."""

    id: str
    at: int
    user: str
    text: str
    name: str = ""
    roles: frozenset[str] = frozenset()
    data: dict[str, Any] | None = None
    profile: dict[str, Any] | None = None


_decode_chat = msgspec.json.Decoder(Chat).decode


class Line(NamedTuple):
    chat: Chat
    stamp: int
    position: str


class Failures(msgspec.Struct, array_like=True):
    """Its times are Unix seconds."""

    first_at: float
    last_at: float
    retry_at: float = 0
    count: int = 0
    own: int = 0


class Progress(msgspec.Struct, omit_defaults=True, kw_only=True):
    """All is judged up to `position`, and so is what `done` names, so one slow line holds up no other."""

    format: Literal[1]
    position: str | None = None
    done: set[str] = set()
    failures: dict[str, Failures] = {}
    told: int = -1
    """This many trimmed entries behind `position` have been reported, or -1 if no loss has."""
    answered_at: float = 0
    """This is when any node last had an answer for one of the room's lines."""

    @property
    def pages(self) -> int:
        """Each retry of a few lines reads a page further, or they would hold up all beyond the first.

        Answers to those further lines are also what shows that the few are to blame.
        """
        if len(self.failures) > FEW_FAILURES:
            return 1
        return min(1 + max((each.count for each in self.failures.values()), default=0), MOST_PAGES)

    def waiting(self, lines: Sequence[Line]) -> list[Line]:
        return [line for line in lines if line.chat.id not in self.done]

    def retry_at(self, line: Line) -> float:
        return failures.retry_at if (failures := self.failures.get(line.chat.id)) else 0

    def fail(self, line: Line, now: float, answered_at: float, patience: float) -> bool:
        """Notes a failure, and says whether to give the line up. The filter last `answered_at` any line."""
        failures = self.failures.setdefault(line.chat.id, Failures(now, now))
        failures.own += max(answered_at, self.answered_at) > failures.last_at
        # Lines that keep in step would leave an open breaker's one call to the same line each time.
        pause = min(FIRST_PAUSE * 2 ** min(failures.count, 10), LONGEST_PAUSE) * random.uniform(0.5, 1)
        failures.last_at, failures.retry_at, failures.count = now, now + pause, failures.count + 1
        return failures.own >= OWN_FAILURES or now - failures.first_at >= patience

    def take_loss(self, page: LogPage) -> int | None:
        """Counts the entries that are newly missing, with 0 for an unknown number, or gives None."""
        if not page.lost or page.trimmed <= self.told:
            return None
        missed, self.told = page.trimmed - max(self.told, 0), page.trimmed
        return missed

    def advance(self, page: LogPage, lines: Sequence[Line]) -> None:
        """Moves past those of the page's lines that have no unjudged one before them."""
        first = next((index for index, line in enumerate(lines) if line.chat.id not in self.done), None)
        if first != 0:
            self.position, self.told = page.position if first is None else lines[first - 1].position, -1
        ahead = set() if first is None else {line.chat.id for line in lines[first:]}
        if page.more and not page.lost:  # an earlier turn may have read further
            ahead |= (self.done | self.failures.keys()) - {line.chat.id for line in lines}
        self.done &= ahead
        self.failures = {id_: self.failures[id_] for id_ in (ahead - self.done) & self.failures.keys()}


def lines_of(page: LogPage, since: int) -> list[Line]:
    """Lists the chat from the stamp `since` on."""
    return [
        Line(_decode_chat(event.json), event.stamp, event.position)
        for event in page.events
        if event.stamp >= since and event.json.startswith(b'{"kind":"chat"')
    ]
