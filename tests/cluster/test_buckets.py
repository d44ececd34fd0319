"""Buckets and presence over several nodes."""

import itertools
import json
from contextlib import AsyncExitStack

import httpx
import pytest
import trio

from hubbub.client import open_client, open_link
from hubbub_protocols.cursors import CursorCodec
from tests.harness import SECRET, wait_until
from tests.viewers import (
    batches_until,
    eventually,
    line,
    next_frame,
    post,
    read_until,
    send_until_accepted,
    texts_of,
    texts_until,
)

CURSORS = CursorCodec(SECRET)


def sizes(node):
    return {bucket["id"]: bucket["viewers"] for bucket in node.room("show")["buckets"]}


def seats(node):
    page = node.api.get("/v1/rooms/show/viewers", params={"limit": 1000}).json()["viewers"]
    return {viewer["user"]: viewer["bucket"] for viewer in page}


async def visit(node, user, transport="websocket", cursor=None):
    """Joins, leaves, and gives the cursor."""
    options = {"rooms": ["show"], "token": node.token(user), "cursors": [cursor] if cursor else []}
    async with open_link(node.url, transport, **options) as link:
        node.publish("show", f"hello {user}")
        while f"hello {user}" not in texts_of(batch := await next_frame(link, "batch")):
            pass
        return batch["cursor"]


@pytest.mark.parametrize("bucketer", ["least_loaded", "on_demand"])
async def test_no_bucket_overfills_when_a_crowd_joins_three_nodes_at_once(start_nodes, crowd, bucketer):
    nodes = start_nodes(3, rooms__bucket_size=7, rooms__bucketer=bucketer)
    async with trio.open_nursery() as nursery:
        for node in nodes:
            nursery.start_soon(crowd.arrive, node.port, 100)
    await eventually(lambda: nodes[0].room("show")["viewers"] == 300)
    assert max(sizes(nodes[1]).values()) == 7
    assert len(sizes(nodes[2])) <= 50


async def test_a_sender_whose_seat_is_lost_speaks_in_the_bucket_of_its_cursor(start_nodes, crowd):
    [node] = start_nodes(1, rooms__bucket_size=2, rooms__lease=600)
    await crowd.arrive(node.port, 4)
    await eventually(lambda: sizes(node) == {0: 2, 1: 2})
    cursor = CURSORS.decode(await visit(node, "scout"))
    for bucket in (0, 1):
        headers = {"Authorization": f"Bearer {node.token(f'u{bucket}')}"}
        query = {"cursor": CURSORS.encode(cursor._replace(bucket=bucket))}
        node.api.post("/v1/send", params=query, json=line("show", "hi"), headers=headers).raise_for_status()
        [(_, entry)] = node.store.client.xrevrange("hb1:{room:show}:log", count=1)
        assert json.loads(entry[b"r"])["b"] == [bucket]


async def test_hashed_buckets_agree_on_every_node(start_nodes):
    nodes = start_nodes(2, rooms__bucketer="hashed", plugins__settings={"hashed": {"buckets": 3}})
    first = [CURSORS.decode(await visit(nodes[0], f"u{number}")).bucket for number in range(20)]
    nodes[0].store.client.flushall()
    second = [CURSORS.decode(await visit(nodes[1], f"u{number}")).bucket for number in range(20)]
    assert (first, set(first)) == (second, {0, 1, 2})


async def test_a_viewer_keeps_the_bucket_across_transports_and_nodes(start_nodes, crowd):
    nodes = start_nodes(3, rooms__bucket_size=3, rooms__lease=120)
    await crowd.arrive(nodes[0].port, 4)
    await eventually(lambda: sizes(nodes[0]) == {0: 3, 1: 1})
    cursor = await visit(nodes[0], "ana")
    for node, transport in zip([*nodes[1:], nodes[0]], ("poll", "stream", "websocket"), strict=True):
        await crowd.arrive(node.port, 2)
        post(node, node.token("ana"), line("show", f"by {transport}"))
        async with open_link(
            node.url, transport, cursors=[cursor], rooms=["show"], token=node.token("ana")
        ) as link:
            batch = await next_frame(link, "batch")
        cursor = batch["cursor"]
        assert (texts_of(batch), CURSORS.decode(batch["cursor"]).bucket) == ([f"by {transport}"], 1)


async def test_a_late_resume_into_a_full_bucket_catches_up_and_then_moves(start_nodes, crowd, transport):
    [node] = start_nodes(1, rooms__bucket_size=1, rooms__lease=3)
    cursor = await visit(node, "ana")
    await eventually(lambda: not sizes(node))
    async with open_client(node.url, ["show"], token=node.token("bo")) as bo:
        await bo.send("show", "missed")
        async with open_link(
            node.url, transport, cursors=[cursor], rooms=["show"], token=node.token("ana")
        ) as link:
            assert await texts_until(link, "missed") == ["missed"]
            await eventually(lambda: sizes(node) == {0: 1, 1: 1})
            post(node, node.token("ana"), line("show", "mine"))
            assert await texts_until(link, "mine") == ["mine"]


async def test_thin_buckets_merge_under_traffic_with_no_line_lost_or_doubled(start_nodes, crowd):
    nodes = start_nodes(3, rooms__bucket_size=8, rooms__lease=3)
    transports = ["websocket", "stream", "poll"]
    async with AsyncExitStack() as stack:
        viewers = []
        for bucket, (node, transport) in enumerate(zip(nodes, transports, strict=True)):
            opening = open_client(node.url, ["show"], token=node.token(f"u{bucket}"), transport=transport)
            viewers.append(await stack.enter_async_context(opening))
            await anext(viewers[-1])
            await crowd.arrive(node.port, 7)
            await eventually(lambda full=bucket + 1: sizes(nodes[0]) == dict.fromkeys(range(full), 8))
        away_since = await visit(nodes[0], "u2")

        crowd.leave()
        rounds_since_merge = 0
        for number in itertools.count():
            # Each sends through a node where it has no session, and joins go on meanwhile.
            for index in range(3):
                post(nodes[index - 1], nodes[0].token(f"u{index}"), line("show", f"u{index} {number}"))
            if number % 50 == 49 and len(crowd.streams) < 3:
                await crowd.arrive(nodes[number % 3].port, 1)
            await trio.sleep(0.01)
            rounds_since_merge += list(sizes(nodes[0])) == [0]
            if rounds_since_merge == 20:
                break
        nodes[0].publish("show", "end")
        received = [await read_until(viewer, "end") for viewer in viewers]
    assert sum(node.metric("hubbub_byes_total") for node in nodes) == 0

    log = [event["text"] for event in nodes[0].history("show") if event["kind"] == "chat"]
    for index, texts in enumerate(received):
        texts = [text for text in texts if text in log]
        assert texts == [text for text in log if text in set(texts)]
        for sender in range(3):
            numbers = [int(text.split()[1]) for text in texts if text.startswith(f"u{sender}")]
            # All of the viewer's own bucket, and all of another from the merge on.
            assert numbers == list(range(0 if sender == index else numbers[0], number + 1))
            assert numbers[0] > 0 or sender == index
    async with open_link(
        nodes[1].url, "poll", rooms=["show"], cursors=[away_since], token=nodes[1].token("u2")
    ) as link:
        assert await texts_until(link, "end") == [text for text in received[2] if text != "hello u2"]


async def test_buckets_that_only_look_thin_after_a_reset_do_not_merge(start_nodes, crowd):
    nodes = start_nodes(3, rooms__bucket_size=6, rooms__lease=6)
    for total, node in enumerate(nodes * 4, 1):
        await crowd.arrive(node.port, 1)
        await eventually(lambda node=node, total=total: node.room("show")["viewers"] == total)
    await trio.sleep(3)
    nodes[0].store.client.flushall()
    await eventually(lambda: nodes[0].room("show")["viewers"] == 12)
    assert sizes(nodes[0]) == {0: 6, 1: 6}


async def test_a_line_goes_to_its_senders_bucket_just_after_the_store_lost_the_seats(start_nodes):
    first, second = start_nodes(2, rooms__bucket_size=1)
    async with (
        open_link(second.url, rooms=["show"], token=second.token("bo")) as bo,
        AsyncExitStack() as stack,
    ):
        await next_frame(bo, "batch")
        ana = await stack.enter_async_context(open_link(first.url, rooms=["show"], token=first.token("ana")))
        await next_frame(ana, "batch")
        await send_until_accepted(second, "show", "before")
        assert seats(second) == {"bo": 0, "ana": 1}
        first.store.client.flushall()
        await send_until_accepted(second, "show", "after")
        assert "after" in texts_of(*await batches_until(ana, "after"))
        assert seats(second)["ana"] == 1


async def test_the_talkative_are_spread_when_they_return(start_nodes, crowd):
    [node] = start_nodes(1, rooms__bucket_size=20, rooms__lease=3, rooms__bucketer="least_loaded")
    for user in "ab":
        async with open_client(node.url, ["show"], token=node.token(user)) as client:
            await anext(client)
            await client.send_many("show", [*"1234", user])
            await read_until(client, user)
    await eventually(lambda: not node.store.client.hlen("hb1:{room:show}:seats"))
    await crowd.arrive(node.port, 20)
    await eventually(lambda: sizes(node) == {0: 20})
    await crowd.arrive(node.port, 20)
    await eventually(lambda: sizes(node) == {0: 20, 1: 20})
    for stream in (crowd.streams[0], crowd.streams[1], *crowd.streams[-8:]):
        stream.socket.close()
    await eventually(lambda: sizes(node) == {0: 18, 1: 12})
    async with AsyncExitStack() as stack:
        for user in "ab":
            await anext(
                await stack.enter_async_context(open_client(node.url, ["show"], token=node.token(user)))
            )
        assert {seats(node)["a"], seats(node)["b"]} == {0, 1}


@pytest.mark.parametrize("delivery", ["borrowing", "whole_room"])
async def test_a_quiet_bucket_can_get_the_lines_of_others(start_nodes, delivery):
    first, second = start_nodes(2, rooms__bucket_size=1, rooms__delivery=delivery)
    async with open_client(first.url, ["show"]) as quiet:
        await anext(quiet)
        async with open_client(second.url, ["show"]) as talker:
            await anext(talker)
            await talker.send("show", "hi")
            assert await read_until(quiet, "hi") == ["hi"]
            assert sizes(first) == {0: 1, 1: 1}


def test_a_poller_who_hops_between_nodes_counts_once(start_nodes):
    nodes = start_nodes(3, rooms__lease=6)
    hello, batch = httpx.get(f"{nodes[0].url}/v1/poll?room=show").json()
    again = {"session": hello["session"], "cursor": batch["cursor"], "wait": 0.3}
    for node in nodes * 8:
        httpx.get(f"{node.url}/v1/poll", params=again).raise_for_status()
        assert seats(node) == {hello["user"]: 0}
    wait_until(lambda: nodes[0].room("show")["viewers"] == 0)


async def test_the_member_list_pages(start_nodes, crowd):
    nodes = start_nodes(2, rooms__bucket_size=100)
    for node in nodes:
        await crowd.arrive(node.port, 125)
    await eventually(lambda: nodes[0].room("show")["viewers"] == 250)
    pages = [nodes[0].api.get("/v1/rooms/show/viewers").json()]
    while pages[-1]["next"]:
        pages.append(nodes[1].api.get("/v1/rooms/show/viewers", params={"after": pages[-1]["next"]}).json())
    assert [len(page["viewers"]) for page in pages] == [100, 100, 50]
    assert [viewer["user"] for page in pages for viewer in page["viewers"]] == sorted(seats(nodes[0]))


async def test_viewers_get_the_count(start_nodes, crowd, transport):
    first, second = start_nodes(2, rooms__lease=3)
    async with open_link(first.url, transport, rooms=["show"]) as link:
        assert (await next_frame(link, "batch"))["viewers"] == 1
        await crowd.arrive(second.port, 20)
        while (frame := await next_frame(link, "presence"))["viewers"] != 21:
            pass
    assert frame == {"type": "presence", "room": "show", "viewers": 21}


async def test_the_count_recovers_from_a_killed_node_and_from_silent_viewers(start_nodes, start_node, crowd):
    [doomed] = start_nodes(1, rooms__lease=3)
    strict = start_node(store__url=doomed.store.url, rooms__lease=3, server__heartbeat=2)
    async with open_link(strict.url, rooms=["show"]):
        await crowd.arrive(doomed.port, 500)
        await crowd.arrive(strict.port, 20)  # a crowd never answers a ping
        await eventually(lambda: strict.room("show")["viewers"] > 501)
        doomed.kill()
        await eventually(lambda: strict.room("show")["viewers"] == 1)
        assert len(seats(strict)) == 1


async def test_an_idle_room_leaves_nothing_behind(start_nodes):
    [node] = start_nodes(1, rooms__lease=1, rooms__retention=2)
    async with open_client(node.url, ["show"]) as client:
        await client.send_many("show", "12345")
    assert node.store.client.keys("*room:show*")
    await eventually(lambda: node.metric("hubbub_rooms") == 0)
    await eventually(lambda: all(b":ref:" in key for key in node.store.client.keys("*room:show*")))
    assert all(0 < node.store.client.ttl(key) <= 300 for key in node.store.client.keys("*room:show*"))
    assert node.store.client.pubsub_shardchannels("*room:show*") == []


async def test_viewers_follow_the_store_when_it_loses_a_merge(start_nodes, crowd):
    first, second = start_nodes(2, rooms__bucket_size=4, rooms__lease=3)
    store = first.store.client
    await crowd.arrive(first.port, 4)
    await eventually(lambda: sizes(first) == {0: 4})
    async with open_client(first.url, ["show"], token=first.token("ana")) as ana:
        await anext(ana)
        first.publish("show", "before")
        replica = {key: store.dump(key) for key in store.keys("*room:show*")}
        for stream in crowd.streams[1:]:
            stream.socket.close()
        await eventually(lambda: sizes(first) == {0: 2})
        # From here on the two buckets are too full to merge again.
        with store.pipeline() as undo:
            undo.delete(*store.keys("*room:show*"))
            for key, value in replica.items():
                undo.restore(key, 60_000, value)
            undo.hset("hb1:{room:show}:sizes", "0", 8)
            for ghost in (ghosts := "wxyz"):
                undo.hset("hb1:{room:show}:seats", ghost, f"0 gone:{2**50}")
                undo.zadd("hb1:{room:show}:viewers", {ghost: 0})
            for user in [
                *ghosts,
                *seats(first),
                *(user.decode() for user in store.hkeys("hb1:{room:show}:seats")),
            ]:
                undo.zadd("hb1:{room:show}:leases", {user: 2**50})
            undo.execute()
        with trio.fail_after(30):
            while not (
                (batch := await anext(ana)).get("gap") and CURSORS.decode(batch["cursor"]).bucket == 1
            ):
                pass
        post(second, first.token("ana"), line("show", "heard"))
        assert await read_until(ana, "heard") == ["heard"]


async def test_joins_during_an_outage_still_fill_buckets_in_turn(start_nodes):
    [node] = start_nodes(1, rooms__bucket_size=2)
    async with AsyncExitStack() as stack:
        buckets = []
        for _ in range(6):
            link = await stack.enter_async_context(open_link(node.url, rooms=["show"]))
            buckets.append(CURSORS.decode((await next_frame(link, "batch"))["cursor"]).bucket)
            node.store.kill()
    assert buckets == [0, 0, 1, 1, 2, 2]


async def test_a_resume_after_a_flood_is_thinned_and_counted(start_nodes):
    first, second = start_nodes(2, rooms__viewer_rate=10)
    cursor = await visit(first, "ana")
    async with open_client(first.url) as flooder:
        await flooder.send_many("show", ["spam"] * 2000)
    first.publish("show", "end")
    async with open_link(second.url, rooms=["show"], cursors=[cursor], token=first.token("ana")) as link:
        batches = await batches_until(link, "end")
    assert len(texts_of(*batches)) + sum(batch.get("skipped", 0) for batch in batches) == 2001
    _, earliest, *_, latest = (event["at"] / 1000 for event in first.history("show"))
    assert len(texts_of(*batches)) < 10 * (latest - earliest) + 60
