"""One lease for all of a node's seats."""

import time
from contextlib import asynccontextmanager

import pytest
import trio

from hubbub.api.node import StoreError
from hubbub.client import open_link
from hubbub.config import RoomsConfig
from hubbub.store.client import StoreClient
from hubbub.store.lease import KEY, LEAST_TERM
from hubbub.store.log import Logs, channel_of
from hubbub.store.seats import Change, Seats
from hubbub.tasks import Tasks
from tests.stores import ClusterStore
from tests.viewers import batches_until, eventually, next_frame

SILENT_ROOMS = 400
"""With this many, a node asks about a room that gives no cause less often than any test waits."""


@asynccontextmanager
async def open_seats(server, *terms):
    """The seats of one node for each term, whose leases stand until the test ends them."""
    store, tasks = StoreClient(server.url, 10), Tasks()
    async with store.open(), tasks.open():
        await store.wait_until_healthy(30)
        logs = Logs(store, RoomsConfig(), tasks, lambda _: None)
        nodes = [Seats(store, logs, tasks, f"node{term}") for term in terms]
        for seats, term in zip(nodes, terms, strict=True):
            seats.lease.term = LEAST_TERM + term
            server.client.zadd(KEY, {seats.lease.term: 2**45})
        yield nodes


def lapse(server, dead, *others):
    server.client.zadd(KEY, {dead.lease.term: (time.time() - 1) * 1000})
    for seats in others:
        seats.lease._live_until.clear()


async def change(seats, kind, *users):
    await seats.change("show", [Change(kind, user, 0) for user in users]).result()


async def fill_rooms(crowd, node):
    for number in range(SILENT_ROOMS):
        await crowd.arrive(node.port, 1, f"/v1/ws?room=r{number}")
    await eventually(lambda: node.room(f"r{number}")["viewers"] == 1)


@pytest.mark.parametrize("terms", [(1, 2), (2, 1)])
async def test_a_dead_nodes_hold_lapses_while_the_viewer_watches_elsewhere(start_redis, terms):
    async with open_seats(server := start_redis(), *terms) as (doomed, other):
        await change(doomed, "keep", "ana", "bo")
        await change(other, "keep", "ana")
        lapse(server, doomed, other)
        assert await other.viewers("show", None, 10) == {"ana": 0}
        await change(other, "release", "ana")
        assert await other.count("show") == 0


async def test_a_dead_nodes_crowd_is_cleared_whole(start_redis):
    async with open_seats(server := start_redis(), 1, 2) as (doomed, other):
        await change(doomed, "keep", *map(str, range(4500)))
        lapse(server, doomed, other)
        assert await other.count("show") == 0


async def test_a_node_that_began_after_the_last_look_is_not_taken_for_dead(start_redis):
    async with open_seats(server := start_redis(), 1, 2) as (first, second):
        server.client.zrem(KEY, second.lease.term)
        await first.lease.lapsed_among([second.lease.term])
        server.client.zadd(KEY, {second.lease.term: 2**45})
        await change(second, "keep", "ana")
        assert await first.count("show") == 1


@pytest.mark.parametrize("renewed", [False, True])
async def test_a_node_that_has_yet_to_renew_in_an_emptied_store_is_not_taken_for_dead(start_redis, renewed):
    async with open_seats(server := start_redis(), 1, 2) as (first, second):
        server.client.flushall()
        await change(second, "keep", "ana")
        if renewed:
            await first.lease._renew()
        assert await first.count("show") == 1


async def test_a_node_whose_term_alone_was_lost_is_not_taken_for_dead(start_redis):
    async with open_seats(server := start_redis(), 1, 2) as (first, second):
        server.client.zrem(KEY, second.lease.term)
        await change(second, "keep", "ana")
        assert await first.count("show") == 1


async def test_a_lost_term_lapses_a_lease_after_it_is_first_seen(start_redis):
    async with open_seats(server := start_redis(), 1, 2) as (first, second):
        server.client.zrem(KEY, second.lease.term)
        await change(second, "keep", "ana")
        await first.count("show")
        assert server.client.zadd(KEY, {-second.lease.term: (time.time() - 1) * 1000}, xx=True, ch=True)
        first.lease._live_until.clear()
        assert await first.count("show") == 0


async def test_a_node_does_not_renew_a_lost_term_that_another_has_seen(start_redis):
    async with open_seats(server := start_redis(), 1, 2) as (first, second):
        server.client.zrem(KEY, term := second.lease.term)
        await first.lease.lapsed_among([term])
        await second.lease._renew()
        assert second.lease.term != term


async def test_a_change_that_the_store_refuses_ends_the_term(start_redis, nursery):
    async with open_seats(server := start_redis(), 1) as [seats]:
        term = seats.lease.term
        server.client.set("hb1:{room:show}:sizes", "not a hash")
        with pytest.raises(StoreError):
            await change(seats, "release", "ana")
        await nursery.start(seats.lease.run)
        assert seats.lease.term != term
        nursery.cancel_scope.cancel()


async def test_silent_viewers_stay_counted_with_no_write_for_each(start_nodes, crowd):
    [node] = start_nodes(1, rooms__lease=3)
    await crowd.arrive(node.port, 300)
    await eventually(lambda: node.room("show")["viewers"] == 300)
    node.store.client.config_resetstat()
    await trio.sleep(4)
    calls = node.store.client.info("commandstats")
    assert calls["cmdstat_hset"]["calls"] + calls["cmdstat_zadd"]["calls"] < 100
    assert node.room("show")["viewers"] == 300


async def test_a_node_with_many_silent_rooms_hears_of_other_nodes_viewers(start_nodes, crowd):
    first, second = start_nodes(2, rooms__lease=3)
    await fill_rooms(crowd, first)
    async with open_link(first.url, rooms=["show"]) as link:
        await next_frame(link, "batch")
        for count in (2, 3, 4):
            await crowd.arrive(second.port, 1)
            assert (await next_frame(link, "presence"))["viewers"] == count
        second.kill()
        assert (await next_frame(link, "presence"))["viewers"] == 1


async def test_a_node_with_many_silent_rooms_puts_its_seats_back_in_an_emptied_store(start_nodes, crowd):
    [node] = start_nodes(1, rooms__lease=3)
    await fill_rooms(crowd, node)
    node.store.client.flushall()
    await eventually(lambda: len(node.store.client.keys("*:viewers")) == SILENT_ROOMS)


async def test_a_node_with_many_silent_rooms_tells_of_its_own_viewers_leaving(start_nodes, crowd):
    [node] = start_nodes(1, rooms__lease=3)
    await fill_rooms(crowd, node)
    async with open_link(node.url, rooms=["show"]) as link:
        await next_frame(link, "batch")
        async with open_link(node.url, rooms=["show"]):
            assert (await next_frame(link, "presence"))["viewers"] == 2
        assert (await next_frame(link, "presence"))["viewers"] == 1


async def test_a_node_that_has_just_told_of_a_count_hears_once_of_anothers(start_redis):
    async with open_seats(server := start_redis(), 1, 2) as (first, second):
        with server.client.pubsub() as channel:
            channel.ssubscribe(channel_of("show"))
            channel.get_sharded_message(timeout=30)
            for seats, user in zip((first, first, first, second, second), "abcde", strict=True):
                await change(seats, "keep", user)
            await first.call_roll("show")
            heard = list(iter(lambda: channel.get_sharded_message(timeout=30)["data"], b"seats"))
        assert heard == [b"opened node1", b"counted node1", b"counted node2"]


async def test_a_silent_room_reads_its_log_again_after_a_refusal(start_redis, start_node, crowd):
    server = start_redis()
    node = start_node(store__url=server.url, rooms__lease=3)
    await fill_rooms(crowd, node)
    async with open_link(node.url, rooms=["show"]) as link:
        await next_frame(link, "batch")
        server.client.execute_command("ACL", "SETUSER", "default", "-xrange")
        server.client.delete(channel_of("show"))
        node.publish("show", "after")
        await eventually(lambda: any(each["context"] == "lua" for each in server.client.acl_log()))
        server.client.execute_command("ACL", "SETUSER", "default", "+xrange")
        assert any(batch.get("gap") for batch in await batches_until(link, "after"))


async def test_silent_rooms_are_put_back_on_an_emptied_shard(start_node, start, crowd):
    store = start(ClusterStore)
    await fill_rooms(crowd, start_node(store__url=store.url, rooms__lease=3))
    shard = next(master.client for master in store.masters if not master.client.keys(KEY))
    rooms = set(shard.keys("*:viewers"))
    shard.flushall()
    await eventually(lambda: set(shard.keys("*:viewers")) == rooms)
