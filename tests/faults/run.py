"""Three nodes behind nginx, on Sentinel, while things break in a seeded order.

python -m tests.faults.run [SECONDS] [SEED]
"""

import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import trio

from hubbub.client import open_client
from hubbub.tasks import open_helpers
from hubbub_protocols.cursors import CursorCodec
from tests.faults.checker import Received, Sent, check
from tests.harness import SECRET, Node, make_token
from tests.proxies import ShippedNginx
from tests.stores import SentinelStore
from tests.viewers import eventually

VIEWERS, SENDERS = 24, 6
SETTINGS = {
    "rooms__bucket_size": VIEWERS // 2,
    "rooms__viewer_rate": None,
    "store__timeout": 1,
    "server__drain_delay": 0.5,
    "server__drain_window": 1,
}
CURSORS = CursorCodec(SECRET)


class Run:
    def __init__(self, folder, cleanup, seed):
        def start(process):
            cleanup.callback(process.kill)
            return process.start()

        self.random = random.Random(seed)
        self.store = start(SentinelStore(folder / "store"))
        self.nodes = [
            start(Node(folder / f"node{index}", store__url=self.store.url, **SETTINGS)) for index in range(3)
        ]
        self.proxy = start(ShippedNginx(folder / "nginx", self.nodes))
        self.sent, self.records, self.faults, self.memory = [], {}, Counter(), []
        self._clients = {}

    def kill_node(self):
        # The first node is spared, so that its memory can be compared.
        node = self.random.choice(self.nodes[1:])
        node.kill()
        node.start()

    def drain_node(self):
        node = self.random.choice(self.nodes[1:])
        node.stop()
        node.start()

    def restart_store(self):
        self.store.restart_master()

    def empty_store(self):
        self.store.master.client.flushall()

    def pause_store(self):
        master = self.store.master
        master.signal(signal.SIGSTOP)
        time.sleep(self.random.uniform(0.5, 3))
        master.signal(signal.SIGCONT)
        time.sleep(1)
        self.store.wait_for_replica()

    def fail_over(self):
        self.store.hold_back_replica()
        time.sleep(0.5)
        self.store.fail_over()

    async def _watch(self, user, transport, task_status):
        async with open_client(
            self.proxy.url, ["show"], token=make_token(user, ttl=86_400), transport=transport
        ) as client:
            self._clients[user], self.records[user] = client, []
            async for batch in client:
                ids, bucket = (
                    tuple(event["id"] for event in batch["events"]),
                    CURSORS.decode(batch["cursor"]).bucket,
                )
                self.records[user].append(
                    Received(ids, time.monotonic(), bucket, batch.get("skipped", 0), batch.get("gap", False))
                )
                if len(self.records[user]) == 1:
                    task_status.started()

    async def _talk(self, user, stop, pace):
        while not stop.is_set():
            # Now and then a flood, so that sampling is part of the run.
            count = 200 if pace.random() < 0.002 else 1
            at = time.monotonic()
            for receipt in await self._clients[user].send_many("show", ["hi"] * count):
                if receipt["status"] == "accepted":
                    self.sent.append(Sent(receipt["id"], user, at, self.records[user][-1].bucket))
            await trio.sleep(pace.uniform(0.05, 0.3))

    async def _break_things(self, seconds):
        """Every fault happens at least once."""
        kinds = [
            self.kill_node,
            self.drain_node,
            self.restart_store,
            self.empty_store,
            self.pause_store,
            self.fail_over,
        ]
        end = trio.current_time() + seconds
        while not self.faults or trio.current_time() < end:
            for fault in self.random.sample(kinds, len(kinds)):
                await trio.to_thread.run_sync(fault)
                self.faults[fault.__name__] += 1
                await trio.sleep(self.random.uniform(1, 3))

    def _note_memory(self):
        node = self.nodes[0].metric("process_resident_memory_bytes")
        self.memory.append(
            (round(node / 2**20, 1), round(self.store.master.client.info()["used_memory"] / 2**20, 1))
        )

    async def play(self, seconds):
        stop = trio.Event()
        async with open_helpers() as viewers:
            for index in range(VIEWERS):
                await viewers.start(self._watch, f"u{index}", ("websocket", "stream", "poll")[index % 3])
            async with trio.open_nursery() as senders:
                # Every fourth viewer talks, which takes in both buckets and all three transports.
                for index in range(0, VIEWERS, VIEWERS // SENDERS):
                    senders.start_soon(self._talk, f"u{index}", stop, random.Random(self.random.random()))
                await trio.sleep(3)
                self._note_memory()
                await self._break_things(seconds)
                await eventually(
                    lambda: all(node.api.get("/readyz").json()["status"] == "ok" for node in self.nodes)
                )
                await trio.sleep(2)
                stop.set()
            [last] = self.nodes[0].publish("show", "end")
            await eventually(
                lambda: all(
                    any(last in batch.ids for batch in batches[-9:]) for batches in self.records.values()
                )
            )
            self._note_memory()

    def planted_losses_caught(self, attempts):
        """Each attempt takes one accepted line out of one viewer's record."""
        accepted, caught = {line.id for line in self.sent}, 0
        for _ in range(attempts):
            viewer = self.random.choice(sorted(self.records))
            batches = self.records[viewer]
            lost = self.random.choice(
                [line_id for batch in batches for line_id in batch.ids if line_id in accepted]
            )
            planted = [
                replace(batch, ids=tuple(kept for kept in batch.ids if kept != lost)) for batch in batches
            ]
            before, after = (len(check(self.sent, {viewer: record}).faults) for record in (batches, planted))
            caught += after > before
        return caught


def play(folder, seconds, seed):
    with ExitStack() as cleanup:
        run = Run(folder, cleanup, seed)
        trio.run(run.play, seconds)
    return run


def main(seconds=600, seed=1):
    with tempfile.TemporaryDirectory() as folder:
        run = play(Path(folder), seconds, seed)
        crashes = [row for node in run.nodes for row in node.log.splitlines() if "Traceback" in row]
    findings = check(run.sent, run.records)
    print(f"faults: {dict(run.faults)}\naccepted lines: {len(run.sent)}\n{findings}")
    print(f"planted losses caught: {run.planted_losses_caught(100)} of 100\ntracebacks in logs: {crashes}")
    print(f"MiB of (the spared node, the store), at the start and the end: {run.memory}")
    return bool(findings.faults or crashes)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
