"""The server's half of a WebSocket opening handshake (RFC 6455, section 4.2)."""

import base64
import hashlib
import re
from collections.abc import Mapping
from typing import NamedTuple

from .codecs import MSGPACK_SUBPROTOCOL
from .deflate import Agreement, agree
from .errors import Refusal

VERSION = "13"
_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
_KEY = re.compile(r"[A-Za-z0-9+/]{22}==")
_ACCEPT = (
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    "Sec-WebSocket-Accept: {}\r\n{}\r\n"
)


class Accepted(NamedTuple):
    response: bytes
    msgpack: bool
    deflate: Agreement | None


def accept(headers: Mapping[str, str], *, may_deflate: bool = False) -> Accepted:
    """Answers a GET with these headers, which are named in lower case."""
    key, connection = headers.get("sec-websocket-key", ""), headers.get("connection", "").lower()
    if (
        headers.get("upgrade", "").lower() != "websocket"
        or not (connection.isascii() and "upgrade" in _tokens(connection))
        or not _KEY.fullmatch(key)
    ):
        raise Refusal("bad_request", "this is not a handshake for a WebSocket")
    if headers.get("sec-websocket-version") != VERSION:
        raise Refusal("bad_request", f"only version {VERSION} of WebSocket is spoken", status=426)
    digest = hashlib.sha1((key + _GUID).encode(), usedforsecurity=False).digest()
    msgpack = MSGPACK_SUBPROTOCOL in _tokens(headers.get("sec-websocket-protocol", ""))
    offers = headers.get("sec-websocket-extensions")
    deflate = agree(offers) if offers and may_deflate else None
    more = f"Sec-WebSocket-Protocol: {MSGPACK_SUBPROTOCOL}\r\n" * msgpack
    more += f"Sec-WebSocket-Extensions: {deflate.answer}\r\n" if deflate else ""
    return Accepted(_ACCEPT.format(base64.b64encode(digest).decode(), more).encode(), msgpack, deflate)


def _tokens(value: str) -> list[str]:
    return [token.strip(" \t") for token in value.split(",")]
