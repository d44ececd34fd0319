"""The one port. Reads each connection's first request head, and hands the connection on."""

import errno
import math
import resource
import socket
import ssl
from collections import Counter
from contextlib import suppress
from http import HTTPStatus
from typing import NoReturn
from urllib.parse import parse_qsl

import h11
import trio
from werkzeug.datastructures import MultiDict

from hubbub_protocols.codecs import JSON
from hubbub_protocols.errors import Refusal
from hubbub_protocols.handshake import VERSION

from ..config import ConfigError, ServerConfig, split_address
from ..live.hub import Hub
from ..live.outbox import Outbox, TlsOutbox
from ..logs import log
from ..tasks import Boundary, Coalescer
from .asgi import MAX_HEAD, HttpServer
from .gate import Asking, Gate, plain_address
from .http import retry_header
from .websocket import PATH, WebSockets

LISTEN_BACKLOG = 4096
ACCEPTS_PER_TURN = 8
CROWD_GROUP = 32
STEPS_PER_ARRIVAL = 2
SPARE_DESCRIPTORS = 64
# Left alone, the kernel would keep megabytes for each viewer who has stopped reading.
SEND_BUFFER = 256 << 10
LINGER_SECONDS = 1
VIEWER_REQUEST = b"GET /v1/"


def bind(config: ServerConfig, *, shared: bool = False) -> socket.socket:
    """Claims the address without listening, so that a taken port is the first thing to be reported."""
    try:
        family, kind, _, _, address = socket.getaddrinfo(
            *split_address(config.bind), type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, shared)
        listener.bind(address)
    except OSError as error:
        raise ConfigError(f"server.bind: cannot listen on {config.bind}: {error.strerror}") from None
    listener.setblocking(False)
    return listener


def tls_context(config: ServerConfig) -> ssl.SSLContext | None:
    if config.tls_cert is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.set_alpn_protocols(["h2", "http/1.1"])
    try:
        context.load_cert_chain(config.tls_cert, config.tls_key, password=b"")
    except OSError as error:
        raise ConfigError(
            f"server.tls_cert: not a PEM certificate that matches server.tls_key: {error}"
        ) from None
    return context


class Door:
    def __init__(self, hub: Hub, gate: Gate, websockets: WebSockets, http: HttpServer) -> None:
        self._hub = hub
        self._gate = gate
        self._websockets = websockets
        self._http = http
        self._tls = tls_context(hub.config.server)
        self._by_peer = Counter[str]()
        self._outboxes: set[Outbox] = set()
        self._turnstile = Coalescer(hub.tasks, _hold_back, CROWD_GROUP)
        self.connections = 0

    async def serve(self, listener: socket.socket, nursery: trio.Nursery) -> NoReturn:
        """Accept for ever, running each connection in `nursery`."""
        try:
            await self._accept(listener, nursery)
        finally:
            # Hypercorn shields its sends, so cancelling would not free one that a reader has stalled.
            for outbox in self._outboxes:
                outbox.abort()

    async def _accept(self, listener: socket.socket, nursery: trio.Nursery) -> NoReturn:
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - SPARE_DESCRIPTORS
        while True:
            await trio.lowlevel.wait_readable(listener)
            for _ in range(ACCEPTS_PER_TURN):
                try:
                    raw, address = listener.accept()
                except OSError as error:
                    if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM):
                        await trio.sleep(0.1)
                    break
                self.connections += 1
                nursery.start_soon(self._attend, raw, plain_address(address[0]), self.connections > most)

    async def _attend(self, raw: socket.socket, peer: str, full: bool) -> None:
        """Whatever goes wrong with one connection ends here."""
        already_open = 0 if self._gate.is_proxy(peer) else self._by_peer[peer]
        self._by_peer[peer] += 1
        try:
            with Boundary() as boundary:
                plain = trio.SocketStream(trio.socket.from_stdlib_socket(raw))
                outbox = self._wrap(raw, plain)
                self._outboxes.add(outbox)
                try:
                    with outbox.scope:
                        await self._answer(outbox, peer, full, already_open)
                        await outbox.drained(down_to=0)
                        await _linger(plain)
                finally:
                    self._outboxes.remove(outbox)
                    outbox.abort()
                    plain.socket.close()
            if boundary.error:
                log.debug("a connection failed", peer=peer, exc_info=boundary.error)
        finally:
            raw.close()
            self.connections -= 1
            self._by_peer[peer] -= 1
            if not self._by_peer[peer]:
                del self._by_peer[peer]

    def _wrap(self, raw: socket.socket, plain: trio.SocketStream) -> Outbox:
        hub = self._hub
        # Trio sets this low, for streams that can wait. Here it would turn every burst into a backlog.
        if hasattr(socket, "TCP_NOTSENT_LOWAT"):
            raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, SEND_BUFFER)
        # A stream's viewer never answers, so unacknowledged heartbeats are the only sign that it has gone.
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            raw.setsockopt(
                socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(hub.patience.stall_seconds * 1000)
            )
        if self._tls is None:
            return Outbox(raw, plain, hub.tasks, hub.patience)
        secure = trio.SSLStream(plain, self._tls, server_side=True, https_compatible=True)
        return TlsOutbox(raw, secure, hub.tasks, hub.patience)

    async def _answer(self, outbox: Outbox, peer: str, full: bool, already_open: int) -> None:
        with Boundary() as boundary:
            if full:
                raise Refusal("overloaded", "this node has no room for more connections", retry_after=5)
            self._gate.check_connections(already_open)
            if upgrade := await self._read_head(outbox, peer):
                await self._websockets.serve_upgrade(outbox, upgrade)
            else:
                await self._http.serve(outbox, peer)
        if (error := boundary.error) is None:
            return
        if not isinstance(error, Refusal):
            log.debug("a request failed", peer=peer, exc_info=error)
            error = Refusal("bad_request", "the request cannot be understood")
        if not outbox.spoken:
            self._hub.metrics.refusals.labels(error.code).inc()
            outbox.write(_response(error))
            # Under TLS this waits for a handshake, which a refused peer must not be able to hold open.
            outbox.scope.relative_deadline = 2 * LINGER_SECONDS

    async def _pass_turnstile(self, deadline: trio.CancelScope) -> None:
        """Lets a crowd in group by group. A group shares its trips to the store.

        A line takes dozens of steps to get through the store, and would wait seconds if each step
        also moved thousands of handshakes along.
        """
        remaining, deadline.deadline = deadline.relative_deadline, math.inf
        await self._turnstile.submit(None, [None]).result()
        deadline.relative_deadline = remaining

    async def _read_head(self, outbox: Outbox, peer: str) -> Asking | None:
        """An upgrade at the WebSocket route. For anything else, None, and nothing is consumed."""
        parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD)
        received = bytearray()
        with trio.move_on_after(self._hub.config.server.request_timeout) as deadline:
            await trio.lowlevel.wait_readable(outbox.socket)
            if self._tls or outbox.socket.recv(len(VIEWER_REQUEST), socket.MSG_PEEK) == VIEWER_REQUEST:
                await self._pass_turnstile(deadline)
            if isinstance(outbox, TlsOutbox):
                await outbox.do_handshake()
                if outbox.selected_alpn_protocol() == "h2":
                    return None
            try:
                while (request := parser.next_event()) is h11.NEED_DATA:
                    data = await outbox.receive_some(4096)
                    received += data
                    parser.receive_data(data)
            except h11.RemoteProtocolError as error:
                if error.error_status_hint == HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE:
                    raise Refusal(
                        "too_large", f"a request head is at most {MAX_HEAD} bytes", status=431
                    ) from None
                raise Refusal("bad_request", "this is not well-formed HTTP") from None
        if deadline.cancelled_caught:
            raise Refusal("request_timeout", "the request did not arrive in time")
        if not isinstance(request, h11.Request):
            raise Refusal("bad_request", "the connection ended before a request")
        upgrade = _as_upgrade(request, peer)
        outbox.unread(parser.trailing_data[0] if upgrade else bytes(received))
        return upgrade


def _as_upgrade(request: h11.Request, peer: str) -> Asking | None:
    path, _, query = request.target.partition(b"?")
    if (request.method, path, request.http_version) != (b"GET", PATH.encode(), b"1.1"):
        return None
    asking = Asking.of(peer, request.headers, MultiDict(parse_qsl(query.decode())))
    return asking if "upgrade" in asking.headers else None


async def _hold_back(_: None, group: list[None]) -> list[None]:
    for _step in range(STEPS_PER_ARRIVAL * (len(group) - 1)):
        await trio.lowlevel.checkpoint()
    return group


def _response(refusal: Refusal) -> bytes:
    body = JSON.encode(refusal.body())
    headers = {"content-type": JSON.media_type, "content-length": len(body), "connection": "close"}
    if refusal.status == HTTPStatus.UPGRADE_REQUIRED:
        headers["sec-websocket-version"] = VERSION
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers | retry_header(refusal)).items())
    return f"HTTP/1.1 {refusal.status} {HTTPStatus(refusal.status).phrase}\r\n{lines}\r\n".encode() + body


async def _linger(stream: trio.SocketStream) -> None:
    """Closing with input unread sends a reset, which can destroy the last words on their way out."""
    with trio.move_on_after(LINGER_SECONDS), suppress(trio.BrokenResourceError, trio.BusyResourceError):
        await stream.send_eof()
        async for _ in stream:
            pass
