"""The Engine.IO sessions of this process, and what any node may ask of those that poll."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal, NamedTuple, NoReturn

import msgspec
import trio

from hubbub_protocols import engineio
from hubbub_protocols.engineio import PeerError, State, Timing
from hubbub_protocols.signing import BadSignature, Signer

from ...api.filters import subscriber_of
from ...budget.meter import Charging, Meter
from ...metrics import Metrics
from ...sessions.identities import Arrival
from ...sessions.open_sessions import BEATS_PER_TURN
from ...store.client import StoreClient
from ...tally import Tally
from ...tasks import Tasks
from ..connection import Patience
from ..poll import pause_for
from .links import Application, Link, PollingLink
from .relay import Relay

BEATS_PER_INTERVAL = 20
LAST_POLL_SECONDS = 5
SID_BYTES = 12
DONE = b"ok"


class Request(msgspec.Struct, array_like=True):
    step: Literal["poll", "post", "claim", "probe", "upgrade", "abandon"]
    sid: str
    body: bytes = b""
    most: int = 0
    """Packets in a poll's answer."""
    mark: str = ""
    """What most clients add to tell their polls apart."""
    through: str = ""


class Handover(msgspec.Struct, array_like=True):
    """What a session takes to the process that holds its WebSocket."""

    packets: list[bytes]
    state: bytes


class Engine(NamedTuple):
    """An application that is served over Engine.IO."""

    path: str
    application: Application
    timing: Timing


class Owner:
    def __init__(
        self,
        engine: Engine,
        node_id: str,
        sids: Signer,
        store: StoreClient,
        tasks: Tasks,
        metrics: Metrics,
        patience: Patience,
    ) -> None:
        self._application = engine.application
        self._timing = engine.timing
        self._node_id = node_id
        self._tasks = tasks
        self._metrics = metrics
        self._patience = patience
        self._relay = Relay(store, tasks, engine.path.strip("/"), node_id, self._answer)
        self._sids = sids
        self._links: set[Link] = set()
        self._polling: dict[str, PollingLink] = {}
        self.by_address = Tally[str]()

    def new_sid(self) -> str:
        """Signed, or anyone could have a megabyte relayed."""
        return self._sids.sign(secrets.token_bytes(SID_BYTES) + self._node_id.encode())

    async def ask(self, request: Request) -> bytes | None:
        """Of the session's owner, here or elsewhere. None refuses it. Raises StoreError."""
        try:
            owner = self._sids.verify(request.sid)[SID_BYTES:].decode()
        except BadSignature:
            return None
        request.through = self._node_id
        return await self._relay.call(owner, msgspec.msgpack.encode(request), sum(self._timing))

    async def run(self) -> NoReturn:
        self._relay.listen()
        while True:
            await trio.sleep(self._timing.interval / BEATS_PER_INTERVAL)
            now = trio.current_time()
            for count, link in enumerate(list(self._links), 1):
                if link in self._links:
                    link.beat(now)
                if count % BEATS_PER_TURN == 0:
                    await trio.lowlevel.checkpoint()

    @contextmanager
    def keep(self, link: Link) -> Iterator[None]:
        """Round a link's application."""
        self._links.add(link)
        self.by_address.up(subscriber := subscriber_of(link.address))
        try:
            with link.scope:
                yield
        except PeerError:
            self._metrics.refusals.labels("bad_packet").inc()
        finally:
            self._links.remove(link)
            self.by_address.down(subscriber)

    def meter_of(self, sid: str) -> Meter | None:
        """Of a polling session in this process."""
        return link.meter if (link := self._polling.get(sid)) else None

    def open_polling(self, arrival: Arrival) -> str:
        sid = self.new_sid()
        self._polling[sid] = link = PollingLink(arrival, self._timing, self._patience.backlog_bytes)
        self._tasks.spawn(self._serve, sid, link)
        return sid

    async def _serve(self, sid: str, link: PollingLink) -> None:
        try:
            try:
                with Charging(link.meter), self.keep(link):
                    link.parting = await self._application(link, None)
            finally:
                link.end()
            if link.scope.cancel_called:
                return
            with trio.move_on_after(LAST_POLL_SECONDS):
                while link.mailbox.state is State.CLOSED and link.mailbox.machine.packets:
                    await trio.sleep(0.1)
        finally:
            del self._polling[sid]
            link.mailbox.release()

    async def _answer(self, encoded: bytes) -> bytes | None:
        request = msgspec.msgpack.decode(encoded, type=Request)
        link = self._polling.get(request.sid)
        if link is None or link.scope.cancel_called or link.heartbeat.is_dead(trio.current_time()):
            return None
        state = link.mailbox.state
        if state is State.UPGRADED or (state is State.CLOSED and not link.mailbox.machine.packets):
            return None
        with suppress(PeerError):
            return await self._take_step(link, request)
        self._metrics.refusals.labels("bad_packet").inc()
        link.abort(engineio.CLOSE)
        return None

    async def _take_step(self, link: PollingLink, request: Request) -> bytes | None:
        match request.step:
            case "poll":
                if await self._may_be_a_retry(link, request):
                    link.abort()
                    return None
                return await link.poll(request.most, pause_for(len(self._polling)))
            case "post":
                await link.post(request.body)
            case "claim":
                return DONE if link.claim() else None
            case "probe":
                return DONE if link.probe() else None
            case "abandon":
                link.mailbox.machine.abandon_upgrade()
            case "upgrade":
                if not await link.upgrade() or link.parting is None:
                    return None
                packets = list(map(bytes, link.mailbox.machine.packets))
                return msgspec.msgpack.encode(Handover(packets, link.parting))
        return DONE

    async def _may_be_a_retry(self, link: PollingLink, poll: Request) -> bool:
        """A balancer repeats a poll whose node has died, and the first answer would be skipped unnoticed."""
        (through, mark), link.last_poll = link.last_poll, (poll.through, poll.mark)
        if through in ("", poll.through, self._node_id) or mark != poll.mark:
            return False
        return not await self._relay.is_listening(through)
