"""The archive's costs, and how closely players at different delays agree.

python -m tests.bench.archive follow [--postgres]    CPU and memory at 0, 50 and 1,000 lines a second
python -m tests.bench.archive files [--postgres] [--comments N] [FILE…]    import and export
python -m tests.bench.archive fanout                 2,000 viewers at 1,000 lines a second, on and off
python -m tests.bench.archive rooms                  5,000 rooms of 2 viewers, on and off
python -m tests.bench.archive players                3 s and 20 s behind one live stream
"""

import argparse
import os
import random
import subprocess
import tempfile
import time
import zlib
from contextlib import ExitStack
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

from playwright.sync_api import sync_playwright

from hubbub.bench.reactor import raise_file_limit
from tests.bench.peers import servers
from tests.bench.peers.cases import CASES
from tests.bench.peers.drain import load_drain
from tests.bench.peers.trial import run_trial
from tests.databases import Postgres
from tests.harness import HUBBUB, Node, environment, require, wait_until
from tests.plugins.archive.archived import ArchivingNode, chat
from tests.plugins.archive.players.site import PLAYERS, Player, open_site

SECONDS = 10


def cpu_of(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_of(pid, field="VmRSS"):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def follow(node, _options):
    consumer = node.consumer()
    for rate, rooms in ((0, 1), (50, 1), (1000, 1), (1000, 100)):
        before, started, sent = cpu_of(consumer), time.monotonic(), 0
        while (elapsed := time.monotonic() - started) < SECONDS:
            while sent < rate * elapsed:
                lines = [
                    chat(f"a comment, number {sent}", f"u{random.randrange(9999)}", time=elapsed)
                    for _ in range(5)
                ]
                node.post(f"r{rate}-{rooms}-{sent // 5 % rooms}", *lines)
                sent += 5
            time.sleep(0.005)
        share = (cpu_of(consumer) - before) / elapsed
        time.sleep(1)
        kept = sum(len(node.archived(f"r{rate}-{rooms}-{room}")) for room in range(rooms))
        print(
            f"{rate} lines/s in {rooms} rooms: {share:.2%} of a core,",
            f"{memory_of(consumer):.0f} MiB, {kept} of {sent} kept",
        )

    node.post("burst", *(chat(str(number), f"u{number}") for number in range(10_000)))
    posted = time.monotonic()
    wait_until(lambda: node.page("burst", limit=1)["events"] and len(node.archived("burst")) == 10_000)
    print(f"10,000 lines at once: all read back {time.monotonic() - posted:.2f} s later")


def on_and_off(case):
    """The node, its store and its consumer share one core."""
    server_core, own_core, *_ = sorted(os.sched_getaffinity(0))
    raise_file_limit()
    load_drain()
    os.sched_setaffinity(0, {own_core})
    readings = []

    def make_node(folder, **settings):
        return Node(folder, **settings | {"rooms__archive": archive})

    class Usage(servers.Usage):
        def cpu_seconds(self):
            consumers = (
                x for x in self._pids if Path(f"/proc/{x}/cmdline").read_text().endswith("archive\0")
            )
            readings.append((super().cpu_seconds(), sum(map(cpu_of, consumers))))
            return readings[-1][0]

    for archive in [False, True] * 3:
        with mock.patch.multiple(servers, Node=make_node, Usage=Usage):
            trial = run_trial(CASES[case], "hubbub", 5, server_core)
        total, own = (end - start for start, end in zip(*readings[-2:], strict=True))
        print(
            f"archive {'on' if archive else 'off'}: {trial['delivered']:.0%} delivered,",
            f"{trial['cpu_us_per_delivery']:.2f} µs each, p99 {trial['p99_ms']:.0f} ms;",
            f"the background process used {own:.2f} of {total:.2f} s",
            flush=True,
        )


def run(node, *arguments, stdout=None):
    started, busy = time.monotonic(), cpu_of(node.process.pid)
    command = subprocess.Popen(
        [*HUBBUB, "danmaku", *arguments], cwd=node.folder, env=environment(node.settings), stdout=stdout
    )
    peak, slowest = 0, 0
    while os.waitid(os.P_PID, command.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
        try:
            peak = memory_of(command.pid, "VmHWM")
        except IndexError:
            break
        slowest = max(slowest, node.api.get("/healthz").elapsed.total_seconds())
        time.sleep(0.05)
    used = cpu_of(command.pid)
    assert command.wait() == 0
    print(
        f"  {arguments[0]}: {time.monotonic() - started:.1f} s, {used:.1f} s of CPU and {peak:.0f} MiB;",
        "the node used",
        f"{cpu_of(node.process.pid) - busy:.1f} s, has had {memory_of(node.process.pid, 'VmHWM'):.0f} MiB,",
        f"and answered within {slowest * 1000:.0f} ms",
        flush=True,
    )


def summary(path):
    """How many comments, and a checksum of them in any order."""
    count = checksum = 0
    for _, element in ElementTree.iterparse(path):
        if element.tag == "d":
            count += 1
            checksum += zlib.crc32(repr((element.text, element.attrib)).encode())
        element.clear()
    return count, checksum


def generate(path, count):
    chance = random.Random(1)
    with path.open("w") as file:
        file.write("<i>\n")
        for row in range(count):
            looks = f"{chance.uniform(0, 7200):.3f},{chance.choice('11145')},25,{chance.getrandbits(24)}"
            sender = f"{1_600_000_000 + chance.getrandbits(24)},0,{chance.getrandbits(18):08x},{row}"
            file.write(f'<d p="{looks},{sender}">第{row}条弹幕，好耶</d>\n')
        file.write("</i>\n")
    return path


def files(node, options):
    for number, path in enumerate(options.files or [generate(node.folder / "in.xml", options.comments)]):
        print(path.name, flush=True)
        for _ in range(2 if options.files else 1):
            run(node, "import", f"file{number}", path.resolve())
        with (exported := node.folder / "out.xml").open("wb") as out:
            run(node, "export", f"file{number}", stdout=out)
        result = summary(exported)
        verdict = "intact" if result == summary(path) else "CHANGED"
        print(f"  {result[0]} comments, checksum {result[1]:x}, {verdict}")


def players(node, _options):
    with open_site(node.folder) as site, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require("chromium"), args=["--no-proxy-server"])
        for kind in PLAYERS:
            page, start = browser.new_page(viewport={"width": 1320, "height": 400}), int(time.time()) - 30
            page.goto(site)
            viewers = [
                Player(page, kind, node=node.url, room=kind, live=start, delay=delay) for delay in (3, 20)
            ]
            for number in range(10):
                viewers[0].run(f"comments.send('comment {number}')")
                time.sleep(0.4)
            behind = [f"{time.time() - start - viewer.run('video.currentTime'):.1f} s" for viewer in viewers]
            near, far = ([each["position"] for each in viewer.wait_for(10)] for viewer in viewers)
            apart = max(abs(one - other) for one, other in zip(near, far, strict=True))
            print(f"{kind}, {' and '.join(behind)} behind: at most {apart * 1000:.0f} ms of video apart")
            page.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["follow", "files", "fanout", "rooms", "players"])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--comments", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_intermixed_args()
    if case := {"fanout": "2000x1000", "rooms": "rooms"}.get(options.what):
        on_and_off(case)
        return
    with ExitStack() as stack:
        folder, url = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
        if options.postgres:
            stack.callback((postgres := Postgres().start()).kill)
            url = postgres.create_database()
        node = ArchivingNode(folder, database__url=url, auth__guest_rooms=["*"]).start()
        stack.callback(node.stop)
        {"follow": follow, "files": files, "players": players}[options.what](node, options)


if __name__ == "__main__":
    main()
