"""Those who speak, and what the node answered them."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

import msgspec

from .connection import Endpoint
from .framing import Splitter
from .meter import Meter, Schedule
from .reactor import Reactor
from .viewers import WebSocketViewer

MAX_UNSENT_BYTES = 256 << 10
LINES_PER_TURN = 200
_FRAMES = msgspec.json.Decoder(dict[str, Any])


@dataclass
class Receipts:
    sent: int = 0
    unsent: int = 0
    """Their sender had lost its connection, or the node had stopped reading it."""
    accepted: Counter[str] = field(default_factory=Counter)
    """By room."""
    rejected: Counter[str] = field(default_factory=Counter)
    held: Counter[str] = field(default_factory=Counter)

    @property
    def unanswered(self) -> int:
        return self.sent - self.accepted.total() - self.rejected.total() - self.held.total()

    def add(self, other: "Receipts") -> None:
        self.sent += other.sent
        self.unsent += other.unsent
        self.accepted += other.accepted
        self.rejected += other.rejected
        self.held += other.held


class Sender(WebSocketViewer):
    """It joins no room, and so takes no viewer's seat."""

    def __init__(
        self, reactor: Reactor, endpoint: Endpoint, meter: Meter, token: str, receipts: Receipts
    ) -> None:
        super().__init__(reactor, endpoint, meter, "", token)
        self._receipts = receipts
        self._rooms_by_ref: dict[str, str] = {}

    def query(self) -> str:
        return urlencode({"token": self.token})

    def send(self, room: str, ref: str, text: str, **fields: object) -> None:
        if self.ended or len(self.unsent) > MAX_UNSENT_BYTES:
            self._receipts.unsent += 1
            return
        self._receipts.sent += 1
        self._rooms_by_ref[ref] = room
        self.say(msgspec.json.encode({"op": "send", "room": room, "ref": ref, "text": text, **fields}))

    def take(self, data: bytes, split: Splitter) -> None:
        payload, self._unread, reply = split(data)
        self.write(reply)
        for frame in _FRAMES.decode_lines(payload):
            if frame.get("type") == "hello" and not self.joined:
                self.joined = True
                self.on_answer(self)
            elif frame.get("type") == "bye":
                self.on_broken(frame["reason"])
            elif (room := self._rooms_by_ref.pop(frame.get("ref", ""), None)) is None:
                continue
            elif frame.get("status") == "accepted":
                self._receipts.accepted[room] += 1
            else:
                verdicts = self._receipts.held if frame.get("status") == "held" else self._receipts.rejected
                verdicts[frame.get("reason") or frame.get("error", "unknown")] += 1


def speak_on_schedule(reactor: Reactor, schedule: Schedule, lines: int, speak: Callable[[int], None]) -> None:
    """Calls `speak` with each line's number when it is due, whether or not the node is keeping up."""
    spoken = 0

    def speak_due() -> None:
        nonlocal spoken
        now, stop = time.monotonic(), min(lines, spoken + LINES_PER_TURN)
        while spoken < stop and schedule.due(spoken) <= now:
            speak(spoken)
            spoken += 1
        if spoken < lines:
            reactor.call_at(max(schedule.due(spoken), now), speak_due)

    reactor.call_at(schedule.start, speak_due)
