"""Rooms' state, and pinned lines."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import Raw

from hubbub.rooms.batches import Line
from hubbub.rooms.state_history import StateHistory
from hubbub.rooms.window import MIN_LINES, Window
from hubbub.store.keys import room_key
from hubbub.store.log import Entry, Record
from hubbub_protocols.cursors import Position
from tests.harness import wait_until
from tests.shows.watching import bearer, chat, put, state_of, watch
from tests.viewers import texts_of

pytestmark = pytest.mark.xdist_group("shows")


async def test_a_newcomer_gets_the_state_and_follows_its_changes(nodes, room, way):
    put(nodes[0], room, "card", {"price": 29})
    async with watch(nodes[1], room, "bo", way) as viewer:
        assert (viewer.opening["state"], viewer.opening["events"]) == ({"card": {"price": 29}}, [])
        put(nodes[2], room, "title", "Kettles")
        nodes[0].api.delete(f"/v1/rooms/{room}/state/card")
        await viewer.until(lambda: viewer.state == {"title": "Kettles"})
    assert [(event["key"], event["value"]) for event in viewer.events] == [
        ("title", "Kettles"),
        ("card", None),
    ]


async def test_a_resume_gets_the_changes_that_it_missed(nodes, room, way):
    async with watch(nodes[0], room, "bo", way) as viewer:
        assert "state" not in viewer.opening
    for price in (1, 2):
        put(nodes[1], room, "price", price)
    async with watch(nodes[2], room, "bo", way, viewer.cursor) as viewer:
        await viewer.until(lambda: viewer.state == {"price": 2})
    assert [event["value"] for event in viewer.events] == [1, 2]


async def test_a_gap_has_the_whole_state_which_outlives_the_log(nodes, room, way):
    async with watch(nodes[0], room, "bo", way) as viewer:
        put(nodes[0], room, "card", "kettle")
    wait_until(lambda: nodes[0].store.client.delete(room_key(room, "log"), room_key(room, "state")))
    wait_until(lambda: state_of(nodes[1], room))
    async with watch(nodes[1], room, "bo", way, viewer.cursor) as viewer:
        assert (viewer.opening["gap"], viewer.opening["state"]) == (True, {"card": "kettle"})


async def test_changes_on_all_nodes_at_once_leave_viewers_and_the_store_agreed(nodes, room):
    def change(number):
        put(nodes[number % 3], room, f"key{number % 4}", number).raise_for_status()

    async with watch(nodes[0], room, "bo") as viewer:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(change, range(36)))
        await viewer.until(lambda: len(viewer.events) == 36)
    async with watch(nodes[1], room, "cy") as newcomer:
        assert viewer.state == newcomer.state == state_of(nodes[2], room)


async def test_changes_do_not_push_chat_out_of_a_newcomers_history(nodes, room):
    chat(nodes[0], room, "one", "two")
    async with watch(nodes[0], room, "bo") as viewer:
        for number in range(MIN_LINES + 5):
            put(nodes[0], room, "clock", number)
        await viewer.until(lambda: viewer.state == {"clock": number})
        for node in nodes[:2]:
            async with watch(node, room, "cy") as newcomer:
                assert (texts_of(newcomer.opening), newcomer.state) == (["one", "two"], {"clock": number})


def line_at(offset, kind):
    event = json.dumps({"kind": kind, "key": "k", "value": offset}, separators=(",", ":"))
    return Line(Entry(Position(offset, offset + 1), Record(Raw(event.encode()))), 0)


def test_a_window_keeps_the_chat_that_changes_have_pushed_out():
    window = Window([line_at(offset, "chat" if offset < 3 else "state") for offset in range(1000)])
    window.trim(now=1000)
    assert (len(window.lines), [line.offset for line in window.back_from(999)]) == (MIN_LINES, [2, 1, 0])


def test_a_feed_that_is_behind_the_log_gets_the_state_of_its_own_place():
    state_history = StateHistory()
    for line in (line_at(5, "state"), line_at(9, "state")):
        state_history.apply(line.json, line.position)
    assert [state_history.at(offset) for offset in (4, 5, 8, 9)] == [{}, {"k": 5}, {"k": 5}, {"k": 9}]


@pytest.mark.parametrize(
    ("key", "value", "status"),
    [
        ("big", "x" * 17_000, 413),
        ("deep", [[[[[[[[[1]]]]]]]]], 400),
        ("huge", 2**64, 400),
        ("__proto__", 1, 400),
        ("modes", {"slow": 0}, 409),
        ("poll", {}, 409),
    ],
    ids=lambda each: str(each)[:9],
)
def test_what_state_cannot_hold_is_refused(nodes, room, key, value, status):
    assert (put(nodes[0], room, key, value).status_code, state_of(nodes[0], room)) == (status, {})


def test_a_full_state_refuses_a_key_but_not_its_modes(nodes, room):
    statuses = [put(nodes[0], room, f"key{number}", 1).status_code for number in range(33)]
    assert statuses == [200] * 32 + [413]
    nodes[0].api.patch(f"/v1/rooms/{room}/modes", json={"slow": 5}).raise_for_status()
    assert state_of(nodes[1], room)["modes"] == nodes[0].api.get(f"/v1/rooms/{room}/modes").json()


def test_modes_that_were_set_without_the_state_reach_it(nodes, room):
    """As a node of release 0.1 sets them."""
    store, ledger = nodes[0].store.client, "hb1:{ledger:modes}"
    now = int("{}{:06}".format(*store.time()))
    with store.pipeline() as both:
        both.hset(f"{ledger}:entries", f"{room}\nslow", f'{now} inf {{"value":7,"format":1}}')
        both.zadd(f"{ledger}:order", {f"{room}\nslow": now}).execute()
    assert wait_until(lambda: state_of(nodes[1], room))["modes"]["slow"] == 7


def test_a_hosts_value_meets_the_filters(nodes, room):
    nodes[0].api.put(f"/v1/words/{room}", json={"words": ["rotter"], "room": room}).raise_for_status()
    host, path = bearer(nodes[0], room, roles=["host"], rooms=[room]), f"/v1/rooms/{room}/state/card"
    answers = [nodes[0].api.put(path, json={"title": [text]}, headers=host) for text in ("rotter", "kettle")]
    assert [answer.status_code for answer in answers] == [403, 200]


PINS = {
    "by the route": lambda node, room, line: node.api.put(f"/v1/rooms/{room}/pin", json={"target": line}),
    "as a value": lambda node, room, line: put(node, room, "pin", {"id": line, "text": "secret"}),
    "within a value": lambda node, room, line: put(node, room, "quote", {"of": [{"line": line}]}),
}
DELETIONS = {
    "deleted": lambda node, room, line: node.api.delete(f"/v1/rooms/{room}/events/{line}"),
    "purged": lambda node, room, line: node.api.post(f"/v1/users/{room}/purge", json={"room": room}),
}


@pytest.mark.parametrize("delete", DELETIONS)
@pytest.mark.parametrize("pin", PINS)
async def test_a_pinned_line_that_is_deleted_is_unpinned(nodes, room, pin, delete):
    [line] = chat(nodes[0], room, "secret", user=room)
    async with watch(nodes[2], room, "bo") as viewer:
        PINS[pin](nodes[0], room, line).raise_for_status()
        await viewer.until(lambda: viewer.state)
        DELETIONS[delete](nodes[1], room, line).raise_for_status()
        assert state_of(nodes[0], room) == {}
        await viewer.until(lambda: not viewer.state)


async def test_a_resume_is_not_shown_a_pin_whose_line_was_deleted(nodes, room):
    async with watch(nodes[0], room, "bo") as viewer:
        [line] = chat(nodes[0], room, "secret")
    PINS["by the route"](nodes[0], room, line)
    DELETIONS["deleted"](nodes[0], room, line)
    chat(nodes[0], room, "end")
    for node in nodes[:2]:
        async with watch(node, room, "bo", cursor=viewer.cursor) as resumed:
            await resumed.until(lambda: "end" in texts_of(*resumed.frames))
        assert "secret" not in str(resumed.frames)


@pytest.mark.parametrize("pin", PINS)
def test_a_deleted_line_cannot_be_pinned(nodes, room, pin):
    [line] = chat(nodes[0], room, "secret")
    DELETIONS["deleted"](nodes[0], room, line)
    assert (PINS[pin](nodes[1], room, line).is_client_error, state_of(nodes[1], room)) == (True, {})


def test_a_purge_spares_the_pin_of_a_later_line(nodes, room):
    DELETIONS["purged"](nodes[0], room, None)
    [line] = chat(nodes[0], room, "sorry", user=room)
    PINS["by the route"](nodes[0], room, line)
    assert state_of(nodes[1], room)["pin"]["text"] == "sorry"


def test_the_commands(nodes, room):
    [line] = chat(nodes[0], room, "hello")
    assert nodes[0].cli("state", "pin", room, line) == "Pinned: hello\n"
    nodes[0].cli("state", "set", room, "card", '{"price": 29}')
    nodes[0].cli("state", "unpin", room)
    assert json.loads(nodes[0].cli("state", "show", room)) == {"card": {"price": 29}}
