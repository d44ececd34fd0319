"""Viewers talk through nginx and three nodes, while things break in a seeded order.

python -m tests.faults.run sentinel|managed|cluster [SECONDS] [SEED]
"""

import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import httpx
import trio

from hubbub.client import open_client, publish
from hubbub.tasks import open_helpers
from hubbub_protocols.cursors import CursorCodec
from tests.faults.activity import Activity
from tests.faults.activity_checker import check_activity
from tests.faults.checker import Findings, Gift, Received, Sent, check, check_gifts, check_losses, place_lines
from tests.faults.scenes import ROOM, SCENES
from tests.harness import API_KEY, SECRET, TRUSTING_NO_ONE, make_token, wait_until
from tests.plugins.activity.receiver import Receiver
from tests.proxies import ShippedNginx
from tests.viewers import eventually, line

VIEWERS, SENDERS = 24, 6
WITHOUT_CURSOR = ("u4", "u16")
"""These watch by streaming, one in each bucket."""
PLANTED = 20 * VIEWERS
PLANTED_IN_FEED = 20
SETTINGS = {
    "rooms__bucket_size": VIEWERS // 2,
    "rooms__viewer_rate": None,
    "rooms__lease": 12,  # a run ends by waiting for dead nodes' viewers to leave
    "store__timeout": 1,
    "server__drain_delay": 0.5,
    "server__drain_window": 1,
}
CURSORS = CursorCodec(SECRET)


def _serials(events):
    return tuple(event["data"]["serial"] for event in events if event["kind"] == "custom")


class Run:
    def __init__(self, scene, folder, cleanup, seed):
        def start(process):
            cleanup.callback(process.kill)
            return process.start()

        self.random = random.Random(seed)
        self.activity = Activity(start(Receiver()), random.Random(seed))
        self.scene = SCENES[scene](folder, start, self.random, SETTINGS | self.activity.settings)
        self.nodes = self.scene.nodes
        self.proxy = start(ShippedNginx(folder / "nginx", self.nodes))
        self.sent, self.records, self.faults, self.memory = [], {}, Counter(), []
        self.gifts, self.logged_gifts = [], []
        self._clients = {}

    async def _watch(self, user, transport, task_status):
        async with open_client(
            self.proxy.url, [ROOM], token=make_token(user, ttl=86_400), transport=transport
        ) as client:
            self._clients[user], self.records[user] = client, []
            async for batch in client:
                ids = tuple(event["id"] for event in batch["events"] if event["kind"] != "custom")
                cursor = CURSORS.decode(batch["cursor"])
                notes = batch.get("skipped", 0), batch.get("gap", False), _serials(batch["events"])
                self.records[user].append(
                    Received(ids, time.monotonic(), cursor.bucket, cursor.position.stamp, *notes)
                )
                if len(self.records[user]) == 1:
                    task_status.started()

    async def _send(self, user, count):
        if not (self.scene.keeps_seats and user in WITHOUT_CURSOR):
            return await self._clients[user].send_many(ROOM, ["hi"] * count)
        headers = {"Authorization": f"Bearer {make_token(user)}"}
        async with httpx.AsyncClient(headers=headers, verify=TRUSTING_NO_ONE) as http:
            return [await self._post(http, line(ROOM, "hi")) for _ in range(count)]

    async def _post(self, http, command):
        while True:
            with suppress(httpx.HTTPError):
                answer = await http.post(f"{self.proxy.url}/v1/send", json=command)
                if "retry_after" not in (receipt := answer.raise_for_status().json()):
                    return receipt
            await trio.sleep(0.1)

    async def _talk(self, user, stop, pace):
        while not stop.is_set():
            # Now and then a flood, so that sampling is part of the run.
            count = 200 if pace.random() < 0.001 else 1
            at, bucket = time.monotonic(), self.records[user][-1].bucket
            for receipt in await self._send(user, count):
                if receipt["status"] == "accepted":
                    self.sent.append(Sent(receipt["id"], user, at, bucket))
            await trio.sleep(pace.uniform(0.03, 0.15))

    async def _give(self, stop):
        """Each gift is sent again once it is acknowledged, as if that answer had been lost."""
        while not stop.is_set():
            serial, at, ids = len(self.gifts), time.monotonic(), set()
            gift = {"kind": "custom", "name": "gift", "data": {"serial": serial}}
            for _ in range(2):
                ids.update(await publish(self.proxy.url, API_KEY, ROOM, gift, idempotency_key=str(serial)))
                await trio.sleep(0.1)
            self.gifts.append(Gift(serial, at, frozenset(ids)))

    def _note_log(self):
        """A later fault may empty it."""
        answer = wait_until(
            lambda: self.nodes[0].api.get(f"/v1/rooms/{ROOM}/history?limit=10000").json().get("events")
        )
        self.logged_gifts.append(_serials(answer))

    async def _break_things(self, seconds):
        """Every fault happens at least once."""
        end, kinds = trio.current_time() + seconds, self.scene.faults
        while not self.faults or trio.current_time() < end:
            for fault in self.random.sample(kinds, len(kinds)):
                await trio.to_thread.run_sync(getattr(self.scene, fault))
                self.faults[fault] += 1
                await trio.sleep(self.random.uniform(2, 6))
                await trio.to_thread.run_sync(self._note_log)

    def _note_memory(self):
        node = self.nodes[0].metric("process_resident_memory_bytes")
        self.memory.append(
            (round(node / 2**20, 1), round(self.scene.master.client.info()["used_memory"] / 2**20, 1))
        )

    async def play(self, seconds):
        stop = trio.Event()
        async with open_helpers() as viewers:
            viewers.start_soon(self.activity.read, self.proxy.url)
            for index in range(VIEWERS):
                await viewers.start(self._watch, f"u{index}", ("websocket", "stream", "poll")[index % 3])
            async with trio.open_nursery() as senders:
                # Every fourth viewer talks, which takes in both buckets and all three transports.
                for index in range(0, VIEWERS, VIEWERS // SENDERS):
                    senders.start_soon(self._talk, f"u{index}", stop, random.Random(self.random.random()))
                senders.start_soon(self._give, stop)
                senders.start_soon(self.activity.visit, self.proxy.url, stop)
                senders.start_soon(self.activity.disturb_receiver, stop)
                await trio.sleep(3)
                self._note_memory()
                await self._break_things(seconds)
                await eventually(
                    lambda: all(node.api.get("/readyz").json()["status"] == "ok" for node in self.nodes)
                )
                await trio.sleep(2)
                stop.set()
            [last] = self.nodes[0].publish(ROOM, "end")
            await eventually(
                lambda: all(
                    any(last in batch.ids for batch in batches[-9:]) for batches in self.records.values()
                )
            )
            self._note_memory()
            self._note_log()
            await self.activity.settle(last)

    def check_activity(self):
        """Returns the findings for each way of reading the feed, and the planted errors that were caught."""
        records = self.activity.records(self.sent, self.gifts, self.records)
        findings = {name: check_activity(feed, records) for name, feed in self.activity.feeds.items()}
        return findings, self.activity.planted_errors_caught(records, PLANTED_IN_FEED)

    def planted_losses_caught(self, attempts):
        """Each attempt takes one accepted line out of one viewer's record."""
        accepted, caught = {each.id for each in self.sent}, 0
        for viewer, batches in self.records.items():
            places = place_lines(self.sent, self.records | {viewer: []})
            received = [line_id for batch in batches for line_id in batch.ids if line_id in accepted]
            for lost in self.random.sample(received, attempts // VIEWERS):
                planted = [
                    replace(batch, ids=tuple(kept for kept in batch.ids if kept != lost))
                    if lost in batch.ids
                    else batch
                    for batch in batches
                ]
                check_losses(viewer, planted, self.sent, places, findings := Findings())
                caught += bool(findings.faults)
        return caught


def play(scene, folder, seconds, seed):
    with ExitStack() as cleanup:
        run = Run(scene, folder, cleanup, seed)
        trio.run(run.play, seconds)
    return run


def main(scene, seconds="600", seed="1"):
    with tempfile.TemporaryDirectory() as folder:
        run = play(scene, Path(folder), int(seconds), int(seed))
        crashes = [row for node in run.nodes for row in node.log.splitlines() if "Traceback" in row]
    findings = check(run.sent, run.records)
    print(f"faults: {dict(run.faults)}\naccepted lines: {len(run.sent)}\n{findings}")
    gifts = check_gifts(run.gifts, run.records, run.logged_gifts)
    print(f"gifts: {len(run.gifts)}\n{gifts}")
    print(f"planted losses caught: {run.planted_losses_caught(PLANTED)} of {PLANTED}")
    feeds, caught = run.check_activity()
    print(
        f"visits: {len(run.activity.visits)}",
        *(f"activity by {name}: {each}" for name, each in feeds.items()),
        sep="\n",
    )
    print(f"planted in the feed and caught, of {PLANTED_IN_FEED} each: {caught}")
    print(f"tracebacks in logs: {crashes}")
    print(f"MiB of (the spared node, the store), at the start and the end: {run.memory}")
    return bool(findings.faults or gifts.faults or crashes or any(each.faults for each in feeds.values()))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
