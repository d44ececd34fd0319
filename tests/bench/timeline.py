"""Timelines: the three modes against the model, one post to many inboxes, and reads.

python -m tests.bench.timeline model FOLLOWS_CSV    # two columns, taken as mutual
python -m tests.bench.timeline fanout [FOLLOWERS]
python -m tests.bench.timeline reads FOLLOWS_CSV

A figure is the median of five rounds, with their range.
Set DATABASE_URL to an empty PostgreSQL database to run `fanout` or `reads` on that.
"""

import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, ExitStack, contextmanager
from pathlib import Path

import trio

from hubbub.client import open_link
from hubbub_plugins.timeline.cli.follow_files import read_follows
from hubbub_plugins.timeline.cursors import Cursor
from hubbub_plugins.timeline.settings import Settings
from hubbub_plugins.timeline.timelines import Timelines
from hubbub_plugins.timeline.worker import INBOXES_AT_ONCE
from tests.harness import Node, Redis, children_of, free_port, is_listening, make_token, wait_until
from tests.plugins.timeline import helpers
from tests.plugins.timeline.model import Model
from tests.viewers import batches_until, get, line

THRESHOLD = 200
ROUNDS = 5
LINES_A_SECOND = 200
CHAT_SECONDS = 5
PLAIN_KEY = "hb1:{timeline:00}:plain:__rand_int__"
ONLINE = 200
READERS = 32
PAGE = 20
EMPTY_APP = """
from quart_trio import QuartTrio
app = QuartTrio("empty")
@app.get("/")
async def empty():
    return ""
"""


@contextmanager
def site(**settings):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        store = Redis(Path(folder, "store"))
        database = os.environ.get("DATABASE_URL", f"sqlite:///{folder}/timelines.sqlite3")
        settings = helpers.timeline_settings(**settings)
        node = Node(Path(folder, "node"), store__url=store.url, database__url=database, **settings)
        for process in (store, node):
            cleanup.callback(process.kill)
            process.start()
        yield store, node


def cpu_seconds(*pids):
    stats = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def report(rounds):
    for name in rounds[0]:
        values = sorted(each[name] for each in rounds)
        style = ",.0f" if values[0] > 20 else ".2f"
        print(f"{name}: {statistics.median(values):{style}} ({values[0]:{style}} to {values[-1]:{style}})")


def drain(node):
    while not helpers.is_drained(node):
        time.sleep(1)


def populate(node, path, posts):
    """Imports the follows, and then posts, with a deletion, a follow and an unfollow after every 50."""
    node.cli("timeline", "import-follows", Path(path).resolve(), "--mutual")
    model, chance, pairs = Model(Settings().backfill), random.Random(1), read_follows(Path(path))
    for one, other in pairs:
        model.follow(one, other)
        model.follow(other, one)
    users = sorted(model.follows)
    drain(node)
    for number in range(posts):
        author = chance.choice(chance.choice(pairs))  # so the popular post most
        model.post(
            author, helpers.post(node, author, f"Post {number}: live again at eight tonight, come along")
        )
        if number % 50 == 49:
            post, author = chance.choice(list(model.authors.items()))
            helpers.call(node, "DELETE", f"/v1/timeline/{author}/posts/{post}")
            model.delete(post)
            if (fan := chance.choice(users)) != author:
                helpers.follow(node, (fan, author))
                model.follow(fan, author)
            model.unfollow(*(pair := chance.choice(pairs)))
            helpers.call(node, "DELETE", "/v1/timeline/{}/following/{}".format(*pair))
    drain(node)
    return model, users


def compare_modes(path):
    for mode in ("write", "read", "hybrid"):
        with site(mode=mode, threshold=THRESHOLD) as (store, node):
            model, users = populate(node, path, 2000)
            differing = sum(helpers.whole_inbox(node, user) != model.inbox(user) for user in users)
            entries = sum(len(model.inbox(user)) for user in users)
            print(f"{mode}: {differing} of {len(users):,} inboxes differ from the model's", end="; ")
            print(f"{entries:,} entries, {helpers.appends(store):,} pushed")


async def chat_p99(node, until):
    """Milliseconds from sending a line to getting it back, while `until` runs in a thread."""
    delays = []
    async with open_link(node.url, "websocket", rooms=["show"]) as link, trio.open_nursery() as nursery:

        async def speak():
            while True:
                await link.command(line("show", f"{time.perf_counter()}"))
                await trio.sleep(1 / LINES_A_SECOND)

        async def listen():
            while True:
                if not (frame := await link.receive()).get("history"):
                    delays.extend(
                        time.perf_counter() - float(each["text"]) for each in frame.get("events", [])
                    )

        nursery.start_soon(speak)
        nursery.start_soon(listen)
        result = await trio.to_thread.run_sync(until)
        nursery.cancel_scope.cancel()
    return 1000 * statistics.quantiles(delays, n=100)[98], result


def plain_rate(store, count, *command, passes=1):
    flags = ["-p", store.port, "-P", INBOXES_AT_ONCE, "-c", 4, "-r", count, "-n", passes * count, "--csv"]
    answer = subprocess.run(map(str, ["redis-benchmark", *flags, *command]), capture_output=True, check=True)
    return float(re.findall(rb'^".*?","([0-9.]+)"', answer.stdout, re.MULTILINE)[0])


async def time_notices(node, fans):
    """From posting until the last of these followers has been told."""
    async with AsyncExitStack() as links:
        opened = [open_link(node.url, "websocket", rooms=[f"@{fan}"], token=make_token(fan)) for fan in fans]
        online = [await links.enter_async_context(link) for link in opened]
        started = time.monotonic()
        await trio.to_thread.run_sync(helpers.post, node, "star", "Live now!")
        for link in online:
            await batches_until(link, "Live now!")
        return time.monotonic() - started


def fan_out(count=1_000_000):
    count = int(count)
    with site(mode="write") as (store, node):
        started = time.monotonic()
        helpers.follow(node, *((f"fan{number}", "star") for number in range(count)))
        print(f"{count:,} follows were imported in {time.monotonic() - started:.0f} s", end=", ")
        drain(node)
        print(f"and their inboxes built after {time.monotonic() - started:.0f} s")
        measure_fan_out(store, node, count)


def measure_fan_out(store, node, count):
    pids, posts = (store.process.pid, *children_of(node.process.pid)), []
    print(f"Redis holds {store.client.info()['used_memory'] / count:.0f} bytes for an empty inbox")
    plain_rate(store, count, "SET", PLAIN_KEY, "x" * 44, passes=3)

    def post_to_all():
        before, cpu = helpers.appends(store), cpu_seconds(*pids)
        posts.append(helpers.post(node, "star", "Hello, all"))
        started = time.monotonic()
        while helpers.appends(store) - before < count:
            time.sleep(0.1)
        return time.monotonic() - started, cpu_seconds(*pids) - cpu

    def one_round():
        """Each ratio's two sides are measured in turn, since a shared machine's speed drifts."""
        usual, _ = trio.run(chat_p99, node, lambda: time.sleep(CHAT_SECONDS))
        during, (seconds, cpu) = trio.run(chat_p99, node, post_to_all)
        commands = ("GETRANGE", PLAIN_KEY, 8, 19), ("APPEND", PLAIN_KEY, "x" * 8)
        plain = 1 / sum(1 / plain_rate(store, count, *command) for command in commands)
        return {
            "Seconds for one post": seconds,
            "Inboxes a second": count / seconds,
            "Inboxes a core-second of the worker and Redis": count / cpu,
            "redis-benchmark's inboxes a second": plain,
            "Ours, in % of that": 100 * count / seconds / plain,
            "Chat's usual p99, in ms": usual,
            "Chat's p99 meanwhile": during,
            "Their ratio": during / usual,
        }

    report([one_round() for _ in range(ROUNDS)])
    assert all(helpers.whole_inbox(node, f"fan{n}") == posts for n in range(0, count, count // 100))
    seconds = trio.run(time_notices, node, [f"fan{number}" for number in range(ONLINE)])
    print(f"{ONLINE} followers who were online had all been told after {seconds * 1000:.0f} ms")


async def rates_of(read, pids, seconds=3):
    """Reads a second, and a core-second of `pids`. `read` yields after each."""
    done, cpu = Counter(), cpu_seconds(*pids)

    async def count_reads():
        async for _ in read():
            done["reads"] += 1

    with trio.move_on_after(seconds):
        async with trio.open_nursery() as nursery:
            for _ in range(READERS):
                nursery.start_soon(count_reads)
    return done["reads"] / seconds, done["reads"] / (cpu_seconds(*pids) - cpu)


def over_http(port, requests):
    async def read():
        stream = await trio.open_tcp_stream("127.0.0.1", port)
        while True:
            await stream.send_all(random.choice(requests))
            received = await stream.receive_some()
            head, _, body = received.partition(b"\r\n\r\n")
            assert head.startswith(b"HTTP/1.1 200"), received
            while len(body) < int(re.search(rb"content-length: (\d+)", head)[1]):
                body += await stream.receive_some()
            if b"connection: close" in head:
                stream = await trio.open_tcp_stream("127.0.0.1", port)
            yield

    return read


async def from_the_store(store, node, cursors):
    async with helpers.open_node(store, node.settings["database__url"]) as plain:
        reading = Timelines(plain, Settings()).reading

        async def read():
            while True:
                user, cursor = random.choice(cursors)
                yield await reading.forward(user, Cursor.parse(user, cursor), PAGE)

        return await rates_of(read, [os.getpid(), store.process.pid])


def reads(path):
    with site(threshold=THRESHOLD) as (store, node):
        model, users = populate(node, path, 2000)
        held = sum(store.client.memory_usage(key) for key in store.client.scan_iter("*:inbox:*", 1000))
        print(f"Redis holds {held / helpers.appends(store):.1f} bytes for each pushed entry, all included")
        behind = {user: posts[-PAGE] for user in users[::4] if len(posts := model.inbox(user)) >= PAGE}
        cursors = [(user, helpers.inbox(node, user, before=post)["cursor"]) for user, post in behind.items()]
        measure_reads(store, node, cursors)


def measure_reads(store, node, cursors):
    requests = [
        get(f"/v1/timeline/{user}/inbox?after={cursor}", Authorization=f"Bearer {make_token(user)}")
        for user, cursor in cursors
    ]
    (node.folder / "empty.py").write_text(EMPTY_APP)
    command = [sys.executable, "-m", "hypercorn", "-k", "trio", "-w", "0", "empty:app"]
    empty = subprocess.Popen([*command, "-b", f"127.0.0.1:{(port := free_port())}"], cwd=node.folder)
    trials = {
        "The store path": (from_the_store, store, node, cursors),
        "The route": (rates_of, over_http(node.port, requests), [node.process.pid, store.process.pid]),
        "An empty Quart route": (rates_of, over_http(port, [get("/")]), [empty.pid]),
    }

    def one_round():
        found = {}
        for name, trial in trials.items():
            found[f"{name}, a second"], found[f"{name}, a core-second"] = trio.run(*trial)
        share = found["The route, a second"] / found["An empty Quart route, a second"]
        return found | {"The route, in % of the empty one": 100 * share}

    try:
        wait_until(lambda: is_listening(port))
        print(f"{len(cursors):,} users, each reading {PAGE} new posts, {READERS} at a time:")
        report([one_round() for _ in range(ROUNDS)])
    finally:
        empty.kill()


if __name__ == "__main__":
    {"model": compare_modes, "fanout": fan_out, "reads": reads}[sys.argv[1]](*sys.argv[2:])
