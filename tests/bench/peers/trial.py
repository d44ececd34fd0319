"""One run of one case against one server."""

import gc
import itertools
import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import msgspec

from hubbub.bench.arrivals import Arrivals
from hubbub.bench.connection import Endpoint
from hubbub.bench.meter import Meter, Schedule, Traffic
from hubbub.bench.plan import CHAT
from hubbub.bench.reactor import Reactor
from hubbub.bench.senders import speak_on_schedule
from tests.harness import make_token

from .clients import CLIENTS, room_name
from .drain import drain
from .servers import open_server

MARK = re.compile(rb"~(\d{9})")
SETTLE_SECONDS = 0.5
JOIN_SECONDS = 300


def run_trial(case, entrant, seconds, core):
    server, _, transport = entrant.partition("/")
    with ExitStack() as sockets, open_server(server, core) as (port, usage):
        return _Trial(case, CLIENTS[server], transport or "websocket", port, sockets).measure(usage, seconds)


class _Trial:
    def __init__(self, case, clients, transport, port, sockets):
        self.case = case
        self.reactor = Reactor()
        self.schedule = Schedule(MARK, case.rate or 1)
        self.meter, senders_meter = Meter(self.schedule), Meter(self.schedule)
        self.reactor.after_turn += [self.meter.settle, senders_meter.settle]
        self.arrivals = Arrivals(self.reactor)
        self.only_listens = transport != "poll" and case.senders > 0
        endpoint = Endpoint(("127.0.0.1", port), f"127.0.0.1:{port}")
        self.senders = [
            clients["websocket"](self.reactor, endpoint, senders_meter, "", make_token(f"s{number}"))
            for number in range(case.senders)
        ]
        self.viewers = [
            clients[transport](
                self.reactor, endpoint, self.meter, room_name(n % case.rooms), make_token(f"v{n}")
            )
            for n in range(case.viewers)
        ]
        self.speakers = self.senders or self.viewers[: case.rooms]
        for client in self.senders + self.viewers:
            sockets.callback(client.disconnect)

    def join(self, clients):
        self.arrivals.add(clients)
        self.reactor.run(JOIN_SECONDS, until=lambda: not self.arrivals.waiting)
        self.reactor.run(SETTLE_SECONDS)
        if absent := [client.ended for client in clients if client.ended or not client.joined]:
            raise RuntimeError(f"{len(absent)} could not join, or were dropped: {set(absent)}")

    def speak(self, number, speaker=None):
        case, mark = self.case, f"~{number:09}"
        line = {"op": "send", "room": room_name(number % case.rooms), "ref": str(number)}
        words = CHAT[number % len(CHAT)]
        if case.senders:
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

    def measure(self, usage, seconds):
        case, lines = self.case, max(1, round(self.case.rate * seconds))
        self.join(self.senders)
        empty_cpu, empty_kib = usage.cpu_seconds(), usage.memory_kib()
        self.join(self.viewers)
        joining_cpu, full_kib = usage.cpu_seconds() - empty_cpu, usage.memory_kib()
        if not case.rate:
            return self.flood(usage, seconds)
        gc.collect()
        gc.disable()  # a collection here would pass for the server's latency
        try:
            cpu, own_cpu = usage.cpu_seconds(), time.process_time()
            traffic = self.talk(lines, seconds)
            cpu, own_cpu = usage.cpu_seconds() - cpu, time.process_time() - own_cpu
        finally:
            gc.enable()
        owed = [len(range(number % case.rooms, lines, case.rooms)) for number in range(case.viewers)]
        accepted = sum(speaker.accepted for speaker in self.speakers)
        p50, p99 = traffic.latency_ms(50, 99)
        return {
            "delivered": traffic.received / sum(owed),
            "exact": [viewer.received for viewer in self.viewers] == owed,
            "cpu_us_per_delivery": cpu / traffic.received * 1e6 if traffic.received else None,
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
