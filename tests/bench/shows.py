"""What reactions cost chat, and what state costs a join.

python -m tests.bench.shows reactions [--viewers 5000] [--rate 50] [--seconds 20] [--runs 3] [--core N]
python -m tests.bench.shows joins [--viewers 1000] [--seconds 3] [--runs 7] [--core N]

Each alternates its two cases on one node, and gives medians. With `--core`, the node has that core, and the
store and the load have the others. The exit status is 1 if a line or a reaction is missing.
"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from hubbub.bench.arrivals import Arrivals
from hubbub.bench.connection import Endpoint
from hubbub.bench.meter import Meter, Schedule, Traffic
from hubbub.bench.plan import CHAT
from hubbub.bench.reactor import Reactor, raise_file_limit
from hubbub.bench.senders import speak_on_schedule
from hubbub.bench.viewers import WebSocketViewer
from tests.bench.peers.clients import HubbubSocket
from tests.bench.peers.servers import Usage
from tests.bench.peers.trial import MARK
from tests.harness import Node, Redis, make_token

SENDERS, VISITORS, PATIENCE = 25, 50, 30
REACTION = msgspec.json.encode({"op": "react", "room": "show", "name": "heart"})


class Stage:
    def __init__(self, node, store, cleanup, rate):
        self.node, self.store, self._cleanup = node, store, cleanup
        self.usage, self.reactor = Usage([node.process.pid]), Reactor()
        self.schedule = Schedule(MARK, rate)
        self.meter, self.senders_meter = Meter(self.schedule), Meter(self.schedule)
        self.reactor.after_turn += [self.meter.settle, self.senders_meter.settle]
        self.numbers = itertools.count()

    def connect(self, count, room):
        endpoint, arrivals = Endpoint(("127.0.0.1", self.node.port), "localhost"), Arrivals(self.reactor)
        kind, meter = (WebSocketViewer, self.meter) if room else (HubbubSocket, self.senders_meter)
        clients = [kind(self.reactor, endpoint, meter, room, self.new_token()) for _ in range(count)]
        for client in clients:
            self._cleanup.callback(client.disconnect)
        arrivals.add(clients)
        self.reactor.run(300, until=lambda: not arrivals.waiting)
        assert all(client.joined for client in clients), {client.ended for client in clients}
        return clients

    def new_token(self):
        return make_token(f"u{next(self.numbers)}")

    def store_commands(self):
        return self.store.client.info("stats")["total_commands_processed"]

    def hearts(self):
        return self.node.api.get("/v1/rooms/show/reactions").json()["totals"].get("heart", 0)


@contextmanager
def open_stage(core, rate=1):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as cleanup:
        if core is not None:
            os.sched_setaffinity(0, os.sched_getaffinity(0) - {core})
        cleanup.callback((store := Redis(Path(folder, "store"), "--appendonly", "yes")).kill)
        cleanup.callback((node := Node(Path(folder, "node"), store__url=store.start().url, fresh=True)).kill)
        node.start()
        if core is not None:
            os.sched_setaffinity(node.process.pid, {core})
        yield Stage(node, store, cleanup, rate)


def talk(stage, senders, viewers, reacting, seconds):
    """Each of the first `reacting` viewers sends a reaction a second, evenly spread."""
    reactor, schedule, traffic, run = stage.reactor, stage.schedule, Traffic(), next(stage.numbers)
    lines, reactions = round(schedule.rate * seconds), reacting * seconds

    def speak(number):
        text = f"{CHAT[number % len(CHAT)]} ~{number:09}"
        line = {"op": "send", "room": "show", "ref": f"{run}-{number}", "text": text}
        senders[number % len(senders)].speak(msgspec.json.encode(line))

    hearts, commands, cpu = stage.hearts(), stage.store_commands(), stage.usage.cpu_seconds()
    stage.meter.traffic, schedule.start, own_cpu = traffic, time.monotonic() + 0.1, time.process_time()
    speak_on_schedule(reactor, schedule, lines, speak)
    if reacting:
        beat = Schedule(MARK, reacting, start=schedule.start)
        speak_on_schedule(reactor, beat, reactions, lambda number: viewers[number % reacting].say(REACTION))
    reactor.run(seconds + 0.1)
    figures = {
        "node's cores": (stage.usage.cpu_seconds() - cpu) / seconds,
        "load's cores": (time.process_time() - own_cpu) / seconds,
        "store's commands a second": (stage.store_commands() - commands) / seconds,
    }
    reactor.run(PATIENCE, until=lambda: traffic.received >= lines * len(viewers))
    for _ in range(PATIENCE):
        reactor.run(1)
        if (counted := stage.hearts() - hearts) >= reactions:
            break
    p50, p99 = traffic.latency_ms(50, 99)
    missing = {
        "lines missing": lines * len(viewers) - traffic.received,
        "reactions missing": reactions - counted,
    }
    return {"p50 ms": p50, "p99 ms": p99, **figures, **missing}


def measure_reactions(options):
    with open_stage(options.core, options.rate) as stage:
        senders, viewers = stage.connect(SENDERS, ""), stage.connect(options.viewers or 5000, "show")
        cases = {count: [] for count in (0, len(viewers) // 10, len(viewers))}
        talk(stage, senders, viewers, len(viewers), 1)
        for _, count in itertools.product(range(options.runs or 3), cases):
            cases[count].append(talk(stage, senders, viewers, count, options.seconds or 20))
    for count, runs in cases.items():
        print(f"{count} reactions a second:")
        for name in runs[0]:
            each = [run[name] for run in runs]
            print(f"  {name}: {statistics.median(each):.4g}  ({', '.join(f'{value:.4g}' for value in each)})")
    without, _, with_all = (statistics.median(run["p99 ms"] for run in runs) for runs in cases.values())
    print(f"Chat's p99 with reactions is {with_all / without:.2f} times that without.")
    return any(run["lines missing"] or run["reactions missing"] for runs in cases.values() for run in runs)


def dress(node, room, with_state):
    """Both rooms have a full history. One also has a pinned line, a product card, modes and a poll."""
    path = f"/v1/rooms/{room}"
    lines = [{"kind": "chat", "user": f"u{n}", "text": CHAT[n % len(CHAT)]} for n in range(100)]
    if with_state:
        node.api.patch(f"{path}/modes", json={"slow": 5}).raise_for_status()
    ids = node.api.post(f"{path}/events", json=lines).raise_for_status().json()["ids"]
    if with_state:
        card = {"title": "Kettle, 1.7 l", "price": 29, "image": "https://shop.example.com/kettle.jpg"}
        poll = {"question": "Which song next?", "options": ["The old one", "The new one"], "seconds": 3600}
        node.api.put(f"{path}/pin", json={"target": ids[0]}).raise_for_status()
        node.api.put(f"{path}/state/card", json=card).raise_for_status()
        node.api.post(f"{path}/polls", json=poll).raise_for_status()


def cost_of_a_visit(stage, visitors, seconds):
    """Each visitor hangs up as soon as it has joined, and comes back as another user."""
    visits, cpu, until = 0, stage.usage.cpu_seconds(), time.monotonic() + seconds

    def visit(viewer):
        nonlocal visits
        assert viewer.joined, viewer.ended
        if time.monotonic() < until:
            visits += 1
            viewer.disconnect()
            viewer.joined, viewer.token, viewer.on_answer = False, stage.new_token(), visit
            viewer.open()

    for viewer in visitors:
        visit(viewer)
    stage.reactor.run(
        seconds + PATIENCE, until=lambda: time.monotonic() > until and all(v.joined for v in visitors)
    )
    return (stage.usage.cpu_seconds() - cpu) / visits * 1e6


def measure_joins(options):
    with open_stage(options.core) as stage:
        crowds, costs = {}, {"plain": [], "state": []}
        for room in costs:
            dress(stage.node, room, with_state=room == "state")
            crowds[room] = stage.connect(options.viewers or 1000, room)[:VISITORS]
        for run in range(options.runs or 7):
            for room in sorted(costs, reverse=run % 2):
                costs[room].append(cost_of_a_visit(stage, crowds[room], options.seconds or 3))
    for room, each in costs.items():
        print(f"{room}: {statistics.median(each):.0f} µs of CPU ({', '.join(f'{c:.0f}' for c in each)})")
    plain, state = map(statistics.median, costs.values())
    print(f"A join with state costs {state / plain:.2f} times one without.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["reactions", "joins"])
    for name in ("viewers", "seconds", "runs", "core"):
        parser.add_argument(f"--{name}", type=int)
    parser.add_argument("--rate", type=float, default=50)
    raise_file_limit()
    given = parser.parse_args()
    raise SystemExit({"reactions": measure_reactions, "joins": measure_joins}[given.what](given))
