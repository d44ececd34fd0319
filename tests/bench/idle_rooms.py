"""Visits many rooms, twice over, and reports what is left in the node and the store after each round.

python -m tests.bench.idle_rooms [ROOMS]
"""

import sys
import tempfile
import time
from pathlib import Path

import trio

from hubbub.client import open_link
from hubbub.store.log import REF_LIFETIME
from tests.harness import Node, Redis, wait_until
from tests.viewers import next_frame

AT_ONCE, PER_SESSION, RETENTION = 8, 50, 30


async def visit(node, names):
    """A viewer joins each room, says a line in it, and hangs up."""

    async def viewer():
        while rooms := names[-PER_SESSION:]:
            del names[-PER_SESSION:]
            async with open_link(node.url, rooms=rooms) as link:
                for room in rooms:
                    await link.command({"op": "send", "room": room, "text": "hi", "ref": "r"})
                for _ in rooms:
                    assert (await next_frame(link, "receipt"))["status"] == "accepted"

    async with trio.open_nursery() as nursery:
        for _ in range(AT_ONCE):
            nursery.start_soon(viewer)


def report(moment, node, store):
    megabytes = (
        node.metric("process_resident_memory_bytes") / 2**20,
        store.client.info()["used_memory"] / 2**20,
    )
    counts = (
        node.metric("hubbub_rooms"),
        len(store.client.pubsub_shardchannels("*room:*")),
        store.client.dbsize(),
    )
    print(f"{moment:22}", "node {:.0f} MiB, store {:.1f} MiB;".format(*megabytes), end=" ")
    print("{:.0f} rooms, {} channels, {} keys".format(*counts), flush=True)


def main(rooms=100_000):
    with tempfile.TemporaryDirectory() as folder:
        store = Redis(Path(folder, "store")).start()
        node = Node(
            Path(folder, "node"),
            store__url=store.url,
            rooms__retention=RETENTION,
            plugins__settings={"modes": {"memory": RETENTION}},
        )
        try:
            report("at the start", node.start(), store)
            time.sleep(3)  # for the node's first reports
            keys_at_rest = store.client.dbsize()
            for lap in "ab":
                started = time.monotonic()
                trio.run(visit, node, [f"{lap}{number}" for number in range(rooms)])
                report(f"visited, in {time.monotonic() - started:.0f} s", node, store)
                wait_until(lambda: time.sleep(1) or not node.metric("hubbub_rooms"), 300)
                report("closed", node, store)
            wait_until(lambda: time.sleep(1) or store.client.dbsize() <= keys_at_rest, REF_LIFETIME + 120)
            report("after retention", node, store)
        finally:
            node.kill()
            store.kill()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
