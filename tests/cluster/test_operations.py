"""Admission, overload, draining, workers, health and switches."""

import json
import os
import signal
from contextlib import ExitStack

import httpx
import pytest
import trio

from hubbub.client import Refusal, open_client, open_link
from tests.harness import HUBBUB, children_of, is_running, run_cli, wait_until
from tests.proxies import Relay
from tests.viewers import (
    Raw,
    batches_until,
    eventually,
    line,
    masked,
    next_frame,
    post,
    read_until,
    say,
    texts_of,
    upgrade,
)


async def test_five_thousand_return_at_once(start_node, crowd):
    node = start_node(limits__joins_per_second=None, server__heartbeat=600)
    arrived = trio.Event()

    async def arrive():
        await crowd.arrive(node.port, 5000, "/v1/ws?room=crowded")
        arrived.set()

    async with open_link(node.url, rooms=["show"]) as early, trio.open_nursery() as nursery:
        nursery.start_soon(arrive)
        while not arrived.is_set():
            assert (await say(early, "show", "still here")).get("reason") is None
            await trio.sleep(0.2)
    await eventually(lambda: node.room("crowded")["viewers"] == 5000)
    assert {refusal["error"] for refusal in crowd.refusals} <= {"too_many_joins"}


async def test_admission_is_paced(start_node, crowd):
    node = start_node(limits__joins_per_second=5)
    await crowd.arrive(node.port, 200, persist=False)
    assert 5 <= len(crowd.streams) < 100
    assert {refusal["error"] for refusal in crowd.refusals} == {"too_many_joins"}
    assert len({refusal["retry_after"] for refusal in crowd.refusals}) > 20


async def test_bytes_per_viewer_do_not_grow_with_the_room(start_node, crowd):
    node = start_node(server__heartbeat=600)
    async with open_link(node.url, rooms=["show"]) as first:
        await crowd.arrive(node.port, 3000)
        frames = []
        while not frames or frames[-1].get("viewers") != 3001:
            frames.append(await first.receive())
    assert len(frames) < 20
    async with open_link(node.url, rooms=["show"]) as last:
        assert len(json.dumps(await last.receive())) < len(json.dumps(frames[0])) + 20


async def test_a_low_descriptor_limit_gives_a_warning_and_clean_refusals(start_node, crowd):
    node = start_node(["sh", "-c", 'ulimit -n 200 && exec "$@"', "sh", *HUBBUB])
    assert "ulimit -n: only 200" in node.log
    async with open_link(node.url, rooms=["show"]) as early:
        await crowd.arrive(node.port, 400, persist=False)
        assert 100 < len(crowd.streams) < 200
        assert {refusal["error"] for refusal in crowd.refusals} == {"overloaded"}
        assert (await say(early, "show", "still here"))["status"] == "accepted"
    crowd.leave()
    await eventually(lambda: node.api.get("/healthz").is_success)


async def test_ten_times_the_capacity_is_delivered_or_counted(start_nodes, transport):
    nodes = start_nodes(2, rooms__viewer_rate=None)
    urgent = []

    async def flood(user):
        async with open_client(nodes[user % 2].url, token=nodes[0].token(f"u{user}")) as client:
            for _ in range(10):
                await client.send_many("show", [f"u{user}"] * 15)
                await trio.sleep(0.3)

    async with open_client(nodes[0].url, ["show"], transport=transport) as viewer:
        await anext(viewer)
        async with trio.open_nursery() as nursery:
            for user in range(10):
                nursery.start_soon(flood, user)
            for _ in range(10):
                events = [{"kind": "notice", "text": "n"}, {"kind": "delete", "user": "troll"}]
                urgent += nodes[1].api.post("/v1/rooms/show/events", json=events).json()["ids"]
                urgent.append(post(nodes[1], nodes[1].token("h", roles=["vip"]), line("show", "vip"))["id"])
                await trio.sleep(0.3)
        urgent += nodes[0].publish("show", "end")
        batches = []
        while "end" not in texts_of(*batches[-1:]):
            batches.append(await anext(viewer))
    events = [event for batch in batches for event in batch["events"]]
    skipped = sum(batch.get("skipped", 0) for batch in batches)
    assert [event["id"] for event in events if event["id"] in urgent] == urgent
    assert (len(events) - len(urgent) + skipped, skipped > 0) == (1500, True)
    assert {f"u{user}" for user in range(10)} <= set(texts_of(*batches))
    assert nodes[0].metric('hubbub_drops_total{reason="sampled"}') >= skipped
    assert nodes[0].metric("hubbub_delivery_seconds_count") > 0
    assert nodes[0].metric("hubbub_loop_lag_seconds_count") > 0


def test_lines_past_the_ingress_bound_get_retry_after(start_node):
    node = start_node(filters=[{"use": "moody", "deadline": 600}])

    lines = masked(json.dumps({"op": "send", "room": "show", "text": "dawdle"}).encode()) * 250
    with ExitStack() as stack:
        for _ in range(60):
            raw = stack.enter_context(Raw(node.port, upgrade("/v1/ws")))
            raw.head()
            raw.send(lines)
        receipt = wait_until(
            lambda: (got := post(node, node.token("ana"), line("show", "hi"))).get("reason") and got
        )
    assert (receipt["reason"], receipt["retry_after"]) == ("overloaded", 1)


async def test_sigterm_fails_readiness_first_and_then_lets_viewers_go_one_by_one(start_node):
    node = start_node(server__drain_delay=3, server__drain_window=4)
    left, cursors = [], []

    async def watch(transport, task_status):
        async with open_link(node.url, transport, rooms=["show"]) as link:
            cursors.append((await next_frame(link, "batch"))["cursor"])
            task_status.started()
            await batches_until(link, "served while unready")
            assert (await next_frame(link, "bye"))["reason"] == "draining"
            left.append(trio.current_time())

    async with trio.open_nursery() as nursery:
        for transport in ["websocket", "stream"] * 10:
            await nursery.start(watch, transport)
        node.signal(signal.SIGTERM)
        await eventually(lambda: node.api.get("/readyz").status_code == 503)
        node.publish("show", "served while unready")
        with pytest.raises(Refusal, match="shutting down"):
            async with open_link(node.url):
                pass
        resuming = httpx.Request(
            "GET", f"{node.url}/v1/stream?room=show", headers={"Last-Event-ID": cursors[0]}
        )
        assert node.api.send(resuming).raise_for_status().text.startswith('retry: 100\ndata: {"type":"bye"')
    assert left[-1] - left[0] > 1
    assert node.process.wait(30) == 0


async def test_workers_share_the_port_and_are_replaced(start_node):
    node = start_node(flags=["--workers", "2"])

    def workers():
        return {entry["node"] for entry in json.loads(node.cli("status", "--json"))["nodes"]}

    await eventually(lambda: len({httpx.get(f"{node.url}/healthz").json()["node"] for _ in range(20)}) == 2)
    await eventually(lambda: len(workers()) == 2)
    assert (
        "cannot listen"
        in run_cli("serve", "--bind", f"127.0.0.1:{node.port}", "--workers", 2, cwd=node.folder).stderr
    )
    _, first, second = sorted(children_of(node.process.pid))
    async with open_client(node.url, ["show"]) as viewer, open_client(node.url, transport="poll") as sender:
        await anext(viewer)
        await sender.send("show", "before")
        await eventually(lambda: node.metric("hubbub_lines_total") == 1)
        assert {'worker="0"', 'worker="1"'} <= set(node.api.get("/metrics").text.replace("{", "}").split("}"))
        for pid in (first, second):
            os.kill(pid, signal.SIGKILL)
        await sender.send("show", "after")
        assert await read_until(viewer, "after") == ["before", "after"]
    family = children_of(node.process.pid)
    assert node.stop() == 0
    assert not any(map(is_running, family))


async def test_workers_do_not_outlive_their_supervisor(start_node):
    node = start_node(flags=["--workers", "2"])
    family = children_of(node.process.pid)
    node.kill()
    assert len(family) == 3
    await eventually(lambda: not any(map(is_running, family)))


def readiness(node):
    response = node.api.get("/readyz")
    return response.status_code, response.json()["status"]


async def test_one_node_without_the_store_is_unready_but_all_are_only_degraded(
    start_node, start_redis, start
):
    store = start_redis()
    relay = start(Relay, store)
    cut_off = start_node(store__url=f"redis://127.0.0.1:{relay.port}", store__timeout=1)
    other = start_node(store__url=store.url, store__timeout=1)
    await eventually(lambda: other.url in cut_off.cli("status"))
    await trio.sleep(1.5)
    relay.signal(signal.SIGSTOP)
    await eventually(lambda: readiness(cut_off) == (503, "isolated"))
    assert readiness(other) == (200, "ok")
    cut_off.kill()
    cut_off.settings["store__startup_wait"] = 0
    cut_off.start()
    await eventually(lambda: readiness(cut_off) == (503, "isolated"))
    store.signal(signal.SIGSTOP)
    await eventually(lambda: readiness(cut_off) == readiness(other) == (200, "degraded"))
    for process in (store, relay):
        process.signal(signal.SIGCONT)
    await eventually(lambda: readiness(cut_off) == readiness(other) == (200, "ok"))


async def test_a_store_that_answers_but_takes_no_writes_is_not_ok(start_nodes):
    [node] = start_nodes(1)
    node.store.client.config_set("maxmemory", 1)
    await eventually(lambda: readiness(node) == (200, "degraded"))


async def test_switches_take_effect_on_every_node(start_nodes):
    first, second = start_nodes(2, filters=[{"use": "nolinks"}])

    def reason(text, **claims):
        return post(second, second.token("ana", **claims), line("show", text)).get("reason")

    assert first.cli("degrade", "--read-only") == "Switches: read-only\n"
    await eventually(lambda: reason("hi") == "read_only")
    assert reason("hi", roles=["host"], rooms=["*"]) is None
    first.cli("degrade", "--writable", "--bypass", "nolinks", "--rate", "2")
    await eventually(lambda: "at most 2 lines a second; bypassing nolinks" in second.cli("status"))
    assert reason("https://example.com") is None
    async with open_client(second.url, ["busy"]) as client:
        await anext(client)
        await client.send_many("busy", ["hi"] * 200)
        with trio.fail_after(30):
            while not (await anext(client)).get("skipped"):
                pass
    for bad in ({"bypass": ["send_limit"]}, {"bypass": ["absent"]}, {"viewer_rate": -1}, {"loud": True}, [1]):
        assert first.api.patch("/v1/switches", json=bad).status_code == 400
    assert first.cli("degrade", "--reset") == "Switches: none on\n"
    await eventually(lambda: reason("https://example.com") == "links_not_allowed")
