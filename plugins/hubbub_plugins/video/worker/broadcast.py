"""One source on air in one room: it is transcoded, scored, published, relayed and checked."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

import httpx
import trio

from hubbub import open_helpers

from ..link import Link, Refused
from ..probe.fetching import Fetcher
from ..probe.watching import spot_check
from ..programs import Failure
from ..settings import Plan
from ..wire import STALL_TARGETS, Order, Stage, room_path
from .moderation import Moderator, Scorer
from .outbox import Billing, Outbox
from .relay import Relay
from .source import GapFound, Source, open_source
from .status import Status
from .transcoder import Segment, Transcoder

RESTART_SECONDS = 0.5
MAX_FRUITLESS_RESTARTS = 3
DECODE_FAULT_SECONDS = 10
PROGRESS_SECONDS = 60


class Broadcast:
    def __init__(self, link: Link, billing: Billing, order: Order, scorer: Scorer | None) -> None:
        self._link = link
        self._room = billing.room
        self._order = order
        self._plan = Plan.as_told(order.plan)
        self.status = status = Status(self._room)
        self._moderator = Moderator(scorer, link, self._room, status) if scorer else None
        self._relay = Relay(order.relay, status) if order.relay else None
        self._outbox = Outbox(link, billing, status, self._moderator, self._note_published)
        self._made_at = 0.0
        self._on_air = trio.Event()
        self.seconds = 0.0
        """Published so far."""

    async def run(self, source: Source, is_there: Callable[[], Awaitable[object]] | None = None) -> None:
        """Until the source is over, or `is_there` denies it. Raises Failure, as when the node ends it."""
        async with open_helpers() as tasks:
            tasks.start_soon(self._outbox.send)
            tasks.start_soon(self._outbox.keep_reporting, 1.5 * self._plan.segment_seconds)
            tasks.start_soon(self._notice_silence)
            tasks.start_soon(self._verify)
            if self._moderator:
                tasks.start_soon(self._moderator.run)
            if self._relay:
                tasks.start_soon(self._relay.run)
            await self._transcode(source, is_there)
            await self._outbox.drain()
            if is_there is None:
                await self.end_show()
            else:
                self.status.fail("ingest", "the publisher has left")
                await self._outbox.report()
            if self._relay:
                await self._relay.drain()

    async def end_show(self) -> None:
        """If this fails the show ends all the same, once the node has waited for a reconnect."""
        if self._outbox.claimed:
            with suppress(Refused):
                await self._link.tell(self._room, "finish", {"worker": self.status.worker})

    async def _transcode(self, source: Source, is_there: Callable[[], Awaitable[object]] | None) -> None:
        position, fruitless = 0.0, 0
        while True:
            transcoder = Transcoder(self._plan, self._order.keep, self._note_made, self._note_decode_error)
            stage: Stage = "ingest"
            try:
                async with open_source(source, position) as opened:
                    if position and not source.loop and position >= (opened.shape.seconds or math.inf) - 1:
                        return  # ffmpeg died with nothing left to do
                    stage = "transcode"
                    await transcoder.run(opened)
                if not source.live:
                    return
                stage, failure = "ingest", Failure("the source has ended")
            except Failure as caught:
                failure = caught
                if isinstance(caught, GapFound):
                    source = replace(source, has_gaps=True)
            position += transcoder.seconds
            fruitless = 0 if transcoder.seconds else fruitless + 1
            if is_there and not await is_there():
                return
            if source.live and position and not is_there:
                if trio.current_time() > self._made_at + self._plan.reconnect_seconds:
                    return
            elif fruitless >= MAX_FRUITLESS_RESTARTS or (stage == "ingest" and not position):
                raise failure
            self.status.fail(stage, failure.message)
            self.status.counts.restarts += 1
            await trio.sleep(RESTART_SECONDS * min(1 + fruitless, 4))

    def _note_made(self, segment: Segment) -> None:
        self._made_at = segment.made_at
        self.status.works("ingest")
        self.status.works("transcode")
        self._outbox.add(segment)

    def _note_decode_error(self, complaint: str) -> None:
        self.status.counts.decode_errors += 1
        if self._made_at:
            self.status.fail(
                "transcode", Failure(f"decode errors: {complaint}").message, DECODE_FAULT_SECONDS
            )

    def _note_published(self, segment: Segment) -> None:
        if self.seconds % PROGRESS_SECONDS < segment.seconds:
            names = " ".join(f"{each.size}p" for each in segment.take.renditions)
            self.status.log.info("on air", renditions=names, seconds=round(self.seconds))
        self.seconds += segment.seconds
        self._on_air.set()
        if self._relay:
            self._relay.add(segment)

    async def _notice_silence(self) -> NoReturn:
        await self._on_air.wait()
        patience = STALL_TARGETS * self._plan.segment_seconds
        while True:
            await trio.sleep_until(max(self._made_at + patience, trio.current_time() + 1))
            silent = trio.current_time() >= self._made_at + patience
            if silent and not (self.status.fault("ingest") or self.status.fault("transcode")):
                self.status.fail("ingest", "the source sends too little, or ffmpeg cannot keep up")

    async def _verify(self) -> NoReturn:
        """Plays the viewer now and then: through the CDN if there is one, and the room is open to guests."""
        await self._on_air.wait()
        path = f"{room_path(self._room)}/master.m3u8"
        async with httpx.AsyncClient() as anonymous:
            while True:
                await trio.sleep(self._plan.verify_seconds)
                client, site = self._link.client, str(self._link.client.base_url)
                with suppress(Refused):
                    if self._order.public_url:
                        await self._link.may_watch(self._room, None)
                        client, site = anonymous, self._order.public_url
                if problem := await spot_check(Fetcher(client, site.rstrip("/") + path)):
                    self.status.fail("delivery", problem)
                else:
                    self.status.works("delivery")
