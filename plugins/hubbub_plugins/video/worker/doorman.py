"""The loopback HTTP server that MediaMTX asks before it lets anyone in."""

import hmac
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import httptools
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


class _Question:
    """The parser's callbacks."""

    url = body = b""
    is_whole = False

    def on_url(self, part: bytes) -> None:
        self.url += part

    def on_body(self, part: bytes) -> None:
        self.body += part

    def on_message_complete(self) -> None:
        self.is_whole = True


async def _answer(admits: Admits, path: bytes, stream: trio.SocketStream) -> None:
    faults = httptools.HttpParserError, httptools.HttpParserUpgrade, ValueError, trio.BrokenResourceError
    with trio.move_on_after(ANSWER_SECONDS), suppress(*faults):
        parser, allowance = httptools.HttpRequestParser(question := _Question()), MAX_QUESTION
        while not question.is_whole:
            if not (allowance and (chunk := await stream.receive_some(allowance))):
                return
            allowance -= len(chunk)
            parser.feed_data(chunk)
        is_ours = hmac.compare_digest(question.url, path)
        admitted = is_ours and await admits(msgspec.json.decode(question.body, type=Visitor))
        status = b"200 OK" if admitted else b"401 Unauthorized"
        await stream.send_all(b"HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % status)
