"""The ways in for viewers, which the door and the Quart app share."""

import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import trio

from hubbub_protocols.errors import Refusal

from ..metrics import Metrics
from ..sessions.blame import refusal_for
from . import poll, stream, websocket
from .doorbell import Doorbell
from .engineio.server import EngineServer
from .gate import Asking, Gate
from .heads import PlainGet, refusal_response
from .http import common_headers
from .outbox import Outbox, TlsOutbox
from .send import Sends


@dataclass(eq=False)
class Transports:
    gate: Gate
    doorbell: Doorbell
    websockets: websocket.WebSockets
    streams: stream.Streams
    polls: poll.Polls
    sends: Sends
    engines: list[EngineServer]
    _metrics: Metrics

    def __post_init__(self) -> None:
        self._gets = {poll.PATH: self.polls.serve_direct, stream.PATH: self.streams.serve_direct}
        self._upgrades = {websocket.PATH: self.websockets.serve_upgrade}
        for engine in self.engines:
            self._upgrades |= dict.fromkeys(engine.paths, engine.serve_upgrade)

    async def start(self, nursery: trio.Nursery) -> None:
        await nursery.start(self.doorbell.run)
        for engine in self.engines:
            nursery.start_soon(engine.run)

    def serves(self, request: PlainGet) -> bool:
        """Whether it needs neither Hypercorn nor Quart."""
        return request.path in (self._upgrades if request.is_upgrade else self._gets)

    async def serve_get(self, outbox: Outbox, request: PlainGet) -> None:
        headers = common_headers(request.asking.headers.get("origin"))
        if not request.keep_alive:
            headers["Connection"] = "close"
        self.doorbell.ring_once(outbox.socket, partial(self._abort_if_gone, outbox))
        outbox.spoken = True
        try:
            await self._metered(
                request.asking, partial(self._gets[request.path], outbox, request.asking, headers)
            )
        except Exception as error:
            refusal = refusal_for(error, "a poll or stream failed")
            self._metrics.refusals.labels(refusal.code).inc()
            outbox.write(refusal_response(refusal, headers))
        finally:
            self.doorbell.forget(outbox.socket)
        outbox.spoken = False
        self.gate.end_request(outbox.meter, request.asking.peer)

    async def serve_upgrade(self, outbox: Outbox, request: PlainGet) -> None:
        await self._metered(request.asking, partial(self._upgrades[request.path], outbox, request.asking))

    async def _metered(self, asking: Asking, serve: Callable[[], Awaitable[None]]) -> None:
        await self.gate.begin_request(asking)
        try:
            self.gate.check_origin(asking)
            await serve()
        except Refusal:
            await self.gate.pace_stranger(asking)
            raise

    def _abort_if_gone(self, outbox: Outbox) -> None:
        try:
            # Under TLS, a peer that is waiting for its answer sends nothing but its goodbye.
            if not outbox.socket.recv(1, socket.MSG_PEEK) or isinstance(outbox, TlsOutbox):
                outbox.abort()
        except BlockingIOError:
            self.doorbell.ring_once(outbox.socket, partial(self._abort_if_gone, outbox))
        except OSError:
            outbox.abort()
