"""An address on loopback that leads to a server, and that a test can move or cut."""

import socket
import socketserver
import threading
from contextlib import suppress

from tests.harness import free_port


class Endpoint(socketserver.ThreadingTCPServer):
    """New connections go to the port `target`. While it is `cut`, whatever is sent is dropped."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 64

    def __init__(self, target):
        self.port = free_port()
        super().__init__(("127.0.0.1", self.port), _Relay)
        self.target = target
        self.cut = False
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def kill(self):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as far_end:
            answers = threading.Thread(target=self._copy, args=[far_end, self.request], daemon=True)
            answers.start()
            self._copy(self.request, far_end)
            answers.join()

    def _copy(self, source, target):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if not self.server.cut:
                    target.sendall(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
