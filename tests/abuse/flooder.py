"""A client that asks as fast as a test's own node lets it, and notes what it is told."""

import itertools
import json
import re
import resource
import ssl
from collections import Counter
from contextlib import asynccontextmanager, suppress

import trio

from tests.harness import make_token
from tests.viewers import get, upgrade

GONE = (trio.BrokenResourceError, trio.ClosedResourceError, OSError, EOFError)
_SIGN = re.compile(rb'"type":"(bye|receipt|error)"[^{}]*?"(?:reason|error)":"(\w+)"([^{}]*"retry_after")?')
_LENGTH = re.compile(rb"(?i)content-length: (\d+)")
UNLIMITED = ["sends_per_second", "room_lines_per_second", "joins_per_second", "connections_per_address"]
PRODUCT_LIMITS = {f"limits__{name}": None for name in UNLIMITED} | {"rooms__viewer_rate": None}
"""Undoes what the harness turns off."""


_hosts = itertools.count(2)


def new_address():
    """On loopback, with a budget that no one has used."""
    return f"127.0.0.{next(_hosts)}"


def post(path, body, **headers):
    return b"POST" + get(path, **headers, **{"Content-Length": len(body)})[3:] + body


class Flooder:
    """`heard` counts statuses, and frames such as `bye rate_limited retry_after`."""

    def __init__(self, node):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        self.node = node
        self.source = source = new_address()
        self.token = make_token(f"troll-{source}")
        self.heard = Counter()
        self.cursors = {}
        """Of rooms that have since been filled."""
        self._tls = None
        if node.url.startswith("https"):
            self._tls = ssl.create_default_context(cafile=node.folder.parent / "authority.pem")
            self._tls.set_alpn_protocols(["h2"])

    async def run(self, behave, connections):
        """For ever. Each connection comes straight back, whatever it was told."""

        async def repeat():
            while True:
                with suppress(*GONE):
                    await behave(self)
                await trio.sleep(0.01)

        async with trio.open_nursery() as nursery:
            for _ in range(connections):
                nursery.start_soon(repeat)

    @asynccontextmanager
    async def connect(self, reading=True):
        with trio.socket.socket() as raw:
            if not reading:
                raw.setsockopt(trio.socket.SOL_SOCKET, trio.socket.SO_RCVBUF, 4096)
            # Without this, ports that are waiting to close would soon run out.
            raw.setsockopt(trio.socket.IPPROTO_IP, 24, 1)  # IP_BIND_ADDRESS_NO_PORT
            await raw.bind((self.source, 0))
            await raw.connect(("127.0.0.1", self.node.port))
            stream = trio.SocketStream(raw)
            yield trio.SSLStream(stream, self._tls, server_hostname="127.0.0.1") if self._tls else stream

    async def ask(self, stream, request):
        """The status, and what has come of the body: all of it, if it has a length."""
        await stream.send_all(request)
        answer = bytearray()
        while b"\r\n\r\n" not in answer:
            answer += await _some(stream)
        head, _, body = answer.partition(b"\r\n\r\n")
        while (length := _LENGTH.search(head)) and len(body) < int(length[1]):
            body += await _some(stream)
        self.heard[status := int(head[9:12])] += 1
        if status == 429:
            refusal = json.loads(body)
            self.heard[f"429 {refusal['error']}{' retry_after' * ('retry_after' in refusal)}"] += 1
        return status, bytes(body)

    async def keep_asking(self, make_request):
        async with self.connect() as stream:
            while True:
                await self.ask(stream, make_request())

    async def ask_and_never_read(self, request):
        async with self.connect(reading=False) as stream:
            await stream.send_all(request)
            await trio.sleep(30)

    async def keep_writing(self, path, make_bytes, first=b"", pause=0):
        """On a WebSocket, until the node closes it."""
        async with self.connect() as stream:
            if (await self.ask(stream, upgrade(path)))[0] == 101:
                await self.pour(stream, make_bytes, first, pause)

    async def pour(self, stream, make_bytes, first=b"", pause=0):
        async def write():
            with suppress(*GONE):
                await stream.send_all(first)
                while True:
                    await stream.send_all(make_bytes())
                    await trio.sleep(pause)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            with suppress(*GONE):
                while True:
                    for kind, code, waits in _SIGN.findall(await _some(stream)):
                        self.heard[f"{kind.decode()} {code.decode()}{' retry_after' * bool(waits)}"] += 1
            self.heard["closed"] += 1
            nursery.cancel_scope.cancel()

    def fill(self, rooms, lines):
        """Through the backend, which saves the time that viewers would need."""
        for room in rooms:
            self.node.publish(room, "first")
            frames = self.node.api.get("/v1/poll", params={"room": room}, headers=self.signed_in).json()
            self.cursors[room] = next(frame["cursor"] for frame in frames if frame["type"] == "batch")
            for start in range(0, lines, 200):
                self.node.publish(room, *["😀" * 2000] * min(200, lines - start))

    @property
    def signed_in(self):
        return {"Authorization": f"Bearer {self.token}"}


async def _some(stream):
    if not (data := await stream.receive_some(1 << 16)):
        raise EOFError
    return data
