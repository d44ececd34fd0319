"""The ways in for viewers, which the door and the Quart app share."""

import socket
from contextlib import suppress
from functools import partial

from hubbub_protocols.errors import Refusal

from ..api.node import StoreError
from ..live.hub import Hub
from ..live.outbox import Outbox, TlsOutbox
from . import poll, stream, websocket
from .doorbell import Doorbell
from .gate import Gate
from .heads import PlainGet, refusal_response
from .http import common_headers, store_refusal


class Transports:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self.gate = Gate(hub)
        self.doorbell = Doorbell(lambda: hub.busy)
        self.websockets = websocket.WebSockets(hub, self.gate, self.doorbell)
        self.streams = stream.Streams(hub, self.gate)
        self.polls = poll.Polls(hub, self.gate)
        self.upgrades = {websocket.PATH: self.websockets.serve_upgrade}
        self._gets = {poll.PATH: self.polls.serve_direct, stream.PATH: self.streams.serve_direct}

    def serves(self, request: PlainGet) -> bool:
        """Whether it needs neither Hypercorn nor Quart."""
        return request.path in (self.upgrades if request.is_upgrade else self._gets)

    async def serve_get(self, outbox: Outbox, request: PlainGet) -> None:
        headers = common_headers(request.asking.headers.get("origin"))
        if not request.keep_alive:
            headers["Connection"] = "close"
        self.doorbell.ring_once(outbox.socket, partial(_abort_if_gone, outbox))
        outbox.spoken = True
        try:
            self.gate.check_origin(request.asking)
            await self._gets[request.path](outbox, request.asking, headers)
        except (Refusal, StoreError) as error:
            refusal = error if isinstance(error, Refusal) else store_refusal()
            self._hub.metrics.refusals.labels(refusal.code).inc()
            outbox.write(refusal_response(refusal, headers))
        finally:
            self.doorbell.forget(outbox.socket)
        outbox.spoken = False


def _abort_if_gone(outbox: Outbox) -> None:
    with suppress(OSError):
        # Under TLS, a peer that is waiting for its answer sends nothing but its goodbye.
        if outbox.socket.recv(1, socket.MSG_PEEK) and not isinstance(outbox, TlsOutbox):
            return
    outbox.abort()
