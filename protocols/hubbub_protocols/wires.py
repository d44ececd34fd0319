"""Framing. A wire is a codec and an envelope; viewers on the same wire share the same bytes."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

from .codecs import JSON, MSGPACK, Codec
from .deflate import Deflation


class Place(NamedTuple):
    """Where a batch leaves its viewers."""

    room: str
    cursor: str


CURSOR_SEPARATOR = "."
"""Between cursors, for a client that keeps one string for all of its rooms."""


class PlacedBatch(bytes):
    """A batch as it is sent, which still knows what it was made from."""

    payload: bytes
    place: Place

    @classmethod
    def of(cls, sent: bytes, payload: bytes, place: Place) -> Self:
        batch = cls(sent)
        batch.payload, batch.place = payload, place
        return batch


Envelope = Callable[[bytes, Place | None], bytes]


@dataclass(frozen=True, eq=False, slots=True)
class Wire:
    codec: Codec
    wrap: Envelope
    """Takes an encoded frame and, for a batch, its place."""
    heartbeat: bytes = b""
    deflation: Deflation | None = None

    def pack(self, frame: object) -> bytes:
        return self.wrap(self.codec.encode(frame), None)


@cache
def deflating(wire: Wire, deflation: Deflation | None) -> Wire:
    """Gives the one wire of WebSockets that have agreed on this."""
    return replace(wire, deflation=deflation) if deflation else wire


def deflate_frame(frame: bytes, deflation: Deflation, context: bytes) -> tuple[bytes, bytes]:
    """Deflates what `websocket_frame` made, and gives the context that it leaves."""
    payload = _payload_of(frame)
    sent = websocket_frame(frame[0] & 0xF | _DEFLATED, deflation.deflate(payload, context))
    if type(frame) is PlacedBatch:
        sent = PlacedBatch.of(sent, frame.payload, frame.place)
    return sent, deflation.context_after(payload)


def websocket_frame(opcode: int, payload: bytes) -> bytes:
    """A final, unmasked frame, as a server sends it (RFC 6455, section 5.2)."""
    size = len(payload)
    if size < 126:
        return struct.pack("!BB", 0x80 | opcode, size) + payload
    if size < 1 << 16:
        return struct.pack("!BBH", 0x80 | opcode, 126, size) + payload
    return struct.pack("!BBQ", 0x80 | opcode, 127, size) + payload


def unframe(frame: bytes) -> str | bytes:
    """The message in what `websocket_frame` made."""
    payload = _payload_of(frame)
    return payload.decode() if frame[0] & 0xF == TEXT else payload


def _payload_of(frame: bytes) -> bytes:
    return frame[{126: 4, 127: 10}.get(frame[1], 2) :]


def websocket_close(code: int) -> bytes:
    return websocket_frame(_CLOSE, struct.pack("!H", code))


def http_chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def sse_event(payload: bytes, event_id: str | None) -> bytes:
    # JSON has no raw CR or LF. These three break lines for many parsers though not for browsers.
    for separator, escape in _UNICODE_LINE_BREAKS:
        payload = payload.replace(separator, escape)
    if event_id is None:
        return b"data: %b\n\n" % payload
    return b"id: %b\ndata: %b\n\n" % (event_id.encode(), payload)


_UNICODE_LINE_BREAKS = [(chr(code).encode(), b"\\u%04x" % code) for code in (0x85, 0x2028, 0x2029)]
_SSE_COMMENT = b":\n\n"
TEXT, BINARY, _CLOSE, _PING = 0x1, 0x2, 0x8, 0x9
_DEFLATED = 0x40


def _websocket(codec: Codec, opcode: int) -> Wire:
    return Wire(codec, lambda payload, _: websocket_frame(opcode, payload), websocket_frame(_PING, b""))


def _sse(with_ids: bool, chunked: bool) -> Wire:
    finish = http_chunk if chunked else bytes

    def envelope(payload: bytes, place: Place | None) -> bytes:
        sent = finish(sse_event(payload, place.cursor if place and with_ids else None))
        return sent if with_ids or not place else PlacedBatch.of(sent, payload, place)

    return Wire(JSON, envelope, finish(_SSE_COMMENT))


BARE = {codec: Wire(codec, lambda payload, _: payload) for codec in (JSON, MSGPACK)}
WEBSOCKET = {JSON: _websocket(JSON, TEXT), MSGPACK: _websocket(MSGPACK, BINARY)}
SSE = {
    (with_ids, chunked): _sse(with_ids, chunked) for with_ids in (False, True) for chunked in (False, True)
}


class SseReader:
    """The client's half of a stream that a node wrote: bytes in, each event's data out."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, data: bytes) -> list[bytes]:
        *events, self._unfinished = (self._unfinished + data).split(b"\n\n")
        return [line[6:] for event in events for line in event.split(b"\n") if line.startswith(b"data: ")]
