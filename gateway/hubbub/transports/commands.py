"""Carries out the commands that arrive on a socket."""

from collections import deque

import trio

from hubbub_protocols.codecs import Codec
from hubbub_protocols.commands import Command, Join, Leave, Refresh, Send, parse_command
from hubbub_protocols.errors import Refusal

from ..api.node import StoreError
from ..live.hub import Hub
from ..live.identities import check_access
from ..live.session import Session
from .gate import Gate

MAX_WAITING = 256
MAX_WAITING_BYTES = 256 << 10


class CommandQueue:
    """Commands take effect in order, and lines that arrive together share their trips to the store.

    The worker exists only while there is work. It is not the connection's task, so a line that
    was sent just before the socket closed still counts.
    """

    __slots__ = ("_gate", "_hub", "_session", "_space", "_waiting", "_waiting_bytes")

    def __init__(self, hub: Hub, gate: Gate, session: Session) -> None:
        self._hub = hub
        self._gate = gate
        self._session = session
        self._waiting: list[Command | Refusal] | None = None
        self._waiting_bytes = 0
        self._space: trio.Event | None = None

    async def put(self, raw: bytes | str, codec: Codec) -> None:
        """Waits while the queue is full, which stops the socket from being read."""
        if self._waiting is None:
            self._waiting = []
            self._hub.tasks.spawn(self._work)
        try:
            self._waiting.append(parse_command(raw, codec))
        except Refusal as refusal:
            self._waiting.append(refusal)
        self._waiting_bytes += len(raw)
        if len(self._waiting) >= MAX_WAITING or self._waiting_bytes >= MAX_WAITING_BYTES:
            self._space = trio.Event()
            await self._space.wait()

    async def _work(self) -> None:
        try:
            while self._waiting:
                commands = deque(self._waiting)
                self._waiting, self._waiting_bytes = [], 0
                if self._space is not None:
                    self._space.set()
                while commands:
                    await self._run_next(commands)
        except BaseException:
            self._session.end("internal_error")
            raise
        finally:
            self._waiting = None

    async def _run_next(self, commands: deque[Command | Refusal]) -> None:
        by_room: dict[str, list[Send]] = {}
        while commands and isinstance(line := commands[0], Send):
            by_room.setdefault(line.room, []).append(line)
            commands.popleft()
        if len(by_room) == 1:
            await self._send(by_room.popitem()[1])
        elif by_room:
            async with trio.open_nursery() as nursery:
                for lines in by_room.values():
                    nursery.start_soon(self._send, lines)
        else:
            await self._run(commands.popleft())

    async def _send(self, lines: list[Send]) -> None:
        session = self._session
        while lines:
            receipts = await self._hub.ingress.send(session.identity, session.address, lines)
            lines = lines[len(receipts) :]
            for receipt in receipts:
                session.tell(receipt)

    async def _run(self, command: Command | Refusal) -> None:
        session = self._session
        try:
            match command:
                case Refusal():
                    session.refuse(command)
                case Join():
                    await self._join(command)
                case Leave():
                    session.leave(command.room)
                case Refresh():
                    await self._refresh(command)
        except Refusal as refusal:
            session.refuse(refusal, op="join" if isinstance(command, Join) else "refresh")

    async def _join(self, command: Join) -> None:
        session, room = self._session, command.room
        check_access(session.identity, room)
        try:
            self._gate.check_room_count(len({room, *session.rooms}))
            self._gate.pace_join(session.identity.user)
            cursor = self._hub.cursors.decode(command.cursor) if command.cursor else None
            if cursor and cursor.room != room:
                raise Refusal("bad_cursor", "the cursor belongs to another room")
            await session.join(room, cursor)
        except StoreError:
            raise Refusal(
                "store_unavailable", "the store does not answer", room=room, retry_after=1
            ) from None
        except Refusal as refusal:
            refusal.details["room"] = room
            raise

    async def _refresh(self, command: Refresh) -> None:
        session, identities = self._session, self._hub.identities
        identity = await identities.refresh(session.identity, command.token, session.address)
        self._hub.sessions.adopt(session, identity)
        session.tell(identities.hello(identity))
        for room in session.rooms:
            if not identity.may_enter(room):
                session.leave(room)
                session.refuse(
                    Refusal("forbidden", "the new token may not enter this room", room=room), op="join"
                )
