"""The one port. Serves viewers' GETs itself, and hands each other request on."""

import errno
import os
import resource
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from types import MethodType
from typing import NoReturn

import trio

from hubbub_protocols.errors import Refusal

from ..budget import tariff
from ..budget.budgets import Budgets
from ..budget.meter import Meter, charge_task_to
from ..config import ConfigError, ServerConfig, split_address
from ..live import Live, Loaded
from ..metrics import Metrics
from ..sessions.blame import refusal_for, report_from_library
from ..tasks import Boundary, Coalescer, Tasks, without_cancellation
from .asgi import HttpServer
from .connection import Connection, Patience, TlsConnection
from .gate import plain_address
from .heads import PlainGet, find_head, read_head, refusal_response
from .sockets import Upgrade
from .transports import Transports

LISTEN_BACKLOG = 4096
ACCEPTS_PER_TURN = 32
CROWD_GROUP = 32
STEPS_PER_ARRIVAL = 2
SPARE_DESCRIPTORS = 64
# Left alone, the kernel would keep megabytes for each viewer who has stopped reading.
SEND_BUFFER = 256 << 10
LINGER_SECONDS = 1
VIEWER_REQUESTS = (b"GET /v1/", b"GET /socket.io")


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
        # Each connection inherits these.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A stream's viewer never answers, so unacknowledged heartbeats are the only sign that it has gone.
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(config.send_timeout * 1000))
        listener.bind(address)
    except OSError as error:
        raise ConfigError(f"server.bind: cannot listen on {config.bind}: {error.strerror}") from None
    listener.setblocking(False)
    return listener


def tls_context(loaded: Loaded) -> ssl.SSLContext | None:
    if loaded.tls is None:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["h2", "http/1.1"])
    try:
        with _as_file(loaded.tls[0]) as chain, _as_file(loaded.tls[1]) as key:
            context.load_cert_chain(chain, key, password=b"")
    except OSError as error:
        raise ConfigError(
            f"server.tls_cert: not a PEM certificate that matches server.tls_key: {error}"
        ) from None
    return context


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """OpenSSL takes only paths. The file is in memory, in the builds of Python that can make one there."""
    with os.fdopen(os.memfd_create("pem"), "wb") if hasattr(os, "memfd_create") else TemporaryFile() as file:
        file.write(content)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"


class Door:
    def __init__(
        self,
        live: Live,
        transports: Transports,
        http: HttpServer,
        budgets: Budgets,
        patience: Patience,
        tasks: Tasks,
        metrics: Metrics,
    ) -> None:
        self._budgets = budgets
        self._patience = patience
        self._tasks = tasks
        self._metrics = metrics
        self._gate = transports.gate
        self._doorbell = transports.doorbell
        self._transports = transports
        self._http = http
        self._contexts = live.derive(tls_context)
        live.follow(self._configure)
        self._open: set[Connection] = set()
        self._turnstile = Coalescer(tasks, _hold_back, CROWD_GROUP)
        self.connections = 0

    def _configure(self, now: Loaded) -> None:
        self._server, self._tls = now.config.server, self._contexts.now

    async def serve(self, listener: socket.socket, nursery: trio.Nursery) -> NoReturn:
        """Accept for ever, running each connection in `nursery`."""
        try:
            await self._transports.start(nursery)
            await self._accept(listener, nursery)
        finally:
            # Hypercorn shields its sends, so cancelling would not free one that a reader has stalled.
            for connection in self._open:
                connection.abort()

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
        connection = None
        try:
            with (connection := self._open_connection(raw, peer)).scope:
                try:
                    if upgrade := await self._serve_requests(connection, peer, full):
                        await upgrade
                except Exception as error:
                    self._refuse(connection, error)
                self._gate.occupancy.leave(connection, peer)
                await connection.drained(down_to=0)
                await _linger(connection)
        except BaseException as error:
            refusal_for(without_cancellation(error), "a connection failed")
        finally:
            self.connections -= 1
            if connection:
                self._close(connection, peer)
            raw.close()

    def _open_connection(self, raw: socket.socket, peer: str) -> Connection:
        meter = Meter(self._budgets)
        charge_task_to(meter)
        self._gate.end_request(meter, peer)
        raw.setblocking(False)
        connection = self._wrap(raw)
        meter.on_exhausted = MethodType(_close_soon, connection)  # a third of a partial's size
        self._open.add(connection)
        return connection

    def _wrap(self, raw: socket.socket) -> Connection:
        if self._tls is None:
            return Connection(raw, self._tasks, self._patience)
        try:
            secure = self._tls.wrap_socket(raw, server_side=True, do_handshake_on_connect=False)
        except OSError as error:
            raise trio.BrokenResourceError from error
        return TlsConnection(secure, self._tasks, self._patience)

    def _close(self, connection: Connection, peer: str) -> None:
        self._gate.occupancy.leave(connection, peer)
        self._open.remove(connection)
        connection.abort()
        connection.meter.on_exhausted = None
        self._doorbell.forget(connection.socket)
        trio.lowlevel.notify_closing(connection.socket)
        connection.socket.close()

    def _refuse(self, connection: Connection, error: Exception) -> None:
        refusal = refusal_for(error, "a request failed")
        if not connection.spoken:
            self._metrics.refusals.labels(refusal.code).inc()
            connection.write(refusal_response(refusal, {"Connection": "close"}))
            # Under TLS this waits for a handshake, which a refused peer must not be able to hold open.
            _close_soon(connection)

    async def _serve_requests(self, connection: Connection, peer: str, full: bool) -> Upgrade | None:
        if full:
            raise Refusal("overloaded", "this node has no room for more connections", retry_after=5)
        if not self._gate.is_proxy(peer):
            self._gate.occupancy.enter(connection, peer)
        request = await self._first_request(connection, peer)
        while not (request and request.is_upgrade):
            if request:
                await self._transports.serve_get(connection, request)
                more = request.keep_alive and await self._wait_for_more(connection)
            else:
                more = await self._hand_on(connection, peer)
            if not more:
                return None
            request = await self._read_request(connection, peer, self._server.request_timeout)
        return await self._transports.admit_upgrade(connection, request)

    async def _hand_on(self, connection: Connection, peer: str) -> bool:
        """Whether another request has begun."""
        with Boundary() as boundary:
            return await self._http.serve(connection, peer)
        if boundary.error:
            report_from_library(boundary.error, "an HTTP connection failed")
        raise Refusal("bad_request", "the request cannot be understood")

    async def _first_request(self, connection: Connection, peer: str) -> PlainGet | None:
        """Lets a crowd in group by group. A group shares its trips to the store.

        A line takes dozens of steps to get through the store, and would wait seconds if each step
        also moved thousands of handshakes along.
        """
        patience = self._server.request_timeout
        if isinstance(connection, TlsConnection) or (start := connection.receive_nowait(4096)) is None:
            with trio.move_on_after(patience) as deadline:
                await trio.lowlevel.wait_readable(connection.socket)
            patience = deadline.relative_deadline
            start = None if self._tls else connection.receive_nowait(4096)
        connection.unread(start or b"")
        if self._tls:
            await connection.meter.take_turn(tariff.REQUEST, patient=True)
        if start is None or start.startswith(VIEWER_REQUESTS):
            await self._turnstile.submit(None, [None]).result()
        return await self._read_request(connection, peer, max(0, patience))

    async def _wait_for_more(self, connection: Connection) -> bool:
        """Whether another request has begun on a kept-alive connection."""
        await connection.drained(down_to=0)
        with trio.move_on_after(self._server.idle_timeout), suppress(trio.BrokenResourceError):
            connection.unread(start := await connection.receive_some(4096))
            return bool(start)
        return False

    async def _read_request(self, connection: Connection, peer: str, patience: float) -> PlainGet | None:
        """An upgrade, a stream or a poll. For anything else, None, and nothing is consumed."""
        # A head has nearly always come whole, and then needs no deadline.
        if (head := find_head(connection.unread_bytes, peer)) is None:
            with trio.move_on_after(patience):
                if isinstance(connection, TlsConnection):
                    await connection.do_handshake()
                    if connection.selected_alpn_protocol() == "h2":
                        return None
                head = await read_head(connection, peer)
            if head is None:
                raise Refusal("request_timeout", "the request did not arrive in time")
        request, length = head
        if not (request and self._transports.serves(request)):
            return None
        connection.unread(connection.take_unread()[length:])
        return request


def _close_soon(connection: Connection) -> None:
    connection.scope.relative_deadline = 2 * LINGER_SECONDS


async def _hold_back(_: None, group: list[None]) -> list[None]:
    for _step in range(STEPS_PER_ARRIVAL * (len(group) - 1)):
        await trio.lowlevel.checkpoint()
    return group


async def _linger(connection: Connection) -> None:
    """Closing with input unread sends a reset, which can destroy the last words on their way out."""
    with trio.move_on_after(LINGER_SECONDS), suppress(OSError, trio.BusyResourceError):
        connection.shut_down()
        while True:
            await trio.lowlevel.wait_readable(connection.socket)
            with suppress(BlockingIOError):
                if not connection.socket.recv(SEND_BUFFER):
                    break
