"""What the views for viewers need of Quart's requests and responses."""

import math
import re
from typing import Any

import quart
from quart.wrappers.base import BaseRequestWebsocket

from hubbub_protocols.codecs import JSON, MSGPACK, Codec
from hubbub_protocols.errors import Refusal

from .connection import Connection
from .gate import Asking

# There are no cookies, so this grants nothing. A client with `withCredentials` needs it.
WITH_CREDENTIALS = {"Access-Control-Allow-Credentials": "true"}


def state_of(request: BaseRequestWebsocket) -> dict[str, Any]:
    return request.scope["state"]


def connection_of(request: BaseRequestWebsocket) -> Connection:
    connection: Connection = state_of(request)["connection"]
    return connection


def asking_of(request: BaseRequestWebsocket) -> Asking:
    asking = Asking.of(state_of(request)["peer"], request.scope["headers"], [*request.args.items(multi=True)])
    # HTTP/1.0 closes anyway. Saying so is the only mark that a bare `proxy_pass` of nginx leaves.
    if request.http_version == "1.0" and asking.headers.get("connection") == "close":
        asking.headers.setdefault("via", "1.0 unnamed")
    return asking


def accepted_codec(asking: Asking) -> Codec:
    return MSGPACK if MSGPACK.media_type in asking.headers.get("accept", "") else JSON


def body_codec() -> Codec:
    """Anything else is JSON, so a page can send `text/plain` and save the preflight."""
    return MSGPACK if quart.request.mimetype == MSGPACK.media_type else JSON


def respond(body: bytes, codec: Codec = JSON, status: int = 200) -> quart.Response:
    return quart.current_app.response_class(body, status, content_type=codec.media_type)


def read_stamp() -> int:
    after = quart.request.args.get("after") or "0"
    if not re.fullmatch("[0-9]{1,17}", after):
        raise Refusal("bad_request", "`after` is the `next` of an earlier answer")
    return int(after)


def only_get() -> None:
    """Flask lets HEAD into every GET view, where it would open a session that no one reads."""
    if quart.request.method != "GET":
        quart.abort(405)


def retry_header(refusal: Refusal) -> dict[str, str]:
    delay = refusal.details.get("retry_after")
    return {} if delay is None else {"Retry-After": str(math.ceil(delay))}


def common_headers(origin: str | None) -> dict[str, str]:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "Vary": "Origin"}
    # Another origin gets nothing but its refusal, and a page can only act on what it may read.
    if origin:
        headers["Access-Control-Allow-Origin"] = headers["Timing-Allow-Origin"] = origin
    return headers
