"""Long-polling. Each poll is a short session, so any node can serve the next."""

from collections.abc import Callable

import quart
import trio

from hubbub_protocols.errors import Refusal
from hubbub_protocols.wires import BARE

from ..live.hub import Hub
from ..live.session import Channel, Session
from .gate import Asking, Gate
from .http import accepted_codec, asking_of, only_get, respond

MAX_WAIT = 25
FULL_BYTES = 256 << 10
# A poll costs the node about a millisecond. Holding each for this long per open poll keeps
# polling to a fraction of the loop's time, and makes each answer carry more.
HOLD_PER_POLL = 0.003
MAX_HOLD = 1.0


class _Answer:
    """A sink that collects encoded frames."""

    __slots__ = ("_size", "frames", "on_full", "on_overflow", "ready")

    def __init__(self) -> None:
        self.frames: list[bytes] = []
        self.ready = trio.Event()
        self.on_full: Callable[[], None] | None = None
        self.on_overflow: Callable[[], None] | None = None
        self._size = 0

    def write(self, data: bytes) -> None:
        self.frames.append(data)
        self._size += len(data)
        self.ready.set()
        if self._size > FULL_BYTES and self.on_full:
            self.on_full()

    async def drained(self) -> None:
        await trio.lowlevel.checkpoint()


class Polls:
    def __init__(self, hub: Hub, gate: Gate) -> None:
        self._hub = hub
        self._gate = gate
        self._open = 0

    async def view(self) -> quart.Response:
        only_get()
        asking = asking_of(quart.request)
        wait = _wait_of(asking)
        ticket = await self._gate.admit(asking, polling=True)
        codec, answer = accepted_codec(), _Answer()
        channel = Channel("poll", BARE[codec], answer, brief=True)
        with self._hub.sessions.open(ticket.identity, ticket.address, channel, ticket.opened_at) as session:
            if not ticket.returning:
                session.tell(self._hub.identities.hello(ticket.identity))
            await session.join_all(ticket.rooms, answer=not ticket.returning)
            if ticket.returning and all(ticket.rooms.values()) and not session.behind:
                await self._wait_for_news(session, answer, wait)
        return respond(codec.array(answer.frames), codec)

    async def _wait_for_news(self, session: Session, answer: _Answer, wait: float) -> None:
        not_before = trio.current_time() + min(self._open * HOLD_PER_POLL, MAX_HOLD)
        answer.on_full = session.end
        self._open += 1
        try:
            with trio.move_on_after(wait):
                await answer.ready.wait()
                await trio.sleep_until(not_before)
        finally:
            self._open -= 1


def _wait_of(asking: Asking) -> float:
    wait = asking.query.get("wait", type=float) if "wait" in asking.query else MAX_WAIT
    if wait is None or not wait >= 0:
        raise Refusal("bad_request", f"`wait` is a number of seconds, from 0 to {MAX_WAIT}")
    return min(wait, MAX_WAIT)
