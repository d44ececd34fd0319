"""Engine.IO's requests. A poll or POST goes to its session's owner; an upgrade moves the session here."""

import math
from contextlib import suppress
from functools import partial

import msgspec
import quart
import trio

from hubbub_protocols import engineio
from hubbub_protocols.errors import Refusal

from ...api.filters import subscriber_of
from ...api.node import StoreError
from ...budget.meter import current_meter
from ...sessions.identities import Arrival
from ...sessions.open_sessions import Sessions
from ...tasks import Tasks
from ..connection import Connection
from ..gate import Asking, Gate
from ..http import WITH_CREDENTIALS, asking_of
from ..sockets import Conversation, Socket, Sockets, Upgrade
from .links import UPGRADE_SECONDS, SocketLink
from .owner import Engine, Handover, Owner, Request

METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
LATEST_POLL = 15
MOST_PACKETS_FOR_PYTHON = 16  # its client refuses an answer with more
# Stock clients and tools know these by number.
_CODES = {"unknown_transport": 0, "unknown_session": 1, "bad_method": 2, "unknown_version": 5}


def _refusal(code: str, message: str) -> Refusal:
    refusal = Refusal(code, message)
    refusal.details["code"] = _CODES[code]
    return refusal


class EngineServer:
    def __init__(
        self, engine: Engine, owner: Owner, gate: Gate, sockets: Sockets, sessions: Sessions, tasks: Tasks
    ) -> None:
        self.paths = engine.path, engine.path.rstrip("/")
        self._application = engine.application
        self._timing = engine.timing
        self._owner = owner
        self._gate = gate
        self._sockets = sockets
        self._sessions = sessions
        self._tasks = tasks
        self._ask = self._owner.ask
        self.run = self._owner.run

    async def view(self) -> quart.Response:
        request = quart.request
        asking = asking_of(request)
        sid = _sid_of(asking, "polling")
        if request.method not in (("GET", "POST") if sid else ("GET",)):
            raise _refusal("bad_method", "a session opens with GET, and then takes GET and POST")
        if sid and (known := self._owner.meter_of(sid)) and known.identified:
            poll = request.method == "GET"
            # A late poll is served in time for its ping, because a refusal would end the session.
            with trio.move_on_after(min(LATEST_POLL, self._timing.timeout * 0.75) if poll else math.inf):
                await current_meter().identify(*known.payers, patient=True, poll=poll)
        body: bytes | None
        if not sid:
            sid = self._owner.open_polling(await self._admit(asking))
            body = engineio.encode_open(sid, self._timing, may_upgrade=True)
        elif request.method == "GET":
            python = "python" in asking.headers.get("user-agent", "").lower()
            most = MOST_PACKETS_FOR_PYTHON if python else engineio.MAX_PACKETS
            body = await self._ask(Request("poll", sid, most=most, mark=asking.query.get("t", "")[:64]))
        else:
            body = await self._ask(Request("post", sid, await request.body))
        if body is None:
            raise _refusal("unknown_session", "this session has ended, or has broken the protocol")
        return quart.current_app.response_class(
            body, headers=WITH_CREDENTIALS, content_type="text/plain; charset=UTF-8"
        )

    async def admit_upgrade(self, connection: Connection, asking: Asking) -> Upgrade:
        accepted = self._sockets.accept(asking.headers)
        converse = await self._greet(asking)
        connection.write(accepted.response)
        return self._sockets.serve_direct(connection, converse, accepted.deflate)

    async def serve_asgi(self) -> None:
        await self._sockets.serve_asgi(await self._greet(asking_of(quart.websocket)))

    async def _admit(self, asking: Asking, upgrading: str | None = None) -> Arrival:
        """Refused here, a client tries again. After a CONNECT_ERROR it never would."""
        address = (arrival := self._gate.arrival_of(asking)).address
        try:
            if upgrading:
                self._gate.check_not_draining()
            else:
                await self._gate.wait_for_turn()
            subscriber = subscriber_of(address)
            already_open = max(self._owner.by_address[subscriber], self._sessions.by_address[subscriber])
            self._gate.occupancy.check_links(address, already_open - bool(upgrading))
        except Refusal as refusal:
            refusal.status = 503
            raise
        return arrival

    async def _greet(self, asking: Asking) -> Conversation:
        self._gate.check_origin(asking)
        sid = _sid_of(asking, "websocket")
        return partial(self._converse, await self._admit(asking, sid), sid)

    async def _converse(self, arrival: Arrival, sid: str | None, socket: Socket) -> None:
        if sid is None:
            opening = engineio.encode_open(self._owner.new_sid(), self._timing, may_upgrade=False)
            packets, state = [opening], None
        elif handover := await self._take_over(sid, socket):
            packets, state = handover.packets, handover.state
        else:
            return
        link = SocketLink(arrival, self._timing, socket)
        packets.reverse()
        while packets:
            link.write(packets.pop())
        with self._owner.keep(link):
            await self._application(link, state)

    async def _take_over(self, sid: str, socket: Socket) -> Handover | None:
        """Relaying for the socket's whole life would cost a trip through the store for each delivery."""
        probe = engineio.PING + engineio.PROBE
        claimed = False
        try:
            with suppress(StoreError), trio.move_on_after(UPGRADE_SECONDS):
                if not (claimed := bool(await self._ask(Request("claim", sid)))):
                    return None
                if await socket.receive() != probe or not await self._ask(Request("probe", sid)):
                    return None
                socket.sink.write(SocketLink.wrap((engineio.PONG + engineio.PROBE).encode()))
                if await socket.receive() == engineio.UPGRADE and (
                    moved := await self._ask(Request("upgrade", sid))
                ):
                    claimed = False
                    return msgspec.msgpack.decode(moved, type=Handover)
            return None
        finally:
            if claimed:
                self._tasks.spawn(self._abandon, sid)

    async def _abandon(self, sid: str) -> None:
        with suppress(StoreError):
            await self._ask(Request("abandon", sid))


def _sid_of(asking: Asking, transport: str) -> str | None:
    if asking.query.get("EIO") != engineio.VERSION:
        raise _refusal(
            "unknown_version", "this needs Engine.IO 4, and so a Socket.IO client from version 3 on"
        )
    if asking.query.get("transport") != transport:
        raise _refusal("unknown_transport", f"this request needs `transport={transport}`")
    return asking.query.get("sid") or None
