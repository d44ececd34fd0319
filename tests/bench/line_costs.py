"""What a line and a viewer cost each part of a cluster, for sizing.

python -m tests.bench.line_costs

1,000 senders on one node speak again as soon as they are answered. Another node follows the room for one
viewer, sampling to 50 lines a second. Then the room sheds nearly all. Then 1,000 viewers only sit; and
last, each of 50 hangs up as soon as it has joined, and comes back as another user.
"""

import itertools
import statistics
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from hubbub.bench.arrivals import Arrivals
from hubbub.bench.connection import Endpoint
from hubbub.bench.meter import Meter, Schedule
from hubbub.bench.plan import CHAT
from hubbub.bench.reactor import Reactor, raise_file_limit
from tests.bench.peers.clients import HubbubSocket
from tests.bench.peers.servers import Usage
from tests.bench.peers.trial import MARK
from tests.harness import Node, Redis, make_token

CROWD, VISITORS, SECONDS, RUNS = 1000, 50, 2, 3


class Sender(HubbubSocket):
    numbers = itertools.count()
    answered = 0

    def take(self, data, split):
        super().take(data, split)
        if b'"receipt"' in data:
            self.answered += 1
            self.speak_again()

    def speak_again(self):
        number = next(self.numbers)
        text = f"{CHAT[number % len(CHAT)]} {number}"
        self.speak(msgspec.json.encode({"op": "send", "room": "show", "ref": str(number), "text": text}))


@contextmanager
def open_crowd(room, **settings):
    """Yields the crowd, which is on the first node, and a function that gives CPU µs for each of a count."""

    def start(process):
        cleanup.callback(process.kill)
        return process.start()

    def connect(node, room, user):
        client = Sender(
            reactor, Endpoint(("127.0.0.1", node.port), "localhost"), meter, room, make_token(user)
        )
        cleanup.callback(client.disconnect)
        return client

    def run_once(count):
        before, counted = [usage.cpu_seconds() for usage in usages], count()
        reactor.run(SECONDS)
        counted = count() - counted
        return [
            (usage.cpu_seconds() - was) / counted * 1e6 for usage, was in zip(usages, before, strict=True)
        ]

    def costs(count):
        node, store, other = map(statistics.median, zip(*(run_once(count) for _ in range(RUNS)), strict=True))
        return f"CPU µs: its node {node:.1f}, the store {store:.1f}, the other node {other:.1f}"

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as cleanup:
        store = start(Redis(Path(folder, "store"), "--appendonly", "yes"))
        settings |= {"store__url": store.url, "rooms__viewer_rate": 50}
        near, far = (start(Node(Path(folder, name), **settings)) for name in "ab")
        usages = [Usage([each.process.pid]) for each in (near, store, far)]
        reactor, meter = Reactor(), Meter(Schedule(MARK, 1))
        reactor.after_turn.append(meter.settle)
        crowd, arrivals = [connect(near, room, f"u{number}") for number in range(CROWD)], Arrivals(reactor)
        arrivals.add([*crowd, connect(far, "show", "viewer")])
        reactor.run(60, until=lambda: not arrivals.waiting)
        yield crowd, costs


def measure_lines(room_rate):
    with open_crowd("", limits__room_lines_per_second=room_rate) as (senders, costs):
        for sender in senders:
            sender.speak_again()
        return costs(lambda: sum(sender.answered for sender in senders))


def measure_silence():
    """This includes what idle processes use."""
    with open_crowd("show") as (_, costs):
        return costs(lambda: time.monotonic() * CROWD)


def measure_visits():
    visits = 0

    def visit(viewer):
        nonlocal visits
        assert viewer.joined, viewer.ended
        visits += 1
        viewer.disconnect()
        viewer.joined, viewer.token, viewer.on_answer = False, make_token(f"visitor{visits}"), visit
        viewer.open()

    with open_crowd("show") as (viewers, costs):
        for viewer in viewers[:VISITORS]:
            visit(viewer)
        return costs(lambda: visits)


if __name__ == "__main__":
    raise_file_limit()
    print("A line accepted.", measure_lines(0))
    print("A line shed.", measure_lines(10))
    print("A silent viewer, for a second.", measure_silence())
    print("A viewer who joins and hangs up.", measure_visits())
