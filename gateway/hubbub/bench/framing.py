"""Just enough of HTTP, WebSocket and SSE to tell whole frames from the rest. Bad bytes raise ValueError."""

import re
from collections.abc import Callable
from typing import NamedTuple

from hubbub_protocols.wires import http_chunk, websocket_frame

TEXT, CLOSE, PING, PONG = 0x1, 0x8, 0x9, 0xA
_LENGTH = re.compile(rb"\ncontent-length: *(\d+)")


class Split(NamedTuple):
    payload: bytes
    """Whole frames, with a newline between them."""
    rest: bytes
    """To be put before the next read."""
    reply: bytes = b""


Splitter = Callable[[bytes], Split]


class Response(NamedTuple):
    status: int
    chunked: bool
    body: bytes
    whole: bool


def client_frame(payload: bytes, opcode: int = TEXT) -> bytes:
    """Its mask is zero, which leaves the payload as it is."""
    head = websocket_frame(opcode, payload)[: -len(payload) or None]
    return bytes((head[0], head[1] | 0x80)) + head[2:] + bytes(4) + payload


def split_websocket(data: bytes) -> Split:
    parts, reply, start = [], b"", 0
    while start + 2 <= len(data):
        first, size, body = data[start], data[start + 1], start + 2
        if size >= 126:
            body += 2 if size == 126 else 8
            size = int.from_bytes(data[start + 2 : body])
        if body + size > len(data):
            break
        start = body + size
        if first & 0xF == PING:
            reply += client_frame(data[body:start], PONG)
        elif first & 0xF < CLOSE:
            parts.append(data[body:start])
    return Split(b"\n".join(parts), data[start:], reply)


def split_events(data: bytes) -> Split:
    whole, _, rest = data.rpartition(b"\n\n")
    return Split(whole, rest)


def split_chunked_events(data: bytes) -> Split:
    body, rest, _ = _dechunk(data)
    whole, unfinished, _ = split_events(body)
    # A proxy may end a chunk within an event.
    return Split(whole, http_chunk(unfinished) + rest if unfinished else rest)


def split_nothing(data: bytes) -> Split:
    return Split(data, b"")


def read_response(data: bytes) -> Response | None:
    """None until the head is in. The body is still in chunks unless it is whole."""
    head, found, body = data.partition(b"\r\n\r\n")
    if not found:
        return None
    head, status = head.lower(), int(head[9:12])
    if b"\ntransfer-encoding: chunked" in head:
        content, _, ended = _dechunk(body)
        return Response(status, not ended, content if ended else body, ended)
    length = _LENGTH.search(head)
    return Response(status, False, body, length is not None and len(body) >= int(length[1]))


def _dechunk(data: bytes) -> tuple[bytes, bytes, bool]:
    """The content of the whole chunks, what follows them, and whether the last chunk was among them."""
    parts, start, size = [], 0, None
    while (line_end := data.find(b"\r\n", start)) >= 0:
        stop = line_end + 2 + abs(int(data[start:line_end], 16))
        if stop + 2 > len(data):
            break
        parts.append(data[line_end + 2 : stop])
        start, size = stop + 2, len(parts[-1])
    return b"".join(parts), data[start:], size == 0
