"""One generator process: its share of the viewers and senders. The parent calls it through a pipe."""

import gc
import math
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection as Pipe
from typing import NamedTuple

from hubbub_protocols.cursors import CursorCodec
from hubbub_protocols.errors import Refusal

from .arrivals import Arrivals
from .ledger import Outcome
from .meter import Meter, Traffic
from .plan import Plan
from .reactor import Reactor
from .senders import Receipts, Sender, speak_on_schedule
from .viewers import VIEWERS, Viewer

TICK = 0.02


class Progress(NamedTuple):
    joined: int
    waiting: int
    received: int


@dataclass
class Strain:
    """How hard a process worked while lines were being sent."""

    busy_share: float = 0.0
    stalled_share: float = 0.0
    longest_stall: float = 0.0


@dataclass
class Tally:
    outcomes: Counter[Outcome]
    traffic: dict[str, Traffic]
    viewers: Counter[str]
    receipts: Receipts
    failed_joins: Counter[str]
    deferred_joins: int
    disconnects: Counter[str]
    strain: Strain


class Generator:
    def __init__(self, plan: Plan, index: int) -> None:
        self.reactor = Reactor()
        self._plan = plan
        self._index = index
        self._schedule = plan.schedule()
        self._meters = {transport: Meter(self._schedule) for transport in plan.mix}
        self.reactor.after_turn += [meter.settle for meter in self._meters.values()]
        self._arrivals = Arrivals(self.reactor)
        self._receipts = Receipts()
        self._strain = Strain()
        self._senders: dict[int, Sender] = {}
        self._viewers: dict[Viewer, str] = {}
        self._buckets: dict[Viewer, int] = {}

    def add_senders(self) -> None:
        plan, meter = self._plan, Meter(self._schedule)
        for number in range(self._index, plan.senders, plan.processes):
            self._senders[number] = Sender(
                self.reactor, plan.endpoint_of(number), meter, plan.token(f"s{number}"), self._receipts
            )
        self._arrivals.add(self._senders.values())

    def add_viewers(self) -> None:
        plan, transports = self._plan, self._plan.transports()
        for number in range(self._index, plan.viewers, plan.processes):
            transport = transports[number]
            room = plan.room(plan.shape.seats[number])
            viewer = VIEWERS[transport](
                self.reactor,
                plan.endpoint_of(number),
                self._meters[transport],
                room,
                plan.token(f"v{number}"),
            )
            self._viewers[viewer] = transport
        self._arrivals.add(self._viewers)

    def prepare(self) -> None:
        cursors = CursorCodec(self._plan.secret)
        for viewer in self._viewers:
            if viewer.joined:
                self._buckets[viewer] = 0
                with suppress(Refusal):  # from a newer release
                    self._buckets[viewer] = cursors.decode(viewer.cursor.decode()).bucket
        for meter in self._meters.values():
            meter.traffic = Traffic()
        gc.freeze()  # a full collection would pass for latency

    def start(self, moment: float) -> None:
        self._schedule.start = moment
        speak_on_schedule(self.reactor, self._schedule, self._plan.lines, self._speak)
        idle = self.reactor.idle_seconds + max(0, moment - time.monotonic())
        self.reactor.call_at(moment, partial(self._tick, moment, idle))

    def progress(self) -> Progress:
        received = sum(meter.traffic.received for meter in self._meters.values())
        return Progress(self._arrivals.joined, self._arrivals.waiting, received)

    def tally(self) -> Tally:
        return Tally(
            Counter(
                Outcome(each.room, bucket, each.received, each.skipped, each.gap, each.ended is not None)
                for each, bucket in self._buckets.items()
            ),
            {transport: meter.traffic for transport, meter in self._meters.items()},
            Counter(self._viewers[viewer] for viewer in self._buckets),
            self._receipts,
            +self._arrivals.failed,
            self._arrivals.deferred,
            Counter(
                each.ended for each in (*self._viewers, *self._senders.values()) if each.joined and each.ended
            ),
            self._strain,
        )

    def _speak(self, number: int) -> None:
        plan = self._plan
        if sender := self._senders.get(number % plan.senders):
            text = plan.texts[number % len(plan.texts)]
            room = plan.room(plan.shape.room_of_line(number))
            sender.send(room, str(number), text, data={plan.mark_key: number})

    def _tick(self, due: float, idle_at_start: float) -> None:
        now, strain = time.monotonic(), self._strain
        elapsed = now - self._schedule.start
        strain.longest_stall = max(strain.longest_stall, now - due)
        if now - due > TICK:
            strain.stalled_share += (now - due) / self._plan.seconds
        if elapsed < self._plan.seconds:
            self.reactor.call_at(now + TICK, partial(self._tick, now + TICK, idle_at_start))
        else:
            strain.busy_share = max(0, 1 - (self.reactor.idle_seconds - idle_at_start) / elapsed)


def serve(plan: Plan, index: int, pipe: Pipe, inherited: list[Pipe]) -> None:
    """Runs until the parent ends it, or is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for parents_end in inherited:
        parents_end.close()
    generator = Generator(plan, index)

    def answer(flags: int) -> None:
        method, arguments = pipe.recv()
        pipe.send(method(generator, *arguments))

    generator.reactor.watch(pipe.fileno(), answer)
    with suppress(EOFError, ConnectionError):
        generator.reactor.run(math.inf)
