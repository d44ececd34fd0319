"""A viewer's session over Socket.IO. Recovery needs no other node: the `pid` is a session string."""

import secrets
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec

from hubbub_protocols.commands import Command, CommandParser, RoomCommand, Send
from hubbub_protocols.cursors import CursorCodec
from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import Receipt
from hubbub_protocols.socketio import MAIN, Connection, Kind, Packet
from hubbub_protocols.wires import CURSOR_SEPARATOR, deflating

from ...api.following import Followed
from ...api.identity import Identity
from ...budget.meter import current_meter
from ...metrics import Metrics
from ...sessions.billing import payers_for
from ...sessions.identities import Arrival, Identities
from ...sessions.open_sessions import Sessions
from ...sessions.session import Channel, Session
from ..commands import CommandQueue, Commands, Rejoin, Reply
from ..engineio.links import Link, Upgraded
from ..gate import Gate
from .offsets import OffsetSink, wire_for
from .peer import Peer

PATH = "/socket.io/"
NAMESPACES = (MAIN,)


class _Auth(msgspec.Struct):
    token: str | None = None
    pid: str | None = None
    offset: str | None = None


class _Viewer(msgspec.Struct):
    identity: Identity
    opened_at: float
    cursors: dict[str, str]


class _State(msgspec.Struct):
    """What an upgrade takes along."""

    connection: Connection
    viewer: _Viewer | None = None
    connects: int = 0
    token: str | None = None
    """From the first request, since a browser cannot repeat its `Authorization` on a WebSocket."""


@dataclass(eq=False)
class Chat:
    _gate: Gate
    _sessions: Sessions
    _identities: Identities
    _cursors: CursorCodec
    _commands: Commands
    _metrics: Metrics
    _frame_bytes: Followed[int]

    async def converse(self, link: Link, handed: bytes | None) -> bytes | None:
        fresh = _State(Connection(self._frame_bytes.now))
        state = msgspec.msgpack.decode(handed, type=_State) if handed else fresh
        state.token = link.arrival.token or state.token
        arrival = replace(link.arrival, token=state.token)
        peer = Peer(link, state.connection, NAMESPACES, self._frame_bytes)
        if state.viewer:
            current_meter().bill(*payers_for(state.viewer.identity, link.address))
        try:
            goes_on = not state.viewer or await self._serve(peer, state.viewer, None)
            while goes_on:
                state.viewer = None
                auth = _auth_of((await peer.receive())[0])
                try:
                    await self._pace(state)
                    viewer, pid = await self._identify(auth, arrival)
                    await self._gate.charge_to(viewer.identity, link.address)
                    self._gate.occupancy.check_session(viewer.identity, link.address)
                except Refusal as refusal:
                    self._metrics.refusals.labels(refusal.code).inc()
                    # A client comes back after its transport closes, but never after a CONNECT_ERROR.
                    if goes_on := "retry_after" not in refusal.details:
                        await peer.refuse({"message": refusal.code, "data": refusal.body()})
                else:
                    state.viewer = viewer
                    goes_on = await self._serve(peer, viewer, pid)
        except Upgraded:
            return msgspec.msgpack.encode(state)
        return None

    async def _pace(self, state: _State) -> None:
        """The link's own admission pays for one CONNECT. Each may bring a new guest, and new seats."""
        state.connects += 1
        if state.connects > 1:
            await self._gate.wait_for_turn()

    async def _identify(self, auth: _Auth | str, arrival: Arrival) -> tuple[_Viewer, str]:
        """The viewer, and its `pid` if it has recovered."""
        if isinstance(auth, str):
            raise Refusal("bad_request", auth)
        identities, arrival = self._identities, replace(arrival, token=auth.token or arrival.token)
        if auth.pid and auth.offset is not None:
            with suppress(Refusal):  # the token alone decides whether it may start afresh
                texts = auth.offset.split(CURSOR_SEPARATOR) if auth.offset else []
                self._gate.check_room_count(len(texts))
                cursors = {self._cursors.decode(text).room: text for text in texts}
                viewer = _Viewer(*await identities.recover(arrival, auth.pid), cursors)
                # With no room it has nothing to recover, and may have lost its first join.
                return viewer, auth.pid if cursors else ""
        identity, _, opened_at = await identities.identify(arrival)
        return _Viewer(identity, opened_at, {}), ""

    async def _serve(self, peer: Peer, viewer: _Viewer, pid: str | None) -> bool:
        """Returns whether the link goes on. With no `pid` at all, the session was only upgraded."""
        link = peer.link
        sink = OffsetSink(link, viewer.cursors)
        channel = Channel("socketio", deflating(wire_for(link.wrap), link.deflation), sink)
        with (
            self._sessions.open(viewer.identity, link.address, channel, viewer.opened_at) as session,
            session.scope,
        ):
            if pid is not None:
                self._welcome(peer, sink, viewer.identity, pid)
            commands = CommandQueue(self._commands, session)
            # Through the queue: a catch-up waits for polls, which may wait for a POST to be taken.
            for room, cursor in list(sink.cursors.items()):
                await commands.put(Rejoin(room, cursor), 0, partial(_after_rejoin, sink, session, room))
            try:
                await self._listen(peer, sink, session, commands)
            except Upgraded:
                session.moving = True
                await commands.finish()
                viewer.identity = session.identity
                raise
            await commands.finish()
            return True
        if session.farewell is None or session.farewell.reconnect:
            return False
        peer.send(Packet(Kind.DISCONNECT))
        return True

    def _welcome(self, peer: Peer, sink: OffsetSink, identity: Identity, pid: str) -> None:
        hello = self._identities.hello(identity)
        peer.send(Packet(Kind.CONNECT, {"sid": secrets.token_urlsafe(15), "pid": pid or hello.session}))
        sink.restate(hello)  # a client has no offset, and so cannot recover, until an event carries one

    async def _listen(self, peer: Peer, sink: OffsetSink, session: Session, commands: CommandQueue) -> None:
        while True:
            packet, size = await peer.receive()
            if packet.kind is Kind.DISCONNECT:
                return
            if packet.kind is Kind.EVENT:
                command = _command_of(self._commands.dispatch.parser, packet.data)
                reply = partial(_reply, peer, sink, session, command, packet.ack)
                if packet.flaw:
                    if isinstance(command, Send):
                        reply = partial(_reject, reply, command, packet.flaw)
                    command = Refusal("bad_command", packet.flaw)
                await commands.put(command, size, reply)
                del command, reply
            del packet  # or an idle link would keep it, and it can take megabytes


def _auth_of(connect: Packet) -> _Auth | str:
    """Only these fields are kept while the session lasts. A string says what is wrong with them."""
    try:
        return msgspec.convert(connect.data or {}, _Auth)
    except msgspec.ValidationError as error:
        return f"in `auth`: {error}"[:200]


def _command_of(parser: CommandParser, arguments: list[Any]) -> Command | Refusal:
    try:
        match arguments:
            case [op, dict(fields), *_]:
                return parser.convert(fields | {"op": op})
    except Refusal as refusal:
        return refusal
    return Refusal("bad_command", "emit a command, such as `join` or `send`, with an object of its fields")


def _reject(reply: Reply, line: Send, flaw: str, _error: object) -> None:
    reply(Receipt("rejected", line.ref, reason="bad_text", message=flaw))


def _after_rejoin(sink: OffsetSink, session: Session, room: str, error: Any) -> None:
    if error and "retry_after" in error:
        session.end(error["error"])
    elif error and not session.ended:
        session.tell(error)
        sink.keep_only(sink.cursors.keys() - {room})


def _reply(
    peer: Peer, sink: OffsetSink, session: Session, command: object, ack: int | None, frame: object
) -> None:
    if session.ended:
        return
    if not isinstance(command, Send | RoomCommand):
        sink.keep_only(session.rooms)
    if ack is not None:
        peer.send(Packet(Kind.ACK, [frame or {"type": "done"}], ack=ack))
    elif frame:
        session.tell(frame)
