"""Reads a request's head, and writes the answers that need no framework."""

import re
import time
from collections.abc import Sized
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl
from wsgiref.handlers import format_date_time

import httptools

from hubbub_protocols.codecs import JSON
from hubbub_protocols.errors import Refusal
from hubbub_protocols.handshake import VERSION

from .connection import Connection
from .gate import Asking
from .http import retry_header

MAX_HEAD = 64 << 10
MAX_FIELDS = 1000
"""Once parsed, tiny headers and parameters take twenty times their size, for as long as a request waits."""
_HTTP2_PREFACE = b"PRI * HTTP/2"
_BLANK_LINE = re.compile(rb"\r?\n\r?\n")


class PlainGet(NamedTuple):
    """A GET in HTTP/1.1, with no body."""

    path: str
    asking: Asking
    keep_alive: bool
    is_upgrade: bool


class _Head:
    """What httptools calls."""

    def __init__(self) -> None:
        self.target = b""
        self.fields: list[tuple[bytes, bytes]] = []

    def on_url(self, part: bytes) -> None:
        self.target += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self.fields.append((name.lower(), value.strip()))


def find_head(received: bytes, peer: str) -> tuple[PlainGet | None, int] | None:
    """Gives the request, if it is a plain one, and the length of its head; or None if that is not whole."""
    if (end := _BLANK_LINE.search(received, 0, MAX_HEAD)) is None:
        return None
    if received.startswith(_HTTP2_PREFACE):
        return None, 0
    return _parse(received[: end.end()], peer), end.end()


async def read_head(connection: Connection, peer: str) -> tuple[PlainGet | None, int] | None:
    """Waits until `find_head` has an answer. All that was read is put back."""
    received, searched = bytearray(), 0
    while not _BLANK_LINE.search(received, searched, MAX_HEAD):
        if len(received) >= MAX_HEAD:
            raise Refusal("too_large", f"a request head is at most {MAX_HEAD} bytes", status=431)
        if received and not received[:1].isalpha():
            raise _malformed()
        searched = max(0, len(received) - 3)
        if not (data := await connection.receive_some(4096)):
            raise Refusal("bad_request", "the connection ended before a request")
        received += data
    connection.unread(bytes(received))
    return find_head(connection.unread_bytes, peer)


def _parse(raw: bytes, peer: str) -> PlainGet | None:
    head = _Head()
    parser = httptools.HttpRequestParser(head)
    try:
        parser.feed_data(raw)
    except httptools.HttpParserUpgrade:
        pass
    except httptools.HttpParserError:
        raise _malformed() from None
    if refusal := refusal_of_fields(head.fields, head.target):
        raise refusal
    if (parser.get_method(), parser.get_http_version()) != (b"GET", "1.1") or not head.target.isascii():
        return None
    path, _, query = head.target.decode().partition("?")
    asking = Asking.of(peer, head.fields, parse_qsl(query))
    headers = asking.headers
    if "host" not in headers:
        raise _malformed()
    if "transfer-encoding" in headers or headers.get("content-length", "0") != "0":
        return None
    keep_alive = "close" not in headers.get("connection", "").lower()
    return PlainGet(path, asking, keep_alive, "websocket" in headers.get("upgrade", "").lower())


def refusal_of_fields(headers: Sized, query: bytes) -> Refusal | None:
    if len(headers) + query.count(b"&") <= MAX_FIELDS:
        return None
    return Refusal("too_large", f"a request has at most {MAX_FIELDS} headers and parameters", status=431)


def _malformed() -> Refusal:
    return Refusal("bad_request", "this is not well-formed HTTP")


def response_head(status: int, headers: dict[str, str]) -> bytes:
    dated = {"Date": format_date_time(time.time()), **headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in dated.items())
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{lines}\r\n".encode("latin-1")


def response(status: int, body: bytes, headers: dict[str, str]) -> bytes:
    return response_head(status, headers | {"Content-Length": str(len(body))}) + body


def refusal_response(refusal: Refusal, headers: dict[str, str]) -> bytes:
    headers = {"Content-Type": JSON.media_type, **headers, **retry_header(refusal)}
    if refusal.status == HTTPStatus.UPGRADE_REQUIRED:
        headers["Sec-WebSocket-Version"] = VERSION
    return response(refusal.status, JSON.encode(refusal.body()), headers)
