"""The server's half of Engine.IO v4. Times are the caller's, in seconds.

A session is on one transport. On WebSocket it only has a `Heartbeat`. On polling it is a `Polling`:

    POLLING --claim--> CLAIMED --probe--> PROBED --upgrade--> UPGRADED
       ^------------------+------------------+   (abandoned, or past its deadline)

From any of the first three it may be CLOSED, after which one more poll can fetch what was left.
"""

import binascii
from base64 import b64decode, b64encode
from collections import deque
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import msgspec

from .wires import BINARY, TEXT, websocket_frame

VERSION = "4"
MAX_PAYLOAD = 1_000_000
MAX_PACKETS = 10_000
OPEN, CLOSE, PING, PONG, MESSAGE, UPGRADE, NOOP = "0123456"
PROBE = "probe"
_SEPARATOR = b"\x1e"


class PeerError(Exception):
    """The client has broken the protocol, and its session ends."""


class Packet(NamedTuple):
    kind: str
    data: str | bytes = ""


def parse_packet(frame: str | bytes) -> Packet:
    """From a WebSocket message."""
    if isinstance(frame, bytes):
        return Packet(MESSAGE, frame)
    if not frame or frame[0] not in (CLOSE, PING, PONG, MESSAGE, UPGRADE, NOOP):
        raise PeerError("this is no packet that a client sends")
    return Packet(frame[0], frame[1:])


def parse_payload(body: bytes) -> list[Packet]:
    """From a POST."""
    if body.count(_SEPARATOR) >= MAX_PACKETS:
        raise PeerError(f"a POST holds at most {MAX_PACKETS} packets")
    try:
        return [
            parse_packet(b64decode(part[1:], validate=True) if part[:1] == b"b" else part.decode())
            for part in body.split(_SEPARATOR)
        ]
    except (binascii.Error, UnicodeDecodeError):
        raise PeerError("a packet is neither UTF-8 nor Base64") from None


def encode_message(data: str | bytes) -> bytes:
    """As polling carries it."""
    return b"b" + b64encode(data) if isinstance(data, bytes) else (MESSAGE + data).encode()


def as_websocket_frame(packet: bytes) -> bytes:
    """Of a packet as polling carries it."""
    if packet[:1] == b"b":
        return websocket_frame(BINARY, b64decode(packet[1:]))
    return websocket_frame(TEXT, packet)


class Timing(NamedTuple):
    interval: float
    timeout: float


def encode_open(sid: str, timing: Timing, *, may_upgrade: bool) -> bytes:
    fields = {
        "sid": sid,
        "upgrades": ["websocket"] * may_upgrade,
        "pingInterval": round(timing.interval * 1000),
        "pingTimeout": round(timing.timeout * 1000),
        "maxPayload": MAX_PAYLOAD,
    }
    return OPEN.encode() + msgspec.json.encode(fields)


class Heartbeat:
    __slots__ = ("_due", "_timing", "_unanswered")

    def __init__(self, timing: Timing, now: float) -> None:
        self._timing = timing
        self._due = now + timing.interval
        """Of the next ping, or of the one that is unanswered."""
        self._unanswered = False

    def is_dead(self, now: float) -> bool:
        return now >= self._due + self._timing.timeout

    def should_ping(self, now: float) -> bool:
        """True once for each ping."""
        if due := not self._unanswered and now >= self._due:
            self._unanswered = True
        return due

    def pong(self, now: float) -> None:
        if self._unanswered:
            self._unanswered, self._due = False, now + self._timing.interval


class State(Enum):
    POLLING = auto()
    CLAIMED = auto()
    PROBED = auto()
    UPGRADED = auto()
    CLOSED = auto()


@dataclass(slots=True)
class Polling:
    packets: deque[bytes]
    size: int = 0
    polled: bool = False
    """Whether a poll is open."""
    posted: bool = False
    _state: State = State.POLLING
    _upgrade_by: float = 0

    def state(self, now: float) -> State:
        if self._state in (State.CLAIMED, State.PROBED) and now >= self._upgrade_by:
            self._state = State.POLLING
        return self._state

    def push(self, packet: bytes) -> None:
        self.packets.append(packet)
        self.size += len(packet)

    def begin_poll(self) -> None:
        if self.polled:
            raise PeerError("two polls are open")
        self.polled = True

    def end_poll(self, most: int) -> bytes:
        """A poll's answer: up to `most` packets, and nearly always under `MAX_PAYLOAD` bytes."""
        taken: list[bytes] = []
        size = 0
        while self.packets and len(taken) < most and size < MAX_PAYLOAD // 2:
            taken.append(self.packets.popleft())
            size += len(taken[-1])
        self.size -= size
        self.polled = False
        return _SEPARATOR.join(taken) or NOOP.encode()

    def begin_post(self) -> None:
        if self.posted:
            raise PeerError("two POSTs are open")
        self.posted = True

    def claim(self, now: float, patience: float) -> bool:
        """A WebSocket has come with this session's id. Like the next two, False refuses only that socket."""
        if moved := self._move(now, State.POLLING, State.CLAIMED):
            self._upgrade_by = now + patience
        return moved

    def probe(self, now: float) -> bool:
        return self._move(now, State.CLAIMED, State.PROBED)

    def upgrade(self, now: float) -> bool:
        return self._move(now, State.PROBED, State.UPGRADED)

    def abandon_upgrade(self) -> None:
        self._upgrade_by = float("-inf")

    def close(self) -> None:
        if self._state is not State.UPGRADED:
            self._state = State.CLOSED

    def _move(self, now: float, source: State, target: State) -> bool:
        if moved := self.state(now) is source:
            self._state = target
        return moved
