"""Receipts, and sends that are safe to repeat."""

import json

import pytest
import trio

from hubbub.client import open_link
from tests.viewers import Raw, eventually, line, masked, next_frame, post, say, upgrade

NESTED = {"a": [[[[[[[[1]]]]]]]]}


async def test_a_repeated_ref_gets_the_same_receipt_and_no_second_line(node, room, transport):
    async with open_link(node.url, transport, token=node.token("ana")) as link:
        first = await say(link, room, "once", "r1")
        assert await say(link, room, "changed", "r1") == first
    assert post(node, node.token("ana"), line(room, "once", "r1")) == first
    assert [event["id"] for event in node.history(room)] == [first["id"]]


def test_a_ref_belongs_to_one_user_and_room(node, room):
    sends = [("ana", room), ("bo", room), ("ana", f"{room}-2")]
    assert len({post(node, node.token(user), line(name, "hi", "r1"))["id"] for user, name in sends}) == 3


async def test_racing_repeats_on_two_nodes_are_accepted_once_and_cost_no_rate(start_node, start_redis):
    url = start_redis().url
    nodes = [start_node(store__url=url, limits__sends_per_second=0.01) for _ in range(2)]
    receipts = []

    async def repeat(node):
        async with open_link(node.url, token=node.token("ana")) as link:
            for _ in range(5):
                await link.command(line("show", "once", "r1"))
            receipts.extend([await next_frame(link, "receipt") for _ in range(5)])

    async with trio.open_nursery() as nursery:
        for node in nodes * 3:
            nursery.start_soon(repeat, node)
    [event] = nodes[0].history("show")
    assert [receipt.get("id") for receipt in receipts] == [event["id"]] * 30


async def test_a_retryable_rejection_is_not_remembered(start_node, transport):
    node = start_node(limits__sends_per_second=0.5)
    async with open_link(node.url, transport, token=node.token("ana")) as link:
        receipts = [await say(link, "show", "hi", f"r{number}") for number in range(5)]
        refused = next(receipt for receipt in receipts if receipt["status"] == "rejected")
        assert refused["reason"] == "rate_limited"
        assert await say(link, "show", "hi", "r0") == receipts[0]
        await trio.sleep(2)
        assert (await say(link, "show", "hi", refused["ref"]))["status"] == "accepted"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"text": " \n"}, "empty"),
        ({"text": "x" * 2001}, "too_long"),
        ({"data": NESTED}, "bad_data"),
        ({"data": {"big": 2**64}}, "bad_data"),
        ({"data": {"long": "x" * 2048}}, "bad_data"),
        ({"room": "no spaces"}, "bad_room"),
        ({"room": "@someone-else"}, "forbidden"),
    ],
)
async def test_a_bad_line_is_rejected_and_the_next_is_not(node, room, transport, fields, reason):
    async with open_link(node.url, transport) as link:
        receipt = await say(link, **{"room": room, "text": "hi"} | fields)
        assert (receipt["status"], receipt["reason"]) == ("rejected", reason)
        assert (await say(link, room, "😀" * 2000))["status"] == "accepted"
    assert len(node.history(room)) == 1


async def test_a_malformed_send_names_its_ref(node, room, transport):
    async with open_link(node.url, transport) as link:
        await link.command({"op": "send", "room": room, "ref": "r1", "text": 5})
        error = await next_frame(link, "error")
    assert (error["error"], error["ref"]) == ("bad_command", "r1")
    assert "text" in error["message"]


async def test_a_line_sent_just_before_hanging_up_counts(node, room):
    with Raw(node.port, upgrade("/v1/ws")) as raw:
        assert raw.head()[0] == 101
        raw.frame()
        raw.send(masked(b'{"op":"send","room":"%b","text":"bye"}' % room.encode()) + masked(b"", 0x88))
        raw.message()
    assert (await eventually(lambda: node.history(room)))[0]["text"] == "bye"


async def test_join_and_leave_on_a_socket(node, room):
    async with open_link(node.url) as link:
        await link.command({"op": "join", "room": room})
        cursor = (await next_frame(link, "batch"))["cursor"]
        await link.command({"op": "leave", "room": room})
        await eventually(lambda: node.room(room)["viewers"] == 0)
        node.publish(room, "while away")
        await link.command({"op": "join", "room": f"{room}-2", "cursor": cursor})
        assert (await link.receive())["error"] == "bad_cursor"
        await link.command({"op": "join", "room": room, "cursor": cursor})
        assert (await link.receive())["events"][0]["text"] == "while away"


def test_past_its_rate_a_room_sheds_ordinary_lines_before_any_write(start_node, start_redis):
    store = start_redis()
    node = start_node(store__url=store.url, limits__room_lines_per_second=0.001)
    assert post(node, node.token("ana"), line("show", "first"))["status"] == "accepted"
    store.client.config_resetstat()
    shed = post(node, node.token("bo"), line("show", "second"))
    assert (shed["reason"], shed["retry_after"] >= 1) == ("room_busy", True)
    assert not {"cmdstat_set", "cmdstat_xadd"} & store.client.info("commandstats").keys()
    assert post(node, node.token("cy", roles=["vip"]), line("show", "third"))["status"] == "accepted"
    assert post(node, node.token("bo"), line("other", "fourth"))["status"] == "accepted"
    assert node.metric('hubbub_drops_total{reason="room_busy"}') == 1


def test_an_accepted_ref_repeated_in_a_busy_room_gets_its_first_receipt(start_node):
    node = start_node(limits__room_lines_per_second=0.001)
    first = post(node, node.token("ana"), line("show", "hi", "r1"))
    assert post(node, node.token("ana"), line("show", "hi", "r2"))["reason"] == "room_busy"
    assert post(node, node.token("ana"), line("show", "hi", "r1")) == first


def test_a_write_that_fails_leaves_each_line_with_one_outcome(start_node, start_redis):
    store = start_redis()
    node = start_node(store__url=store.url)
    with Raw(node.port, upgrade("/v1/ws?room=show")) as raw:
        raw.head(), raw.frame(), raw.frame()
        store.client.execute_command("ACL", "SETUSER", "default", "-xadd")
        raw.send(b"".join(masked(json.dumps(line("show", text)).encode()) for text in (" ", "hi", " ")))
        assert [raw.frame()["reason"] for _ in range(3)] == ["empty", "store_unavailable", "empty"]
    assert node.metric("hubbub_lines_total") == 3
