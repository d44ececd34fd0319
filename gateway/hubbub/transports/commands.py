"""Carries out the commands that arrive on a socket."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import trio

from hubbub_protocols.commands import Command, Join, Leave, Refresh, RoomCommand, Send
from hubbub_protocols.cursors import CursorCodec
from hubbub_protocols.errors import Refusal

from ..api.node import StoreError
from ..budget.accounts import STRAIN_TO_CLOSE
from ..budget.meter import Charging, Holding, current_meter
from ..intake.dispatch import Dispatch
from ..intake.ingress import Ingress, rejection
from ..rooms.access import check_access
from ..sessions.billing import JoinCharges
from ..sessions.identities import Identities
from ..sessions.open_sessions import Sessions
from ..sessions.session import Session
from ..tasks import Tasks
from .gate import Gate

MAX_WAITING = 256
MAX_WAITING_BYTES = 256 << 10
DECODED_GROWTH = 32
"""A few bytes of `data` can be a whole list or table once they are decoded."""
UNREMARKABLE_BYTES = 8 << 10

Reply = Callable[[object], None]
"""Is called once for its command: with a receipt, an error frame, or None for a plain success."""


class _Refused(NamedTuple):
    command: Send | Join | Refresh | RoomCommand
    refusal: Refusal


Queued = Command | Refusal | _Refused
Waiting = tuple[Queued, Reply]


class Rejoin(Join, frozen=True):
    """Of a room that the viewer was in, which is not paced as its own joins are."""


@dataclass(eq=False)
class Commands:
    """Carries out one command, or some lines to one room, for any session."""

    tasks: Tasks
    dispatch: Dispatch
    _gate: Gate
    _ingress: Ingress
    _sessions: Sessions
    _identities: Identities
    _cursors: CursorCodec
    _join_charges: JoinCharges

    async def send(self, session: Session, lines: list[tuple[Send, Reply]]) -> None:
        while lines:
            receipts = await self._ingress.send(
                session.identity, session.address, [line for line, _ in lines]
            )
            for receipt, (_, reply) in zip(receipts, lines, strict=False):
                reply(receipt)
            if lines := lines[len(receipts) :]:
                await current_meter().pace(patient=True)  # they were queued before their cost was known

    async def run(self, session: Session, command: Queued) -> object:
        try:
            match command:
                case Refusal():
                    return session.refused(command)
                case _Refused():
                    return self._answer_refused(session, *command)
                case Join():
                    await self._join(session, command)
                case RoomCommand():
                    return await self.pass_to_plugin(session, command)
                case Leave():
                    session.leave(command.room)
                case Refresh():
                    await self._refresh(session, command)
        except (Refusal, StoreError) as error:
            refusal = error.refusal() if isinstance(error, StoreError) else error
            return session.refused(refusal, op="join" if isinstance(command, Join) else "refresh")
        return None

    def _answer_refused(self, session: Session, command: Command, refusal: Refusal) -> object:
        match command:
            case Send():
                return rejection(command, refusal)
            case Join(room):
                return session.refused(refusal, op="join", room=room)
            case RoomCommand():
                return self.dispatch.answer_on_socket(command, refusal)
        return session.refused(refusal, op="refresh")

    async def pass_to_plugin(self, session: Session, command: RoomCommand) -> object:
        refusal = await self.dispatch.run(session.identity, session.address, command)
        return self.dispatch.answer_on_socket(command, refusal)

    async def _join(self, session: Session, command: Join) -> None:
        room = command.room
        check_access(session.identity, room)
        try:
            self._gate.check_room_count(len({room, *session.rooms}))
            cursor = self._cursors.decode(command.cursor) if command.cursor else None
            if cursor and cursor.room != room:
                raise Refusal("bad_cursor", "the cursor belongs to another room")
            if not isinstance(command, Rejoin):
                self._join_charges.on_command(
                    session.identity.user, room, cursor, again=room in session.rooms
                )
            await session.join(room, cursor)
        except (Refusal, StoreError) as error:
            refusal = error.refusal() if isinstance(error, StoreError) else error
            refusal.details["room"] = room
            raise refusal from None

    async def _refresh(self, session: Session, command: Refresh) -> None:
        identity = await self._identities.refresh(session.identity, command.token, session.address)
        self._sessions.adopt(session, identity)
        session.tell(self._identities.hello(identity))
        for room in session.rooms:
            if not identity.may_enter(room):
                session.leave(room)
                refusal = Refusal("forbidden", "the new token may not enter this room", room=room)
                session.tell(session.refused(refusal, op="join"))


class CommandQueue:
    """Commands take effect in order, and lines that arrive together share their trips to the store.

    The worker exists only while there is work. It is not the connection's task, so a line that
    was sent just before the socket closed still counts.
    """

    __slots__ = (
        "_commands",
        "_held",
        "_holding",
        "_meter",
        "_progress",
        "_running",
        "_session",
        "_waiting",
        "_waiting_bytes",
    )

    def __init__(self, commands: Commands, session: Session) -> None:
        self._commands = commands
        self._session = session
        self._meter = current_meter()
        self._waiting: list[Waiting] | None = None
        self._waiting_bytes = self._held = 0
        self._running: deque[Waiting] | None = None
        self._holding: Holding | None = None
        self._progress: trio.Event | None = None

    async def put(self, command: Queued, size: int, reply: Reply | None = None) -> None:
        """Waits while the queue is full, which stops the socket from being read."""
        if isinstance(command, Send | Join | Refresh | RoomCommand) and (refusal := self._meter.refusal()):
            command = _Refused(command, refusal)
        if self._waiting is None:
            # A whole crowd may send these at once, and waking a worker would cost more than they do.
            if isinstance(command, RoomCommand) and self._commands.dispatch.is_quiet(command):
                (reply or self._tell)(await self._commands.pass_to_plugin(self._session, command))
                return
            self._waiting = []
            self._commands.tasks.spawn(self._work)
        self._waiting.append((command, reply or self._tell))
        self._waiting_bytes += size
        self._hold(self._held + size)
        if len(self._waiting) >= MAX_WAITING or self._waiting_bytes >= MAX_WAITING_BYTES:
            await self._wait_for_progress()

    async def finish(self) -> None:
        while self._waiting is not None:
            await self._wait_for_progress()

    def _hold(self, size: int) -> None:
        """Commands can wait long behind a catch-up that the client does not read."""
        self._held = size
        if size > UNREMARKABLE_BYTES:
            self._holding = self._holding or self._meter.holding(self._give_up)
            self._holding.resize(DECODED_GROWTH * size)
        elif self._holding:
            self._holding.resize(0)
            self._holding = None

    def _give_up(self) -> None:
        """They have no answers, so the client sends them again."""
        self._session.end("rate_limited", retry_after=STRAIN_TO_CLOSE)
        for commands in (self._waiting, self._running):
            if commands:
                commands.clear()

    async def _wait_for_progress(self) -> None:
        self._progress = trio.Event()
        await self._progress.wait()

    def _tell(self, frame: object) -> None:
        if frame:
            self._session.tell(frame)

    def _take(self, then: list[Waiting] | None) -> deque[Waiting]:
        taken = deque(self._waiting or ())
        self._waiting, self._waiting_bytes = then, 0
        if self._progress is not None:
            self._progress.set()
        return taken

    async def _work(self) -> None:
        try:
            with Charging(self._meter):
                while self._waiting:
                    commands = self._running = self._take([])
                    while commands:
                        await self._run_next(commands)
                    self._hold(self._waiting_bytes)
        except BaseException:
            self._session.end("internal_error")
            raise
        finally:
            self._running = None
            self._take(None)
            self._hold(0)

    async def _run_next(self, commands: deque[Waiting]) -> None:
        by_room: dict[str, list[tuple[Send, Reply]]] = {}
        while commands and isinstance(line := commands[0][0], Send):
            by_room.setdefault(line.room, []).append((line, commands.popleft()[1]))
        if len(by_room) == 1:
            await self._commands.send(self._session, by_room.popitem()[1])
        elif by_room:
            async with trio.open_nursery() as nursery:
                for lines in by_room.values():
                    nursery.start_soon(self._commands.send, self._session, lines)
        else:
            command, reply = commands.popleft()
            reply(await self._commands.run(self._session, command))
