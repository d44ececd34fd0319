"""Redis Sentinel and Redis Cluster, with TLS and passwords."""

import itertools

import pytest
import trio
from redis.asyncio import SSLConnection
from redis.crc import key_slot

from hubbub.client import open_client, open_link
from hubbub.config import ConfigError
from hubbub.store.master import LEASE
from hubbub.store.urls import parse_store_url
from tests.stores import ClusterStore, SentinelStore
from tests.viewers import (
    batches_until,
    cursor_of,
    eventually,
    next_frame,
    read_until,
    resume,
    send,
    send_until_accepted,
    texts_of,
    texts_until,
)


@pytest.mark.parametrize("secure", [False, True])
async def test_a_failover_that_loses_lines_is_a_gap_for_everyone(start_node, start, secure):
    store = start(SentinelStore, secure)
    first, second = (start_node(store__url=store.url, store__timeout=1) for _ in range(2))
    await send_until_accepted(first, "show", "kept")
    async with open_link(second.url, rooms=["show"]) as live:
        before_the_loss = (await next_frame(live, "batch"))["cursor"]
        store.hold_back_replica()
        await send_until_accepted(first, "show", "lost")
        after_the_loss = (await batches_until(live, "lost"))[-1]["cursor"]
        store.fail_over()
        await send_until_accepted(first, "show", "after")
        seen = [await batches_until(live, "after")]
    assert [event["text"] for event in second.history("show")] == ["kept", "after"]
    # The first never saw the lost line, and its cursor is still in the log.
    for cursor in (before_the_loss, after_the_loss):
        async with open_link(second.url, "poll", rooms=["show"], cursors=[cursor]) as link:
            seen.append(await batches_until(link, "after"))
    for batches in seen:
        assert (batches[0].get("gap"), texts_of(*batches)) == (True, ["after"])
    entries = store.master.client.pipeline().select(1).xrange("hb1:{room:show}:log").select(0).execute()[1]
    assert [fields[b"r"] for _, fields in entries].count(b'{"g":true}') == 1
    await eventually(lambda: first.api.get("/readyz").json()["status"] == "ok")
    assert "p@ss" not in first.log + second.log


async def test_a_line_that_a_replaced_master_took_is_a_gap_though_its_writer_dies(start_node, start):
    store = start(SentinelStore)
    way, url = store.own_way_to_sentinel()
    cut_off, informed = start_node(store__url=url, store__timeout=1), start_node(store__url=store.url)
    await send_until_accepted(cut_off, "show", "before")
    async with open_link(informed.url, rooms=["show"]) as link:
        await batches_until(link, "before")
        way.cut = True
        store.replace_master()
        # From the first refusal on, the lease has run out, and no later line may be taken.
        await eventually(lambda: send(cut_off, "show", "stray")["status"] == "rejected")
        assert send(cut_off, "show", "late")["reason"] == "store_unavailable"
        assert cut_off.api.get("/readyz").json()["status"] != "ok"
        cut_off.kill()
        await send_until_accepted(informed, "show", "after")
        batches = await batches_until(link, "after")
    last_gap = max(index for index, batch in enumerate(batches) if batch.get("gap"))
    assert "stray" not in texts_of(*batches[last_gap + 1 :])


async def test_chat_goes_on_without_sentinel_while_the_replica_follows(start_node, start):
    store = start(SentinelStore)
    node = start_node(store__url=store.url)
    await send_until_accepted(node, "show", "before")
    async with open_link(node.url, rooms=["show"]) as link:
        await batches_until(link, "before")
        store.sentinel.kill()
        await trio.sleep(LEASE + 0.5)
        await send_until_accepted(node, "show", "after")
        assert await texts_until(link, "after") == ["after"]


async def test_a_restart_from_a_snapshot_is_a_gap(start_nodes):
    [node] = start_nodes(1)
    async with open_link(node.url, rooms=["show"]) as link:
        cursor = (await next_frame(link, "batch"))["cursor"]
    node.store.client.save()
    node.publish("show", "lost")
    node.kill()
    node.store.kill()
    node.store.start()
    async with open_link(node.start().url, rooms=["show"], cursors=[cursor]) as link:
        assert (await next_frame(link, "batch"))["gap"]


def room_on(first_slot, last_slot):
    names = (f"room{number}" for number in itertools.count())
    return next(name for name in names if first_slot <= key_slot(f"{{room:{name}}}".encode()) <= last_slot)


ROOMS = [room_on(0, 5460), room_on(5461, 10922), room_on(10923, 16383)]


@pytest.mark.parametrize("secure", [False, True])
async def test_a_cluster_serves_rooms_on_every_shard_and_survives_a_failover(
    start_node, start, tmp_path, secure
):
    store = start(ClusterStore, secure)
    first, second = (start_node(store__url=store.url, store__timeout=1) for _ in range(2))
    (tmp_path / "words.txt").write_text("scam")
    first.cli("words", "push", "list", tmp_path / "words.txt")
    async with open_link(second.url, rooms=ROOMS) as link:
        for room in ROOMS:
            await send_until_accepted(first, room, f"scam {room}")
            await batches_until(link, f"**** {room}")
            assert first.room(room)["viewers"] == 1
        assert all(master.client.pubsub_shardchannels("*room:*") for master in store.masters)
        store.masters[0].kill()
        await send_until_accepted(first, ROOMS[0], "after")
        assert any(batch.get("gap") for batch in await batches_until(link, "after"))
        await send_until_accepted(second, ROOMS[1], "unharmed")
        assert not any(
            batch.get("gap") for batch in await batches_until(link, "unharmed") if batch["room"] == ROOMS[1]
        )


async def test_a_room_follows_its_slot_to_another_shard(start_node, start):
    store = start(ClusterStore)
    # A plain URL is enough: the node finds out that it is a cluster.
    node = start_node(store__url=store.masters[0].url)
    room, target, texts = ROOMS[1], store.masters[2], ["before"]
    async with open_client(node.url, [room]) as viewer:
        await anext(viewer)
        await send_until_accepted(node, room, "before")
        assert await read_until(viewer, "before") == texts
        # The move is held at each stage, so whatever is refused there is refused for good.
        for stage in store.move_room(room, target):
            await send_until_accepted(node, room, stage)
            texts.append(stage)
            assert await read_until(viewer, stage) == [stage]
            async with open_client(node.url, [room], token=node.token(stage)) as newcomer:
                assert await read_until(newcomer, stage) == texts
        await eventually(lambda: target.client.pubsub_shardchannels(f"*{room}*"))


@pytest.mark.parametrize("first", ["log", "deletions"])
async def test_a_line_deleted_in_a_half_moved_slot_is_not_served(start_node, start, first):
    store = start(ClusterStore)
    node = start_node(store__url=store.url)
    await send_until_accepted(node, "show", "before")
    cursor = await cursor_of(node)
    [rude] = node.publish("show", "rude")
    # So many that the line and its deletion are not read together.
    for _ in range(12):
        node.publish("show", *["later"] * 50)
    reader = start_node(store__url=store.url)
    assert "rude" in (await resume(reader, cursor))[1]
    target = next(master for master in store.masters if master is not store.owner_of("show")[1])
    for stage in store.move_room("show", target, first):
        if stage == "one key moved":
            node.api.delete(f"/v1/rooms/show/events/{rude}").raise_for_status()
    gap, texts = await resume(reader, cursor)
    assert (gap, "rude" in texts, texts.count("later")) == (False, False, 600)


def test_urls():
    url = parse_store_url("rediss+sentinel://me:p%40ss@a,[::1]:7/my%20chat/3?sentinel_password=other")
    assert (url.seeds, url.service) == ([("a", 26379), ("::1", 7)], "my chat")
    master, sentinel = url.dial(("m", 1)), url.dial_seed(url.seeds[0])
    assert (master.host, master.username, master.password, master.db) == ("m", "me", "p@ss", 3)
    assert (sentinel.username, sentinel.password, sentinel.db) == (None, "other", 0)
    assert all(isinstance(each, SSLConnection) for each in (master, sentinel))


@pytest.mark.parametrize(
    "url", ["localhost", "redis+sentinel://a", "redis+ring://a", "redis://a:b", "redis://a?x=1"]
)
def test_bad_urls(url):
    with pytest.raises(ConfigError, match=r"store\.url: expected"):
        parse_store_url(url)


async def test_a_poller_passed_between_two_histories_gets_no_line_twice(start_node, start_redis):
    """As in the moments when some nodes follow a new master, and others still the old one."""
    old_master, new_master = start_redis(), start_redis()
    behind, ahead = start_node(store__url=new_master.url), start_node(store__url=old_master.url)
    key, cursors, texts = "hb1:{room:show}:log", [], []
    ahead.publish("show", "shared")
    for entry_id, fields in old_master.client.xrange(key):
        new_master.client.xadd(key, {"r": fields[b"r"]}, id=entry_id)
    ahead.publish("show", "only on the old master")
    for node in (ahead, behind) * 3:
        async with open_link(node.url, "poll", rooms=["show"], cursors=cursors) as link:
            batch = await next_frame(link, "batch")
        cursors, texts = [batch["cursor"]], texts + texts_of(batch)
    assert texts == ["shared", "only on the old master"]
