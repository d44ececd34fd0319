"""What a million bans take on a node, and how soon another node enforces one more.

python -m tests.bench.bans [COUNT]
"""

import re
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.harness import Node, Redis, wait_until
from tests.moderation.helpers import call, fate, get


def megabytes(node):
    return (
        int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{node.process.pid}/status").read_text())[1])
        * 1024
        / 1e6
    )


def warm_up(node):
    for number in range(300):
        assert fate(node, f"viewer{number}", "show") == "accepted"
    return megabytes(node)


def main(count):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        store = Redis(Path(folder, "store"))
        first, second = (Node(Path(folder, name), store__url=store.url) for name in "ab")
        for process in (store, first, second):
            cleanup.callback(process.kill)
            process.start()
        before, started = warm_up(second), time.monotonic()
        for start in range(0, count, 10_000):
            call(
                first,
                "POST",
                "/v1/bans",
                subjects=[f"user{number:07}" for number in range(start, start + 10_000)],
            )
        wait_until(lambda: get(second, "/v1/bans", after=f"user{count - 2:07}")["bans"], 600)
        print(f"{count:,} bans were taken in {time.monotonic() - started:.0f} s")
        print(f"A node that followed them grew by {warm_up(second) - before:.1f} MB")
        second.stop()
        started = time.monotonic()
        second.start()
        print(f"Restarted in {time.monotonic() - started:.1f} s with {warm_up(second) - before:.1f} MB more")
        on_disk = sum(file.stat().st_size for file in second.folder.glob("hubbub-data/ledgers/bans*"))
        print(f"Disk: {on_disk / 1e6:.0f} MB. Store: {store.client.info()['used_memory'] / 1e6:.0f} MB")
        delays = []
        for number in range(20):
            started = time.monotonic()
            call(first, "PUT", f"/v1/bans/late{number}")
            while fate(second, f"late{number}", "show") != "banned":
                pass
            delays.append(time.monotonic() - started)
        print(f"The slowest of 20 more was enforced on the other node in {max(delays) * 1000:.0f} ms")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
