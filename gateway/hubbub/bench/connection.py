"""A non-blocking socket on the reactor, which counts its bytes."""

import errno
import select
import socket
import ssl
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from .meter import Meter
from .reactor import Reactor

READ_BYTES = 120 << 10  # above 128 KiB, malloc would map and unmap memory for each read
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_BIND_ADDRESS_NO_PORT = 24  # Linux's option, which Python names only from 3.12


@dataclass(frozen=True)
class Endpoint:
    address: tuple[Any, ...]
    host: str
    family: int = socket.AF_INET
    prefix: str = ""
    tls: ssl.SSLContext | None = None
    server_name: str | None = None
    source: str | None = None
    """The local address to connect from."""

    def request(self, target: str, headers: str = "", method: str = "GET") -> bytes:
        return f"{method} {self.prefix}{target} HTTP/1.1\r\nHost: {self.host}\r\n{headers}\r\n".encode()


class Connection(ABC):
    def __init__(self, reactor: Reactor, endpoint: Endpoint, meter: Meter) -> None:
        self.reactor = reactor
        self.endpoint = endpoint
        self.meter = meter
        self.socket: socket.socket | None = None
        self.unsent = bytearray()
        self._awaits_room = False

    @abstractmethod
    def on_data(self, data: bytes) -> None: ...

    @abstractmethod
    def on_broken(self, reason: str) -> None: ...

    def connect(self, request: bytes) -> None:
        endpoint = self.endpoint
        try:
            self.socket = socket.socket(endpoint.family, socket.SOCK_STREAM)
            self.socket.setblocking(False)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if endpoint.source:
                self.socket.setsockopt(socket.IPPROTO_IP, _BIND_ADDRESS_NO_PORT, 1)
                self.socket.bind((endpoint.source, 0))
            if (code := self.socket.connect_ex(endpoint.address)) not in (0, errno.EINPROGRESS):
                raise OSError(code, "connect")
        except OSError as error:
            return self._fail(error)
        self.unsent += request
        self.reactor.watch(self.socket.fileno(), self._on_connected)
        return self._await_room(True)

    def write(self, data: bytes) -> None:
        self.unsent += data
        if not self._awaits_room:
            self._flush()

    def disconnect(self) -> None:
        if self.socket:
            self.reactor.forget(self.socket.fileno())
            self.socket.close()
        self.socket, self.unsent, self._awaits_room = None, bytearray(), False

    def _on_connected(self, flags: int) -> None:
        assert self.socket
        endpoint = self.endpoint
        self.reactor.forget(self.socket.fileno())
        try:
            if code := self.socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                raise OSError(code, "connect")
            if endpoint.tls:
                self.socket = endpoint.tls.wrap_socket(
                    self.socket, server_hostname=endpoint.server_name, do_handshake_on_connect=False
                )
        except OSError as error:
            return self._fail(error)
        self._awaits_room = False
        self.reactor.watch(self.socket.fileno(), self._on_ready)
        return self._flush()

    def _on_ready(self, flags: int) -> None:
        if self.unsent:
            self._flush()
        if self.socket is None or flags == select.EPOLLOUT:
            return None
        try:
            data = self.socket.recv(READ_BYTES)
        except _NOT_YET:
            return self._flush()  # this read may have finished a TLS handshake
        except OSError as error:
            return self._fail(error)
        if not data:
            return self.on_broken("closed")
        self.meter.traffic.bytes_down += len(data)
        return self.on_data(data)

    def _flush(self) -> None:
        if self.socket is None or not self.unsent:
            return None
        try:
            sent = self.socket.send(self.unsent)
        except ssl.SSLWantReadError:
            return self._await_room(False)
        except _NOT_YET:
            sent = 0
        except OSError as error:
            return self._fail(error)
        self.meter.traffic.bytes_up += sent
        del self.unsent[:sent]
        return self._await_room(bool(self.unsent))

    def _await_room(self, wanted: bool) -> None:
        if self.socket and wanted != self._awaits_room:
            self._awaits_room = wanted
            self.reactor.epoll.modify(self.socket, select.EPOLLIN | select.EPOLLOUT * wanted)

    def _fail(self, error: OSError) -> None:
        name = "tls_error" if isinstance(error, ssl.SSLError) else errno.errorcode.get(error.errno or 0)
        self.on_broken(name or "socket_error")
