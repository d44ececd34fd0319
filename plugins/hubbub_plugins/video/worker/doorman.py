"""The loopback HTTP server that MediaMTX asks before it lets anyone in."""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import h11
import msgspec
import trio

MAX_QUESTION = 64 << 10
ANSWER_SECONDS = 9


class Visitor(msgspec.Struct):
    action: str
    id: str | None = None
    """Of the connection."""
    ip: str = ""
    protocol: str = ""
    path: str = ""
    query: str = ""
    password: str = ""
    token: str = ""


Admits = Callable[[Visitor], Awaitable[bool]]


async def keep_door(admits: Admits, task_status: trio.TaskStatus[str]) -> None:
    """Reports its URL, which others on the machine cannot guess."""
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    path = f"/{secrets.token_hex(16)}"
    task_status.started(f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}{path}")
    await trio.serve_listeners(partial(_answer, admits, path.encode()), listeners)


async def _answer(admits: Admits, path: bytes, stream: trio.SocketStream) -> None:
    faults = h11.ProtocolError, ValueError, trio.BrokenResourceError
    with trio.move_on_after(ANSWER_SECONDS), suppress(*faults):
        connection, target, body = h11.Connection(h11.SERVER), b"", b""
        while not isinstance(event := connection.next_event(), h11.EndOfMessage):
            if event is h11.NEED_DATA:
                connection.receive_data(await stream.receive_some())
            elif isinstance(event, h11.Request):
                target = event.target
            elif isinstance(event, h11.Data) and len(body) < MAX_QUESTION:
                body += event.data
            else:
                return
        admitted = hmac.compare_digest(target, path) and await admits(msgspec.json.decode(body, type=Visitor))
        headers = [("Content-Length", "0"), ("Connection", "close")]
        await stream.send_all(
            connection.send(h11.Response(status_code=200 if admitted else 401, headers=headers))
        )
