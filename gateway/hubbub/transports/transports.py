"""The ways in for viewers, which the door and the Quart app share."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, TypeVarTuple

import trio

from hubbub_protocols.errors import Refusal

from ..metrics import Metrics
from ..sessions.blame import refusal_for
from . import poll, stream, websocket
from .connection import Connection
from .doorbell import Doorbell
from .engineio.server import EngineServer
from .gate import Asking, Gate
from .heads import PlainGet, refusal_response
from .http import common_headers
from .send import Sends
from .sockets import Upgrade

More = TypeVarTuple("More")
Result = TypeVar("Result")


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
        self._upgrades = {websocket.PATH: self.websockets.admit_upgrade}
        for engine in self.engines:
            self._upgrades |= dict.fromkeys(engine.paths, engine.admit_upgrade)

    async def start(self, nursery: trio.Nursery) -> None:
        await nursery.start(self.doorbell.run)
        for engine in self.engines:
            nursery.start_soon(engine.run)

    def serves(self, request: PlainGet) -> bool:
        """Whether it needs neither Hypercorn nor Quart."""
        return request.path in (self._upgrades if request.is_upgrade else self._gets)

    async def serve_get(self, connection: Connection, request: PlainGet) -> None:
        headers = common_headers(request.asking.headers.get("origin"))
        if not request.keep_alive:
            headers["Connection"] = "close"
        self.doorbell.ring_once(connection.socket, partial(self._abort_if_gone, connection))
        connection.spoken = True
        try:
            await self._metered(self._gets[request.path], connection, request.asking, headers)
        except Exception as error:
            refusal = refusal_for(error, "a poll or stream failed")
            self._metrics.refusals.labels(refusal.code).inc()
            connection.write(refusal_response(refusal, headers))
        finally:
            self.doorbell.forget(connection.socket)
        connection.spoken = False
        self.gate.end_request(connection.meter, request.asking.peer)

    async def admit_upgrade(self, connection: Connection, request: PlainGet) -> Upgrade:
        return await self._metered(self._upgrades[request.path], connection, request.asking)

    async def _metered(
        self,
        serve: Callable[[Connection, Asking, *More], Awaitable[Result]],
        connection: Connection,
        asking: Asking,
        *more: *More,
    ) -> Result:
        await self.gate.begin_request(asking)
        try:
            self.gate.check_origin(asking)
            return await serve(connection, asking, *more)
        except Refusal:
            await self.gate.pace_stranger(asking)
            raise

    def _abort_if_gone(self, connection: Connection) -> None:
        try:
            if connection.has_hung_up():
                connection.abort()
        except BlockingIOError:
            self.doorbell.ring_once(connection.socket, partial(self._abort_if_gone, connection))
        except OSError:
            connection.abort()
