"""The server's half of Socket.IO v5, over Engine.IO's messages.

- A packet is `TYPE[ATTACHMENTS-][/NAMESPACE,][ACK ID][JSON]`, and then its attachments, a message each.
- A namespace is connected from the server's CONNECT until either side's DISCONNECT.
- What comes for a namespace that is not connected is dropped, since it may have crossed our DISCONNECT.
"""

import json
import re
from enum import IntEnum
from typing import Any

import msgspec

from .codecs import JSON, Undecodable
from .engineio import PeerError

MAIN = "/"
MAX_ATTACHMENTS = 10
MAX_DEPTH = 32
_HEAD = re.compile(r"([0-4]|[56](?=([0-9]{1,9})-))(?(2)[0-9]+-)(?:(/[^,]{0,255})(?:,|\Z))?([0-9]{1,16})?")


class Kind(IntEnum):
    CONNECT = 0
    DISCONNECT = 1
    EVENT = 2
    ACK = 3
    CONNECT_ERROR = 4


_BINARY = 3
"""Added to EVENT and ACK when they have attachments."""


class Packet(msgspec.Struct):
    """`data` may hold bytes."""

    kind: Kind
    data: Any = None
    namespace: str = MAIN
    ack: int | None = None
    flaw: str | None = None
    """Why its JSON was not strictly valid. `data` is then only good for addressing a refusal."""


def encode(packet: Packet) -> list[str | bytes]:
    attachments: list[bytes] = []
    body = "" if packet.data is None else JSON.encode(_detach(packet.data, attachments)).decode()
    kind = f"{packet.kind + _BINARY}{len(attachments)}-" if attachments else f"{packet.kind:d}"
    namespace = "" if packet.namespace == MAIN else f"{packet.namespace},"
    return [f"{kind}{namespace}{'' if packet.ack is None else packet.ack}{body}", *attachments]


class Connection(msgspec.Struct):
    """All of its state can be encoded, for another node to go on from."""

    max_bytes: int
    """Of one packet, with its attachments."""
    connected: set[str] = set()
    _waiting: str = ""
    """A packet that awaits attachments. Decoded, it could take seventy times the memory."""
    _attachments: list[bytes] = []
    _awaited: int = 0
    _size: int = 0

    def receive(self, message: str | bytes) -> Packet | None:
        """A packet for the application, once it is whole. Raises PeerError."""
        if isinstance(message, str) == bool(self._awaited):
            raise PeerError("an attachment is missing, or was not announced")
        self._size = len(message) + (self._size if self._awaited else 0)
        if self._size > self.max_bytes:
            raise PeerError(f"a packet is at most {self.max_bytes} bytes")
        if isinstance(message, str):
            packet, self._awaited = _parse(message)
            if self._awaited:
                self._waiting = message
                return None
        else:
            self._attachments.append(message)
            self._awaited -= 1
            if self._awaited:
                return None
            packet, _ = _parse(self._waiting)
            packet.data = _attach(packet.data, self._attachments, MAX_DEPTH)
            self._waiting, self._attachments = "", []
        if (packet.kind is Kind.CONNECT) == (packet.namespace in self.connected):
            return None
        self._note(packet, Kind.DISCONNECT)
        return packet

    def send(self, packet: Packet) -> list[str | bytes]:
        self._note(packet, packet.kind)
        return encode(packet)

    def _note(self, packet: Packet, if_kind: Kind) -> None:
        if packet.kind is if_kind is Kind.CONNECT:
            self.connected.add(packet.namespace)
        elif packet.kind is if_kind is Kind.DISCONNECT:
            self.connected.discard(packet.namespace)


def _parse(text: str) -> tuple[Packet, int]:
    if not (head := _HEAD.match(text)):
        raise PeerError("this is no packet")
    number, attachments, namespace, ack = head.groups()
    kind = Kind(int(number) - _BINARY * bool(attachments))
    if attachments and not 0 < int(attachments) <= MAX_ATTACHMENTS:
        raise PeerError(f"a packet has 1-{MAX_ATTACHMENTS} attachments")
    data, flaw = _decode(body) if (body := text[head.end() :]) else (None, None)
    match kind, data, ack:
        case (
            (Kind.CONNECT, dict() | None, None)
            | (Kind.DISCONNECT, None, None)
            | (Kind.EVENT, [str() | int(), *_], _)
            | (Kind.ACK, list(), str())
        ):
            packet = Packet(kind, data, namespace or MAIN, int(ack) if ack else None, flaw)
            return packet, int(attachments or 0)
    raise PeerError(f"this is no {kind.name} that a client sends")


def _decode(body: str) -> tuple[Any, str | None]:
    """Stock clients write half an emoji, or NaN, if they are given one. That must not cost them the link."""
    try:
        return JSON.decode(body), None
    except Undecodable as error:
        flaw = str(error)
    try:
        lenient = json.loads(body, parse_constant=lambda _: None, parse_float=lambda _: None)
        return JSON.decode(json.dumps(lenient, ensure_ascii=False).encode(errors="replace")), flaw
    except (ValueError, RecursionError):
        raise PeerError(flaw) from None


def _detach(value: Any, attachments: list[bytes]) -> Any:
    if isinstance(value, bytes):
        attachments.append(value)
        return {"_placeholder": True, "num": len(attachments) - 1}
    if isinstance(value, dict):
        return {key: _detach(item, attachments) for key, item in value.items()}
    return [_detach(item, attachments) for item in value] if isinstance(value, list) else value


def _attach(value: Any, attachments: list[bytes], depth: int) -> Any:
    match value:
        case {"_placeholder": True, "num": int(number)} if 0 <= number < len(attachments):
            return attachments[number]
        case {"_placeholder": True}:
            raise PeerError("a placeholder names no attachment")
        case dict() | list() if not depth:
            raise PeerError(f"a packet with attachments is nested at most {MAX_DEPTH} deep")
        case dict():
            return {key: _attach(item, attachments, depth - 1) for key, item in value.items()}
        case list():
            return [_attach(item, attachments, depth - 1) for item in value]
    return value
