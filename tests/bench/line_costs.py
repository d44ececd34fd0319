"""What one line costs each part of a cluster, for sizing.

python -m tests.bench.line_costs

1,000 senders on one node speak again as soon as they are answered. Another node follows the room for one
viewer, sampling to 50 lines a second. The second figure is for a room that sheds nearly all.
"""

import itertools
import statistics
import tempfile
from contextlib import ExitStack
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

SENDERS, SECONDS, RUNS = 1000, 3, 3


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
        line = {
            "op": "send",
            "room": "show",
            "ref": str(number),
            "text": f"{CHAT[number % len(CHAT)]} {number}",
        }
        self.speak(msgspec.json.encode(line))


def measure(folder, cleanup, room_rate):
    def start(process):
        cleanup.callback(process.kill)
        return process.start()

    def connect(kind, node, room, user):
        endpoint = Endpoint(("127.0.0.1", node.port), "localhost")
        cleanup.callback((client := kind(reactor, endpoint, meter, room, make_token(user))).disconnect)
        return client

    store = start(Redis(folder / "store", "--appendonly", "yes"))
    settings = {"store__url": store.url, "rooms__viewer_rate": 50, "limits__room_lines_per_second": room_rate}
    taker, follower = (start(Node(folder / name, **settings)) for name in "ab")
    reactor, meter = Reactor(), Meter(Schedule(MARK, 1))
    reactor.after_turn.append(meter.settle)
    senders = [connect(Sender, taker, "", f"s{number}") for number in range(SENDERS)]
    arrivals = Arrivals(reactor)
    arrivals.add([*senders, connect(HubbubSocket, follower, "show", "viewer")])
    reactor.run(60, until=lambda: not arrivals.waiting)
    for sender in senders:
        sender.speak_again()

    usages = [Usage([each.process.pid]) for each in (taker, store, follower)]
    costs = []
    for _ in range(RUNS):
        before, lines = [each.cpu_seconds() for each in usages], -sum(each.answered for each in senders)
        reactor.run(SECONDS)
        lines += sum(each.answered for each in senders)
        costs.append(
            [(each.cpu_seconds() - was) / lines * 1e6 for each, was in zip(usages, before, strict=True)]
        )
    return map(statistics.median, zip(*costs, strict=True))


def main():
    raise_file_limit()
    for name, room_rate in (("accepted", 0), ("shed", 10)):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as cleanup:
            taker, store, follower = measure(Path(folder), cleanup, room_rate)
        print(f"CPU µs a line {name}: its node {taker:.0f}, the store {store:.1f}, a follower {follower:.1f}")


if __name__ == "__main__":
    main()
