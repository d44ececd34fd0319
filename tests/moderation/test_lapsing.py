"""Held lines that no moderator gets to."""

import json

import pytest

from hubbub.client import open_link
from hubbub.store.held import SIZE
from hubbub.store.log import channel_of, held_keys
from tests.harness import Node, Redis, wait_until
from tests.moderation.helpers import call, get, send, traced
from tests.viewers import next_frame


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    store = Redis(tmp_path_factory.mktemp("store")).start()
    settings = {"store__url": store.url, "rooms__retention": 3600}
    nodes = [Node(tmp_path_factory.mktemp("node"), **settings) for _ in range(2)]
    try:
        call(nodes[0].start(), "PUT", "/v1/words/doubts", words=["doubt"], action="hold")
        nodes[1].start()
        yield store.client, nodes
    finally:
        for each in (*nodes, store):
            each.kill()


def decisions(client, room):
    events = (json.loads(fields[b"r"]).get("e", {}) for _, fields in client.xrange(channel_of(room)))
    return [
        (each["target"], each["status"], each["data"]) for each in events if each.get("kind") == "decision"
    ]


def test_lines_that_wait_too_long_in_a_room_that_nobody_has_open_are_refused_once(rig, user):
    client, nodes = rig
    room = f"@{user}"
    old, young = (send(nodes[0], user, room, f"doubt {number}")["id"] for number in range(2))
    client.zincrby(held_keys(room)[0], -3600 * 10**6, old)
    client.delete("hb1:{held:all}:survey", "hb1:{held:all}:rooms")
    assert wait_until(lambda: decisions(client, room)) == [(old, "rejected", {"reason": "held_too_long"})]
    line = traced(nodes[1], 2, id=old)[0]
    assert (line["status"], line["reason"], line["decided_by"]) == ("rejected", "held_too_long", "node")
    assert [each["event"]["id"] for each in get(nodes[1], f"/v1/rooms/{room}/held")["held"]] == [young]


async def test_the_sender_of_a_line_that_is_pushed_out_is_told(rig, room, user):
    client, nodes = rig
    order, lines = held_keys(room)
    async with open_link(nodes[1].url, rooms=[room], token=nodes[0].token(user)) as sender:
        await next_frame(sender, "batch")
        first = send(nodes[0], user, room, "doubt", ref="mine")["id"]
        record, at = client.hget(lines, first), client.zscore(order, first)
        others = {f"other{n}": record.replace(first.encode(), b"other%d" % n) for n in range(1, SIZE)}
        both = client.pipeline().hset(lines, mapping=others)
        both.zadd(order, {id_: at + n + 1 for n, id_ in enumerate(others)}).execute()
        send(nodes[1], "another", room, "doubt")
        [decision] = (await next_frame(sender, "batch"))["events"]
    assert (decision["target"], decision["ref"], decision["data"]) == (
        first,
        "mine",
        {"reason": "queue_full"},
    )
    assert get(nodes[0], f"/v1/rooms/{room}/held")["total"] == SIZE


def test_a_queue_whose_order_is_evicted_gets_it_back(rig, room, user):
    client, nodes = rig
    first = send(nodes[0], user, room, "doubt")["id"]
    client.delete(held_keys(room)[0])
    send(nodes[0], user, room, "doubt again")
    wait_until(lambda: first in nodes[0].api.get(f"/v1/rooms/{room}/held").text)
