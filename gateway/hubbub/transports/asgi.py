"""Runs Hypercorn on connections that the door has accepted, and mends what it gets wrong under Trio.

This is the only module that uses Hypercorn's internals, which is why its version is pinned.
"""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import h11
import hypercorn.protocol.h2
import trio
from hypercorn.app_wrappers import ASGIWrapper
from hypercorn.config import Config as HypercornConfig
from hypercorn.protocol import ws_stream
from hypercorn.protocol.events import EndData, StreamClosed
from hypercorn.protocol.h11 import H11Protocol
from hypercorn.trio.lifespan import Lifespan
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from quart_trio import QuartTrio
from wsproto.events import CloseConnection, Message, Ping
from wsproto.frame_protocol import CloseReason

from hubbub_protocols.codecs import JSON
from hubbub_protocols.errors import Refusal

from ..budget.meter import FREE, Charging
from ..live import Live, Loaded
from ..sessions.blame import Interruption
from ..tasks import open_helpers
from .body_limits import BodyLimits
from .connection import Connection
from .heads import MAX_HEAD, refusal_of_fields

BODY_GRACE = 0.25
CLOSE_GRACE = 1


class _BoundedStreamBuffer(hypercorn.protocol.h2.StreamBuffer):
    """The original resumes its writer whenever little was sent, so a closed window lets it grow for ever."""

    async def push(self, data: bytes) -> None:
        await super().push(data)
        while len(self.buffer) >= hypercorn.protocol.h2.BUFFER_HIGH_WATER:
            await self._paused.clear()
            await self._paused.wait()


class _UncompressedHandshake(ws_stream.Handshake):
    """Hypercorn would inflate a small frame past any limit, and deflate each batch again for each viewer."""

    def accept(self, *arguments: Any) -> Any:
        self.extensions = None
        return super().accept(*arguments)


class _ClosingSocket(ws_stream.WSStream):
    """The original leaves its stream open after a broken frame, and goes on collecting an oversized one."""

    async def _handle_events(self) -> None:
        self.buffer.max_length = self.config.websocket_max_message_size  # which a reload can change
        for event in self.connection.events():
            if isinstance(event, Ping):
                await self._send_wsproto_event(event.response())
            elif isinstance(event, CloseConnection):
                return await self._close(event.code)
            elif isinstance(event, Message):
                try:
                    self.buffer.extend(event)
                except ws_stream.FrameTooLargeError:
                    return await self._close(CloseReason.MESSAGE_TOO_BIG)
                if event.message_finished and self.app_put:
                    await self.app_put(self.buffer.to_message())
                    self.buffer.clear()
        return None

    async def _close(self, code: int) -> None:
        # This is the connection's reader, so it would never hear a shut window open.
        with trio.move_on_after(CLOSE_GRACE):
            await self._send_wsproto_event(CloseConnection(code))
            await self.send(EndData(self.stream_id))
        await self.send(StreamClosed(self.stream_id))


class _NextRequest(Interruption):
    """Its argument is what has been read of it."""


class _OneRequest(h11.Connection):
    """Leaves each later request to the door, so that a used connection is treated as a fresh one is."""

    _served = False

    def next_event(self) -> Any:
        if self._served and self.their_state is h11.IDLE and (start := self.trailing_data[0]):
            raise _NextRequest(start)
        event = super().next_event()
        if not isinstance(event, h11.Request):
            return event
        self._served = True
        # The door has taken any WebSocket. After an upgrade to h2c a proxy would pass bytes on unread,
        # and the client could write its own X-Forwarded-For.
        headers = [field for field in event.headers if field[0] != b"upgrade"]
        if len(headers) == len(event.headers):
            return event
        return h11.Request(
            method=event.method, target=event.target, headers=headers, http_version=event.http_version
        )


class _OneRequestProtocol(H11Protocol):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.connection = _OneRequest(h11.SERVER, MAX_HEAD)


class _FreeDeliveries(hypercorn.protocol.h2.H2Protocol):
    """As on any other connection, a viewer does not pay for what a room sends it."""

    async def send_task(self) -> None:
        with Charging(FREE):
            await super().send_task()


hypercorn.protocol.H2Protocol = _FreeDeliveries  # type: ignore[attr-defined]
hypercorn.protocol.H11Protocol = _OneRequestProtocol  # type: ignore[attr-defined, assignment]
hypercorn.protocol.h2.StreamBuffer = _BoundedStreamBuffer  # type: ignore[misc]
hypercorn.protocol.h2.WSStream = _ClosingSocket  # type: ignore[attr-defined]
ws_stream.Handshake = _UncompressedHandshake  # type: ignore[misc]


class _Server(TCPServer):
    next_request = b""

    async def _read_data(self) -> None:
        try:
            await super()._read_data()
        except _NextRequest as begun:
            [self.next_request] = begun.args
        # Otherwise the idle timer keeps the socket of a peer that has gone.
        await self.context.terminated.set()

    async def _initiate_server_close(self) -> None:
        if not self.next_request:
            await super()._initiate_server_close()

    async def _close(self) -> None:
        if not self.next_request:
            await super()._close()


class HttpServer:
    def __init__(self, app: QuartTrio, live: Live) -> None:
        config = live.started.config
        self._app = app
        self._wrapped = ASGIWrapper(self._call)
        self._body_limits: BodyLimits = app.extensions["body_limits"]
        self._send_timeout = config.server.send_timeout
        self._config = settings = HypercornConfig()
        settings.errorlog = logging.getLogger("hypercorn")
        settings.include_server_header = False
        settings.keep_alive_timeout = config.server.idle_timeout
        # HTTP/2 would end the connection at this count, and with it a stream that is under way.
        settings.keep_alive_max_requests = 1 << 30
        settings.websocket_ping_interval = config.server.heartbeat
        live.follow(self._configure)

    def _configure(self, now: Loaded) -> None:
        self._config.websocket_max_message_size = now.config.limits.frame_bytes

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        lifespan = Lifespan(ASGIWrapper(self._app), self._config, {})
        async with open_helpers() as nursery:
            await nursery.start(lifespan.handle_lifespan)
            await lifespan.wait_for_startup()
            yield
            await lifespan.wait_for_shutdown()

    async def serve(self, connection: Connection, peer: str) -> bool:
        """Serves one request, or all of HTTP/2. Returns whether another has begun, which is left unread."""
        state: Any = {"connection": connection, "peer": peer}
        server = _Server(self._wrapped, self._config, WorkerContext(None), state, connection)  # type: ignore[arg-type]
        await server.run()
        if server.next_request:
            connection.unread(server.next_request)
            connection.spoken = False
        return bool(server.next_request)

    async def _call(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "http":
            scope["body_limit"] = limit = self._body_limits.limit_for(scope["method"], scope["path"])
            exchange = _Exchange(scope, receive, send, limit, self._send_timeout)
            scope["state"]["send_body"] = exchange.send_body
            receive, send = exchange.receive, exchange.send
        else:
            sender, messages = trio.open_memory_channel[str | bytes](0)
            scope["state"]["receive_message"] = messages.receive
            scope["state"]["send_event"] = send
            receive = partial(_divert_messages, receive, sender)
        # The door does not see the heads of HTTP/2.
        if refusal := refusal_of_fields(scope["headers"], scope["query_string"]):
            await _refuse(refusal, scope, send)
        else:
            await self._app(scope, receive, send)


async def _refuse(refusal: Refusal, scope: Any, send: Any) -> None:
    response = "http.response" if scope["type"] == "http" else "websocket.http.response"
    headers = [(b"content-type", JSON.media_type.encode())]
    await send({"type": f"{response}.start", "status": refusal.status, "headers": headers})
    await send({"type": f"{response}.body", "body": JSON.encode(refusal.body())})


async def _divert_messages(receive: Any, sender: trio.MemorySendChannel[str | bytes]) -> Any:
    """Takes a socket's messages past Quart, whose own queue has no bound from 0.23 on."""
    while (event := await receive())["type"] == "websocket.receive":
        await sender.send(event["bytes"] if event["text"] is None else event["text"])
    return event


class _Exchange:
    """One request and its response, on their way between Hypercorn and Quart."""

    __slots__ = ("_allowance", "_body_read", "_receive", "_scope", "_send", "_send_timeout")

    def __init__(self, scope: Any, receive: Any, send: Any, limit: int, send_timeout: float) -> None:
        self._allowance = limit
        self._scope = scope
        self._receive = receive
        self._send = send
        self._send_timeout = send_timeout
        self._body_read = trio.Event()

    async def receive(self) -> Any:
        message = await self._receive()
        while self._allowance < 0 and message["type"] == "http.request":
            message = await self._receive()
        if not message.get("more_body"):
            self._body_read.set()
        self._allowance -= len(message.get("body", b""))
        # From 0.23 on Quart measures a chunked body only at its end, so one over the limit ends here.
        return message | {"more_body": False} if self._allowance < 0 else message

    async def send(self, message: Any) -> None:
        if message["type"] == "http.response.start" and not self._body_read.is_set():
            # Answered before its body is in, a request would end the connection with no warning.
            with trio.move_on_after(BODY_GRACE) as grace:
                await self._body_read.wait()
            if grace.cancelled_caught and self._scope["http_version"] == "1.1":
                message["headers"].append((b"connection", b"close"))
        if message["type"] != "http.response.body" or message.get("more_body"):
            await self._send(message)
            return
        # Hypercorn reports the end as a disconnect, on which Quart cancels this very call,
        # and then the idle timer is never started.
        with trio.move_on_after(self._send_timeout, shield=True) as stall:
            await self._send(message)
        if stall.cancelled_caught:
            self._scope["state"]["connection"].abort()

    async def send_body(self, data: bytes) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": True})
