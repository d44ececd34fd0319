"""Many viewers on one node for a long time, with heartbeats, churn and chat: its memory and its stalls.

python -m tests.bench.soak [SECONDS] [VIEWERS]

Each minute a tenth of the viewers leave, and new users take their places. One viewer in ten streams.
It fails if the node drops or refuses a viewer, or if one who stayed throughout missed a line.
"""

import itertools
import multiprocessing
import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import click
from prometheus_client.parser import text_string_to_metric_families

from hubbub.bench.arrivals import Arrivals
from hubbub.bench.connection import Endpoint
from hubbub.bench.meter import Meter
from hubbub.bench.plan import Plan
from hubbub.bench.reactor import Reactor, raise_file_limit
from hubbub.bench.senders import Receipts, Sender, speak_on_schedule
from hubbub.bench.viewers import StreamViewer, WebSocketViewer
from tests.bench.peers.servers import resident_kib
from tests.harness import SECRET, Node, children_of
from tests.viewers import Raw, masked, upgrade

REPORT_SECONDS = 30
CHURN_PER_SECOND = 0.1 / 60
ROOMS, LINES_PER_SECOND, SENDERS = 10, 10, 20
PING_SECONDS = 0.005
SPARE_FILES = 300
# Each has its own range of ports, and a viewer who leaves holds one for another minute.
SOURCES = tuple(f"127.0.0.{number}" for number in range(1, 9))


def ping(port, token, longest):
    """In a process of its own, so that the generator's stalls are not taken for the node's."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with Raw(port, upgrade(f"/v1/ws?token={token}")) as link:
        link.head()
        while True:
            sent = time.monotonic()
            link.send(masked(b"", 0x89))
            while link.message()[0] != 0xA:
                pass
            with longest.get_lock():
                longest.value = max(longest.value, time.monotonic() - sent)
            time.sleep(PING_SECONDS)


def lag_buckets(node):
    families = text_string_to_metric_families(node.api.get("/metrics").raise_for_status().text)
    samples = next(family.samples for family in families if family.name == "hubbub_loop_lag_seconds")
    return Counter({float(each.labels["le"]): each.value for each in samples if "le" in each.labels})


def longest_lag_ms(before, after):
    """A histogram gives only a bound: that of the first bucket to hold all of the new samples."""
    new = after - before
    return 1000 * min((bound for bound in new if new[bound] == new[float("inf")]), default=float("inf"))


class Audience:
    def __init__(self, plan):
        self.plan = plan
        self.reactor = Reactor()
        self.schedule = plan.schedule()
        self.meter = Meter(self.schedule)
        self.reactor.after_turn.append(self.meter.settle)
        self.arrivals = Arrivals(self.reactor)
        self.receipts = Receipts()
        self.numbers = itertools.count()
        self.random = random.Random(1)
        self.senders = [
            Sender(self.reactor, plan.endpoint, self.meter, plan.token(f"s{number}"), self.receipts)
            for number in range(plan.senders)
        ]
        self.viewers = [self.newcomer() for _ in range(plan.viewers)]
        self.stayers = set(self.viewers)

    def newcomer(self):
        plan, number = self.plan, next(self.numbers)
        kind = StreamViewer if self.random.random() < 0.1 else WebSocketViewer
        token = plan.token(f"v{number}")
        return kind(self.reactor, plan.endpoint_of(number), self.meter, plan.room(number), token)

    def gather(self):
        self.arrivals.add(self.senders + self.viewers)
        self.reactor.run(600, until=lambda: not self.arrivals.waiting)

    def begin(self):
        self.schedule.start = time.monotonic()
        speak_on_schedule(self.reactor, self.schedule, self.plan.lines, self.speak)
        self.churn()

    def speak(self, number):
        plan = self.plan
        sender, text = self.random.choice(self.senders), self.random.choice(plan.texts)
        sender.send(plan.room(number), str(number), text, data={plan.mark_key: number})

    def churn(self):
        seat = self.random.randrange(len(self.viewers))
        if (leaver := self.viewers[seat]).joined and not leaver.ended:
            leaver.disconnect()
            self.stayers.discard(leaver)
            self.viewers[seat] = self.newcomer()
            self.arrivals.add([self.viewers[seat]])
        self.reactor.call_at(time.monotonic() + 1 / (CHURN_PER_SECOND * len(self.viewers)), self.churn)

    def faults(self):
        # A newcomer's count includes history, so only those who stayed can be checked.
        short = sum(each.received != self.receipts.accepted[each.room] for each in self.stayers)
        dropped = Counter(f"dropped ({x.ended})" for x in self.viewers + self.senders if x.joined and x.ended)
        others = Counter(
            missed_lines=short, lines_not_accepted=self.plan.lines - self.receipts.accepted.total()
        )
        return dict(dropped + self.arrivals.failed + others)


def watch(node, audience, longest_ping):
    stores, start = children_of(node.process.pid), time.monotonic()
    rows, before = [], lag_buckets(node)
    print("seconds  sessions  joins  node MiB  store and archive MiB  longest ping ms  loop lag ms")
    while (left := start + audience.plan.seconds - time.monotonic()) > 0:
        audience.reactor.run(min(REPORT_SECONDS, left))
        with longest_ping.get_lock():
            ping_ms, longest_ping.value = longest_ping.value * 1000, 0
        after = lag_buckets(node)
        memory, lag_ms = resident_kib(node.process.pid) / 1024, longest_lag_ms(before, after)
        rows.append((memory, ping_ms, lag_ms))
        before = after
        print(
            f"{time.monotonic() - start:7.0f}  {node.metric('hubbub_sessions'):8.0f}  "
            f"{audience.arrivals.joined:5}  {memory:8.1f}  {sum(map(resident_kib, stores)) / 1024:21.1f}  "
            f"{ping_ms:15.1f}  {f'<= {lag_ms:g}':>11}",
            flush=True,
        )
    memory, pings, lags = zip(*rows, strict=True)
    print(f"MiB: {memory[0]:.1f} at first, {memory[len(rows) // 2]:.1f} halfway, {memory[-1]:.1f} at last")
    print(f"Longest stall: {max(pings):.1f} ms by ping, and at most {max(lags):g} ms by the node's own timer")


@click.command(help=__doc__)
@click.argument("seconds", default=600, type=click.IntRange(1, 86_400))
@click.argument("viewers", default=18_000, type=click.IntRange(ROOMS, 90_000))
def main(seconds, viewers):
    if (limit := raise_file_limit()) < viewers + SPARE_FILES:
        raise click.ClickException(f"`ulimit -Hn` is {limit}, and this needs {viewers + SPARE_FILES}")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as cleanup:
        node = Node(Path(folder), rooms__archive=True)
        cleanup.callback(node.kill)
        node.start()
        longest_ping = multiprocessing.Value("d")
        token = node.token("pinger", ttl=seconds + 3600)
        pinger = multiprocessing.Process(target=ping, args=(node.port, token, longest_ping))
        pinger.start()
        cleanup.callback(pinger.kill)
        endpoint = Endpoint(("127.0.0.1", node.port), f"127.0.0.1:{node.port}")
        load = {"viewers": viewers, "rooms": ROOMS, "rate": LINES_PER_SECOND, "senders": SENDERS}
        plan = Plan(endpoint, SECRET, seconds=seconds, wait=10, mix={}, processes=1, sources=SOURCES, **load)
        audience, began = Audience(plan), time.monotonic()
        audience.gather()
        print(f"Joined in {time.monotonic() - began:.1f} s; longest ping {longest_ping.value * 1000:.0f} ms")
        longest_ping.value = 0
        audience.begin()
        watch(node, audience, longest_ping)
        audience.reactor.run(plan.wait, until=lambda: not audience.faults())
        if faults := audience.faults() | ({} if pinger.is_alive() else {"pinger": "gave up"}):
            raise click.ClickException(f"faults: {faults}")
        print(f"No one was dropped, and the {len(audience.stayers):,} who stayed throughout got every line")


if __name__ == "__main__":
    main()
