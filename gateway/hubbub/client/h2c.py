"""Asks for an upgrade to HTTP/2 as `curl --http2` does, to see how far a proxy lets that go."""

import json
from typing import Any

import httpcore
import httpx
from h2.connection import H2Connection
from h2.events import DataReceived, StreamEnded
from h2.exceptions import H2Error

MAX_BYTES = 1 << 16
_SECOND_STREAM = 3


async def ask_through_h2c(http: httpx.AsyncClient, url: str) -> Any:
    """The JSON answer to a GET that is made after the upgrade, or None if there is no such way in."""
    connection = H2Connection()
    settings = connection.initiate_upgrade_connection() or b""
    headers = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": settings.decode()}
    try:
        async with http.stream("GET", url, headers=headers) as response:
            if response.status_code != 101:
                return None
            return await _ask(connection, response.extensions["network_stream"], response.url)
    except (H2Error, httpcore.NetworkError, httpx.RemoteProtocolError):
        return None


async def _ask(connection: H2Connection, stream: httpcore.AsyncNetworkStream, url: httpx.URL) -> Any:
    target = {":scheme": "http", ":authority": url.netloc.decode(), ":path": url.raw_path.decode()}
    connection.send_headers(_SECOND_STREAM, [(":method", "GET"), *target.items()], end_stream=True)
    body = b""
    await stream.write(connection.data_to_send())
    while len(body) < MAX_BYTES and (data := await stream.read(MAX_BYTES)):
        for event in connection.receive_data(data):
            if isinstance(event, DataReceived) and event.stream_id == _SECOND_STREAM:
                body += event.data
            elif isinstance(event, StreamEnded) and event.stream_id == _SECOND_STREAM:
                return json.loads(body)
        await stream.write(connection.data_to_send())
    return None
