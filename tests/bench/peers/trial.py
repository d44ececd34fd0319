"""One run of one case against one server."""

import gc
import itertools
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import msgspec

from hubbub.bench import shapes
from hubbub.bench.arrivals import Arrivals
from hubbub.bench.meter import Meter, Schedule, Traffic
from hubbub.bench.plan import CHAT
from hubbub.bench.reactor import Reactor
from hubbub.bench.senders import speak_on_schedule
from tests.harness import make_token
from tests.plugins.activity.receiver import Receiver

from .clients import CLIENTS, room_name
from .drain import drain
from .servers import open_server

MARK = re.compile(rb"~(\d{9})")
SETTLE_SECONDS = 0.5
JOIN_SECONDS = 300
CHAT_SENDERS = 200


def run_trial(case, entrant, seconds, core, chat=()):
    """Lines of real `chat` take the place of ten-byte ones. They come from many users, and carry no mark."""
    server, _, transport = entrant.partition("/")
    if chat := chat if case.ten_bytes else ():
        case = replace(case, senders=CHAT_SENDERS)
    with (
        _open_receiver(server) as receiver,
        ExitStack() as sockets,
        open_server(server, core, transport == "tls", receiver and receiver.webhook()) as (endpoint, usage),
    ):
        trial = _Trial(case, seconds, chat, CLIENTS[server], transport or "websocket", endpoint)
        for client in trial.senders + trial.viewers:
            sockets.callback(client.disconnect)
        figures = trial.measure(usage, seconds)
        if receiver:
            _check_pushed(receiver, round(figures["accepted"] * trial.lines), case.viewers)
        return figures


@contextmanager
def _open_receiver(server):
    """It stands for the site's own backend, so it runs on the generator's core."""
    with ExitStack() as cleanup:
        receiver = Receiver().start() if server == "hubbub+activity" else None
        if receiver:
            cleanup.callback(receiver.kill)
        yield receiver


def _check_pushed(receiver, lines, viewers):
    """Work that was still to do when the clock stopped would make the feed look cheaper than it is."""
    pushed = Counter(item["type"] for item in receiver.items)
    if pushed["line"] < 0.95 * lines or pushed["join"] < viewers:
        raise RuntimeError(
            f"of {lines} lines and {viewers} joins, the webhook had only {dict(pushed)} in time"
        )


class _Unmarked:
    """It stands in for `MARK`, and lets lines be counted though not timed."""

    @staticmethod
    def findall(payload):
        return [0] * payload.count(b'"text":')


class _Trial:
    def __init__(self, case, seconds, chat, clients, transport, endpoint):
        self.case, self.chat = case, chat
        self.lines = max(1, round(case.rate * seconds))
        if case.evening:
            self.shape = shapes.evening(case.viewers, case.rooms, self.lines)
        else:  # the first viewers, who may have to speak, are one in each room
            seats = [number % case.rooms for number in range(case.viewers)]
            self.shape = shapes.Shape(seats, range(case.rooms), shapes.STEADY)
        self.reactor = Reactor()
        self.schedule = Schedule(_Unmarked if chat else MARK, case.rate or 1, self.shape.beats)
        self.meter, senders_meter = Meter(self.schedule), Meter(self.schedule)
        self.reactor.after_turn += [self.meter.settle, senders_meter.settle]
        self.arrivals = Arrivals(self.reactor)
        self.only_listens = case.reads_in_c and transport != "poll" and case.senders > 0
        self.senders = [
            clients["websocket"](self.reactor, endpoint, senders_meter, "", make_token(f"s{number}"))
            for number in range(case.senders)
        ]
        self.viewers = [
            clients[transport](self.reactor, endpoint, self.meter, room_name(room), make_token(f"v{number}"))
            for number, room in enumerate(self.shape.seats)
        ]
        self.speakers = self.senders or self.viewers[: case.rooms]

    def join(self, clients):
        self.arrivals.add(clients)
        self.reactor.run(JOIN_SECONDS, until=lambda: not self.arrivals.waiting)
        self.reactor.run(SETTLE_SECONDS)
        if absent := [client.ended for client in clients if client.ended or not client.joined]:
            raise RuntimeError(f"{len(absent)} could not join, or were dropped: {set(absent)}")

    def speak(self, number, speaker=None):
        case, mark = self.case, f"~{number:09}"
        line = {"op": "send", "room": room_name(self.shape.room_of_line(number)), "ref": str(number)}
        words = CHAT[number % len(CHAT)]
        if self.chat:
            line["text"] = self.chat[number % len(self.chat)]
        elif case.senders:
            line["text"] = mark if case.ten_bytes else f"{words} {mark}"
        else:  # a receipt repeats the text, and the speaker would count that as a delivery
            line |= {"text": words, "data": {"n": mark}}
        (speaker or self.speakers[number % len(self.speakers)]).speak(msgspec.json.encode(line))

    def talk(self, lines, seconds):
        """Returns the viewers' traffic."""
        self.meter.traffic = Traffic()
        if self.only_listens:
            for viewer in self.viewers:
                self.reactor.forget(viewer.socket.fileno())
        self.schedule.start = time.monotonic() + 0.1
        stop = self.schedule.start + seconds + self.case.grace
        speak_on_schedule(self.reactor, self.schedule, lines, self.speak)
        with ThreadPoolExecutor(1) as thread:
            drained = self.only_listens and thread.submit(drain, self.viewers, self.schedule, stop)
            self.reactor.run(stop - time.monotonic())
        return drained.result() if drained else self.meter.traffic

    def flood(self, usage, seconds):
        numbers, cpu, own_cpu = itertools.count(), usage.cpu_seconds(), time.process_time()
        for sender in self.senders:
            sender.on_accepted = lambda sender=sender: self.speak(next(numbers), sender)
            sender.on_accepted()
        self.reactor.run(seconds)
        accepted = sum(sender.accepted for sender in self.senders)
        return {
            "accepted_per_cpu_second": accepted / (usage.cpu_seconds() - cpu),
            "generator_cores": (time.process_time() - own_cpu) / seconds,
        }

    def rest(self, usage, seconds):
        cpu = usage.cpu_seconds()
        self.reactor.run(seconds)
        return (usage.cpu_seconds() - cpu) / seconds

    def measure(self, usage, seconds):
        case, lines = self.case, self.lines
        self.join(self.senders)
        empty_cpu, empty_kib = usage.cpu_seconds(), usage.memory_kib()
        self.join(self.viewers)
        joining_cpu, full_kib = usage.cpu_seconds() - empty_cpu, usage.memory_kib()
        if not case.rate:
            return self.flood(usage, seconds)
        idle_cores = self.rest(usage, seconds) if "idle_cores" in case.figures else None
        gc.collect()
        gc.disable()  # a collection here would pass for the server's latency
        try:
            cpu, own_cpu = usage.cpu_seconds(), time.process_time()
            traffic = self.talk(lines, seconds)
            cpu, own_cpu = usage.cpu_seconds() - cpu, time.process_time() - own_cpu
        finally:
            gc.enable()
        said = Counter(map(self.shape.room_of_line, range(lines)))
        owed = [said[room] for room in self.shape.seats]
        accepted = sum(speaker.accepted for speaker in self.speakers)
        p50, p99 = (None, None) if self.chat else traffic.latency_ms(50, 99)
        return {
            "delivered": traffic.received / sum(owed),
            "exact": [viewer.received for viewer in self.viewers] == owed,
            "cpu_us_per_delivery": cpu / traffic.received * 1e6 if traffic.received else None,
            "cores": cpu / seconds,  # with what was left for the grace
            "idle_cores": idle_cores,
            "p50_ms": p50,
            "p99_ms": p99,
            "kib_per_viewer": (full_kib - empty_kib) / case.viewers,
            "cpu_us_per_join": joining_cpu / case.viewers * 1e6,
            "accepted": accepted / lines,
            "accepted_per_cpu_second": accepted / cpu,
            "bytes_down_per_viewer_second": traffic.bytes_down / case.viewers / seconds,
            "bytes_up_per_viewer_second": traffic.bytes_up / case.viewers / seconds,
            # A server that has fallen behind keeps the generator busy through the grace too.
            "generator_cores": own_cpu / (seconds + case.grace * (traffic.received < sum(owed))),
        }
