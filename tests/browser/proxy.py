"""An HTTP/1.1 proxy on loopback that misbehaves as real ones do."""

import re
import socket
import socketserver
import threading
from contextlib import suppress
from enum import Enum, auto

BUFFER_BYTES = 4096
_REQUEST_LINE = re.compile(rb"(?:GET|POST) (\S+) HTTP/1\.1\r\n")
_FORBIDDEN = b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Fault(Enum):
    REFUSE_UPGRADES = auto()
    SWALLOW_FRAMES = auto()
    SWALLOW_COMMANDS = auto()
    """Like SWALLOW_FRAMES, but only from the browser to the node."""
    BUFFER_STREAMS = auto()
    CUT_POLLS = auto()
    LOSE_RECEIPTS = auto()


class Proxy(socketserver.ThreadingTCPServer):
    """`faults` may change at any time. `targets` lists what was asked of the node."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, node_port: int, faults: set[Fault], prefix: str) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.node_port = node_port
        self.faults = faults
        self.prefix = prefix
        self.targets: list[str] = []
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}{prefix}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def count(self, path: str) -> int:
        return sum(target.startswith(path) for target in self.targets)


class _Connection(socketserver.BaseRequestHandler):
    server: Proxy
    path = ""

    def handle(self) -> None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.node_port)) as self.node:
            for end in (self.request, self.node):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._relay, args=[self._relay_answers], daemon=True)
            answers.start()
            self._relay(self._relay_requests)
            answers.join()

    def _relay(self, direction) -> None:
        with suppress(OSError):
            direction()
        for end in (self.request, self.node):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _breaks(self, path: str, *faults: Fault) -> bool:
        return self.path == path and not self.server.faults.isdisjoint(faults)

    def _relay_requests(self) -> None:
        # A browser does not pipeline, so a request line always starts a read.
        while data := self.request.recv(65536):
            if line := _REQUEST_LINE.match(data):
                asked = line[1].decode()
                target = asked.removeprefix(self.server.prefix)
                self.path = target.partition("?")[0]
                if not asked.startswith(self.server.prefix) or self._breaks("/v1/ws", Fault.REFUSE_UPGRADES):
                    self.request.sendall(_FORBIDDEN)
                    return
                self.server.targets.append(target)
                self.node.sendall(data.replace(line[1], target.encode(), 1))
            elif not self._breaks("/v1/ws", Fault.SWALLOW_FRAMES, Fault.SWALLOW_COMMANDS):
                self.node.sendall(data)

    def _relay_answers(self) -> None:
        held = b""
        while data := self.node.recv(65536):
            if data.startswith(b"HTTP/1.1 "):
                head, blank_line, data = data.partition(b"\r\n\r\n")
                self.request.sendall(head + blank_line)
            if not data or self._breaks("/v1/ws", Fault.SWALLOW_FRAMES):
                continue
            if self._breaks("/v1/send", Fault.LOSE_RECEIPTS):
                return
            if self._breaks("/v1/poll", Fault.CUT_POLLS) and b'"text"' in data:
                self.request.sendall(data[: len(data) // 2])
                return
            held += data
            kept = len(held) % BUFFER_BYTES if self._breaks("/v1/stream", Fault.BUFFER_STREAMS) else 0
            self.request.sendall(held[: len(held) - kept])
            held = held[len(held) - kept :]
