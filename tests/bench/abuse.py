"""What each kind of flood from one address does to a bystander, and to memory, under default settings.

python -m tests.bench.abuse [--seconds N] [--forgetful] [KIND | mixed-SEED ...]

Each kind gets a fresh Redis and two fresh nodes that share an SQLite archive. A third process floods the
first node. On each node, a bystander at another address times its own lines from send to screen, in a room
of its own. The exit status is 1 if a median is over ten times its quiet value.
"""

import argparse
import itertools
import multiprocessing
import ssl
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import trio
import trustme

from hubbub.client import open_link
from tests.abuse.flooder import PRODUCT_LIMITS, Flooder
from tests.abuse.floods import FLOODS
from tests.abuse.mixed import mixed
from tests.bench.peers.servers import Usage, resident_kib
from tests.harness import Node, Redis, make_token, wait_until
from tests.viewers import line, texts_of

FORGETFUL = [sys.executable, "-m", "samples.forgetful_node"]
QUIET_SECONDS = 1.5
TARGET = 10
PAUSE = 0.05
SPEAKERS = 5
"""Who take turns, to stay under the send limit."""
_numbers = itertools.count()


@contextmanager
def cluster(tls, forgetful):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, ExitStack() as cleanup:
        folder = Path(name)
        cleanup.callback((store := Redis(folder / "store").start()).kill)
        settings = PRODUCT_LIMITS | {
            "store__url": store.url,
            "auth__guest_rooms": None,
            "rooms__archive": None,
        }
        settings["database__url"] = f"sqlite:///{folder}/archive.sqlite3"
        (authority := trustme.CA()).cert_pem.write_to_path(folder / "authority.pem")
        trust = ssl.create_default_context(cafile=folder / "authority.pem")
        if tls:
            authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "pem")
            settings |= {"server__tls_cert": folder / "pem", "server__tls_key": folder / "pem"}
        if forgetful:
            settings |= {
                "command": FORGETFUL,
                "rooms__log_size": 50,
                "rooms__retention": 15,
                "rooms__lease": 15,
            }
        nodes = [Node(folder / part, **settings) for part in ("here", "there")]
        for node in nodes:
            cleanup.callback(node.start().kill)
        yield store, nodes, trust


def _share(usage, seconds):
    before = usage.cpu_seconds()
    time.sleep(seconds)
    return (usage.cpu_seconds() - before) / seconds


async def speaker(node, trust, room, timings, task_status):
    """Keeps to its schedule however late the lines come, or slow spells would have too few samples."""

    async def watch():
        while True:
            frame = await link.receive()
            assert frame.get("status") != "rejected", frame
            for text in texts_of(frame):
                timings[text].append(time.perf_counter())

    opening = open_link(node.url, rooms=[room], token=make_token(room), tls=trust)
    async with opening as link, trio.open_nursery() as nursery:
        nursery.start_soon(watch)
        await trio.sleep(PAUSE / 2)
        task_status.started()
        while True:
            timings[text := f"line {next(_numbers)}"] = [time.perf_counter()]
            await link.command(line(room, text))
            await trio.sleep(SPEAKERS * PAUSE)


def flood_on_cue(flooder, flood, pipe):
    """Between two cues. It then says what it was told, which shows that the flood was what it is called."""

    async def run():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(flooder.run, flood.behave, flood.connections)
            await trio.to_thread.run_sync(pipe.recv)
            pipe.send(flooder.heard)

    pipe.recv()
    trio.run(run)


async def measure(store, nodes, trust, cue, seconds):
    timings, pid, memory = ({}, {}), nodes[0].process.pid, []

    def delays(since, until):
        """On each node. A line that has not come counts with its wait so far."""
        now = time.perf_counter()
        return [
            sorted((*seen, now)[0] - sent for sent, *seen in each.values() if since <= sent < until)
            for each in timings
        ]

    async with trio.open_nursery() as nursery:
        for turn in range(SPEAKERS):
            for node, each in zip(nodes, timings, strict=True):
                await nursery.start(speaker, node, trust, f"calm-{node.port}-{turn}", each)
        await trio.sleep(QUIET_SECONDS)
        began = time.perf_counter()
        cue.send("start")
        for third in range(4):
            await trio.sleep(seconds / 3 if third else 0)
            memory.append((resident_kib(pid) / 1024, store.client.info("memory")["used_memory"] / 2**20))
            if third == 1:
                spent = time.clock_gettime(~pid << 3 | 2)
        share = (time.clock_gettime(~pid << 3 | 2) - spent) / (2 * seconds / 3)
        nursery.cancel_scope.cancel()
    return delays(0, began), delays(began, began + seconds), share, memory


def run(name, seconds, forgetful):
    """Prints a row, and says whether it meets the target."""
    flood = mixed(int(name[6:])) if name.startswith("mixed-") else FLOODS[name]
    with cluster(flood.tls, forgetful) as (store, nodes, trust):
        flood.prepare(flooder := Flooder(nodes[0]))
        # The archive's consumers start late, and must not be part of the quiet value.
        wait_until(lambda: _share(Usage(node.process.pid for node in nodes), 0.3) < 0.15)
        forking = multiprocessing.get_context("fork")
        cue, other_end = forking.Pipe()
        (child := forking.Process(target=flood_on_cue, args=(flooder, flood, other_end))).start()
        try:
            quiet, loud, share, memory = trio.run(measure, store, nodes, trust, cue, seconds)
            cue.send("stop")
            assert cue.poll(30), "the flood ended early"
            print(f"{name}: {dict(cue.recv())}", file=sys.stderr)
        finally:
            child.kill()
        errors = [row for row in nodes[0].log.splitlines() if '"level": "error"' in row]
    medians = [[1000 * statistics.median(each) for each in pair] for pair in zip(quiet, loud, strict=True)]
    cells = [f"`{name}`", flood.connections, *(f"{before:.1f}, {during:.1f}" for before, during in medians)]
    cells += [f"{1000 * loud[0][len(loud[0]) * 95 // 100]:.0f}", f"{share:.0%}"]
    cells += [", ".join(f"{sample[part]:.{part}f}" for sample in memory) for part in (0, 1)]
    print("|", " | ".join(map(str, cells)), "|", *errors[:1], flush=True)
    return not errors and all(during <= TARGET * before for before, during in medians)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=12)
    parser.add_argument("--forgetful", action="store_true", help="short logs, receipts and traces")
    parser.add_argument("kinds", nargs="*", default=[*FLOODS, "mixed-1", "mixed-2", "mixed-3"])
    options = parser.parse_args()
    print("| Flood | Connections | Here, ms | There, ms | p95 here | CPU | Node, MiB | Store, MiB |")
    print("|---" * 8 + "|")
    sys.exit(not all([run(name, options.seconds, options.forgetful) for name in options.kinds]))  # noqa: C419
