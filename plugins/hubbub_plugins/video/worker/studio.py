"""What `hubbub video ingest` and `hubbub video serve` run."""

import hmac
import signal
from functools import partial
from ipaddress import ip_address
from urllib.parse import parse_qsl

import msgspec
import trio

from hubbub import Refusal, check_room_name, log_fault, open_helpers
from hubbub.kit import stop_signals

from ..link import Link
from ..programs import Failure
from ..settings import Plan
from ..wire import Order, room_of_rtmp_path
from .broadcast import Broadcast
from .doorman import Visitor, keep_door
from .mediamtx import Listeners, MediaMtx
from .moderation import Scorer
from .outbox import Billing
from .source import Source
from .status import log

ARRIVAL_SECONDS = 15
GOODBYE_SECONDS = 3


class Studio:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._scorer: Scorer | None = None
        self._loading = trio.Lock()

    async def order(self, billing: Billing) -> Order:
        return msgspec.convert(await self.link.tell(billing.room, "order", {"key": billing.key}), Order)

    async def scorer(self, plan: Plan) -> Scorer | None:
        """Loaded again only if the nodes' settings have changed."""
        async with self._loading:
            if plan.moderation is None:
                self._scorer = None
            elif not self._scorer or self._scorer.settings != plan.moderation:
                self._scorer = await trio.to_thread.run_sync(Scorer, plan.moderation, abandon_on_cancel=True)
            return self._scorer

    async def prepare(self, billing: Billing, order: Order) -> Broadcast:
        return Broadcast(self.link, billing, order, await self.scorer(Plan.as_told(order.plan)))


async def ingest(link: Link, billing: Billing, source: Source, changes: dict[str, object]) -> None:
    """Ctrl-C ends the show. SIGTERM leaves it open, as it comes from a supervisor that will start another."""
    studio = Studio(link)
    broadcast = await studio.prepare(billing, msgspec.structs.replace(await studio.order(billing), **changes))

    received = []

    async def obey_signals(scope: trio.CancelScope) -> None:
        received.append(await _next_signal())
        scope.cancel()

    async with open_helpers() as tasks:
        tasks.start_soon(obey_signals, tasks.cancel_scope)
        await broadcast.run(source)
    if signal.SIGINT in received:
        with trio.move_on_after(GOODBYE_SECONDS):
            await broadcast.end_show()
    broadcast.status.log.info("off air", seconds=round(broadcast.seconds, 1))


async def serve(link: Link, listeners: Listeners, max_streams: int) -> None:
    server, studio = MediaMtx(listeners), Studio(link)
    plan = Plan.as_told(await link.plan())
    await studio.scorer(plan)
    async with open_helpers() as tasks:
        desk = _Desk(studio, server, tasks, max_streams)
        await tasks.start(server.run, await tasks.start(keep_door, desk.admits))
        log.info("listening", **{name: address for name, address in listeners._asdict().items() if address})
        await _next_signal()


async def _next_signal() -> int:
    with trio.open_signal_receiver(signal.SIGINT, *stop_signals()) as signals:
        return await anext(signals)


class _Desk:
    """Has the gateway decide on each of MediaMTX's visitors, and puts publishers on air."""

    def __init__(self, studio: Studio, server: MediaMtx, tasks: trio.Nursery, max_streams: int) -> None:
        self._studio = studio
        self._server = server
        self._tasks = tasks
        self._max_streams = max_streams
        self._on_air: dict[str, trio.CancelScope] = {}
        self._holds = False

    async def admits(self, visitor: Visitor) -> bool:
        if hmac.compare_digest(visitor.password.encode(), self._server.password.encode()):
            return visitor.action in ("api", "read")
        query = dict(parse_qsl(visitor.query))
        try:
            room = check_room_name(room_of_rtmp_path(visitor.path))
            if visitor.action == "publish" and visitor.protocol == "rtmp":
                await self._admit_publisher(visitor, Billing(room, query.get("key") or visitor.password))
            elif visitor.action != "read":
                raise Failure("only RTMP may publish")
            elif self._holds:
                raise Failure("segments are held for moderation, which a direct reader would get round")
            else:
                token = query.get("token") or visitor.password or visitor.token
                await self._studio.link.may_watch(room, token, local=ip_address(visitor.ip).is_loopback)
        except (Failure, Refusal, ValueError) as error:
            # Not its path: a host who mistypes may have put the key there.
            log.warning("refused", action=visitor.action, address=visitor.ip, cause=str(error))
            return False
        return True

    async def _admit_publisher(self, visitor: Visitor, billing: Billing) -> None:
        order = await self._studio.order(billing)
        if earlier := self._on_air.get(billing.room):
            earlier.cancel()
        elif len(self._on_air) >= self._max_streams:
            raise Failure(f"this worker has its {self._max_streams} streams")
        moderation = Plan.as_told(order.plan).moderation
        self._holds = bool(moderation and moderation.hold)
        scope = self._on_air[billing.room] = trio.CancelScope()
        self._tasks.start_soon(self._attend, visitor, billing, order, scope)

    async def _attend(
        self, publisher: Visitor, billing: Billing, order: Order, scope: trio.CancelScope
    ) -> None:
        count_tracks = partial(self._server.tracks_of, publisher.path, publisher.id)
        with scope:
            try:
                with trio.fail_after(ARRIVAL_SECONDS):
                    while not (tracks := await count_tracks()):
                        await trio.sleep(0.05)
                broadcast = await self._studio.prepare(billing, order)
                source = Source(self._server.read_url(publisher.path), live=True, silent=tracks == 1)
                await broadcast.run(source, is_there=count_tracks)
            except trio.TooSlowError:
                log.warning("the publisher sent nothing", room=billing.room)
            except Failure as failure:
                log.warning("the publisher is put off", room=billing.room, cause=failure.message)
            except Exception as error:
                log_fault("a broadcast failed", error, plugin="video", room=billing.room)
            await self._server.kick(str(publisher.id))
        if self._on_air.get(billing.room) is scope:
            del self._on_air[billing.room]
