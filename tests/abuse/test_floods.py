"""Each flood is slowed, then refused with `retry_after`, then closed with a reason."""

import json
import signal
import ssl
import sys
import time
from functools import partial

import httpx
import pytest
import trio
import trustme

from hubbub.client import open_link
from tests.abuse.flooder import PRODUCT_LIMITS, Flooder
from tests.abuse.floods import (
    FLOODS,
    FULL_ROOMS,
    NESTED,
    fill_archive,
    fill_lobby,
    fill_rooms,
    frame,
    while_flooding,
)
from tests.backend.description import OPERATIONS
from tests.harness import Node, wait_until
from tests.viewers import eventually, get, say, upgrade

FRUGAL = [sys.executable, "-m", "samples.frugal_node"]
[LIST_NODES] = (operation for operation in OPERATIONS if str(operation) == "listNodes")
BYE = "bye rate_limited retry_after"
REFUSED = "429 rate_limited retry_after"
OUTCOMES = {
    "empty_fragments": {BYE},
    "empty_frames": {BYE},
    "pings": {BYE},
    "sends": {"receipt rate_limited retry_after", BYE},
    "nested_msgpack": {BYE},
    "joins_and_leaves": {"error rate_limited retry_after", BYE},
    "socket_io_events": {"receipt rate_limited retry_after", BYE},
    "socket_io_connects": {"closed"},
    "old_cursor_polls": {REFUSED},
    "empty_polls": {REFUSED},
    "bad_tokens": {401, REFUSED},
}


def flood_together(node, goals, connections):
    """Each from its own address, until its goal is met. One after another, they would take minutes."""
    flooders = {name: Flooder(node) for name in goals}
    for name, flooder in flooders.items():
        FLOODS[name].prepare(flooder)

    async def flood(name):
        async def goal_met():
            while not goals[name](flooders[name]):
                await trio.sleep(0.2)

        with trio.move_on_after(90):
            await while_flooding(flooders[name], name, goal_met, connections)

    async def run():
        async with trio.open_nursery() as nursery:
            for name in goals:
                nursery.start_soon(flood, name)

    trio.run(run)
    return flooders


@pytest.fixture(scope="module")
def frugal(tmp_path_factory):
    node = Node(tmp_path_factory.mktemp("frugal"), FRUGAL, **PRODUCT_LIMITS).start()
    yield node
    node.stop()


@pytest.fixture(scope="module")
def flooded(frugal):
    goals = {
        name: partial(lambda signs, f: signs <= f.heard.keys(), signs) for name, signs in OUTCOMES.items()
    }
    return flood_together(frugal, goals, connections=1)


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_flood_is_told_to_wait_or_is_closed_with_a_reason(flooded, name):
    assert OUTCOMES[name] <= flooded[name].heard.keys()


@pytest.mark.parametrize("step", ["slowed", "refused", "closed"])
def test_each_step_is_counted(frugal, flooded, step):
    assert frugal.metric(f'hubbub_budget_steps_total{{account="user",step="{step}"}}')


def cost_of(flooder):
    LIST_NODES.check_answer(answer := flooder.node.api.get("/v1/nodes"))
    listed = answer.json()["costliest"]
    return next((cost for cost in listed if cost["name"] == flooder.source), None)


@pytest.fixture(scope="module")
def flooded_over_tls(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("tls"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := folder / "pem")
    node = Node(folder / "node", FRUGAL, server__tls_cert=pem, server__tls_key=pem, **PRODUCT_LIMITS).start()
    trust = ssl.create_default_context(cafile=folder / "authority.pem")
    node.api = httpx.Client(base_url=node.url, headers=node.api.headers, verify=trust, timeout=30)
    slowed = set()

    def is_slowed(name, flooder):
        if (cost_of(flooder) or {}).get("slowed"):
            slowed.add(name)
        return name in slowed

    try:
        flood_together(node, {name: partial(is_slowed, name) for name in FLOODS if FLOODS[name].tls}, 4)
    finally:
        node.stop()
    return slowed


@pytest.mark.parametrize("name", [name for name in FLOODS if FLOODS[name].tls])
def test_tls_and_http2_are_on_the_budget(flooded_over_tls, name):
    assert name in flooded_over_tls


async def test_new_guests_take_seats_only_as_fast_as_an_address_may_join(guarded):
    flooder, began = Flooder(guarded), trio.current_time()
    done = partial(eventually, lambda: flooder.heard["429 too_many_joins retry_after"])
    await while_flooding(flooder, "new_guests", done, connections=50)
    assert flooder.heard[200] <= 1128 + 20 * (trio.current_time() - began)


async def test_polls_open_five_rooms_a_second(guarded):
    flooder, began = Flooder(guarded), trio.current_time()
    done = partial(eventually, lambda: flooder.heard["429 too_many_joins retry_after"] > 20)
    await while_flooding(flooder, "new_rooms", done, connections=1)
    assert 128 <= 64 * flooder.heard[200] <= 128 + 5 * (trio.current_time() - began)


async def test_the_largest_lines_run_into_the_budget_for_stored_bytes(start_node):
    node = start_node(limits__sends_per_second=5, plugins__settings={"send_limit": {"burst_seconds": 100}})
    began, stored = trio.current_time(), 0
    async with open_link(node.url, token=node.token("wordy")) as link:
        while (receipt := await say(link, "show", "😀" * 2000))["status"] == "accepted":
            stored += 2 * 8000  # the receipt, which is kept for repeats, has the text too
    assert (receipt["message"], receipt["retry_after"] > 0) == ("too much text is being sent", True)
    assert 240_000 <= stored <= (256 << 10) + 16_000 + 4096 * (trio.current_time() - began)


async def test_a_poll_of_many_full_rooms_stays_within_the_backlog_and_misses_none(guarded):
    fill_rooms(flooder := Flooder(guarded))
    cursors, lines = flooder.cursors, dict.fromkeys(FULL_ROOMS, 0)
    async with flooder.connect() as stream:
        while min(lines.values()) < 40:
            query = "&".join(f"cursor={cursor}" for cursor in cursors.values())
            status, body = await flooder.ask(stream, get(f"/v1/poll?{query}", **flooder.signed_in))
            assert (status, len(body) <= 2 << 20) == (200, True)
            for batch in (each for each in json.loads(body) if each["type"] == "batch"):
                cursors[batch["room"]] = batch["cursor"]
                lines[batch["room"]] += len(batch.get("events", ())) + batch.get("skipped", 0)
    assert set(lines.values()) == {40}


@pytest.fixture(scope="module")
def archived(guarded):
    fill_archive(Flooder(guarded))
    return guarded


@pytest.mark.parametrize("path", ["/dplayer/v3/?max=20000", "?limit=5000"])
async def test_a_viewers_answer_from_the_archive_stays_within_the_backlog(archived, path):
    async with (flooder := Flooder(archived)).connect() as stream:
        status, body = await flooder.ask(stream, get(f"/v1/archive/lobby{path}"))
    assert status == 200
    assert 1 << 20 < len(body) <= 2 << 20


async def test_what_one_user_leaves_unread_is_bounded_in_all(archived):
    flooder, series = Flooder(archived), 'hubbub_budget_steps_total{account="user",step="closed"}'
    request = get("/v1/archive/lobby?limit=5000", **flooder.signed_in)
    before = archived.metric(series)
    async with trio.open_nursery() as nursery:
        for _ in range(14):
            nursery.start_soon(flooder.ask_and_never_read, request)
        await eventually(lambda: archived.metric(series) > before)
        nursery.cancel_scope.cancel()


async def test_commands_behind_an_unread_catch_up_are_bounded_in_all(start_node):
    node = start_node(limits__sends_per_second=5, limits__backlog_bytes=500_000)
    fill_lobby(flooder := Flooder(node))
    join = frame({"op": "join", "room": "lobby", "cursor": flooder.cursors["lobby"]})
    async with trio.open_nursery() as nursery:
        for _ in range(2):
            request = upgrade("/v1/ws", **flooder.signed_in) + join + NESTED * 2
            nursery.start_soon(flooder.ask_and_never_read, request)
        await eventually(lambda: node.metric('hubbub_budget_steps_total{account="user",step="closed"}'))
        nursery.cancel_scope.cancel()


async def test_status_names_a_flooder(guarded):
    flooder = Flooder(guarded)

    async def status():
        await eventually(lambda: cost_of(flooder))
        return await trio.to_thread.run_sync(guarded.cli, "status")

    [row] = [
        row for row in (await while_flooding(flooder, "pings", status)).splitlines() if flooder.source in row
    ]
    assert row.split()[1] == "address"


async def test_readyz_does_not_say_ok_after_a_stall(guarded):
    guarded.signal(signal.SIGSTOP)
    await trio.sleep(1.3)
    guarded.signal(signal.SIGCONT)
    answer = guarded.api.get("/readyz")
    assert (answer.status_code, answer.json()["status"]) == (
        200,
        "stalled",
    )  # there is no other node to go to
    await eventually(lambda: guarded.api.get("/readyz").json()["status"] == "ok")


async def test_a_stalled_node_is_unready_while_another_is_well(start_node, start_redis):
    store = start_redis()
    stalled, _ = (start_node(store__url=store.url) for _ in range(2))

    def after_a_stall():
        stalled.signal(signal.SIGSTOP)
        time.sleep(1.3)
        stalled.signal(signal.SIGCONT)
        answer = stalled.api.get("/readyz")
        return answer.status_code, answer.json()["status"]

    # It is repeated until the node has heard that the other is well.
    wait_until(lambda: after_a_stall() == (503, "stalled"), 60)
    wait_until(lambda: stalled.api.get("/readyz").status_code == 200)


async def test_a_worker_filters_time_is_charged_to_the_sender(start_node):
    listing = {"use": "reckless", "worker": True, "processes": 1, "deadline": 60}
    node = start_node(filters=[listing], limits__sends_per_second=5)
    async with open_link(node.url, token=node.token("costly")) as link:
        began = trio.current_time()
        for text in ("nap 0.6", "next"):
            assert (await say(link, "show", text))["status"] == "accepted"
    assert trio.current_time() - began > 0.6 + (0.6 - 0.5) / 0.05  # its debt beyond the burst, at the rate
