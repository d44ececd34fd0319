"""A newcomer's history, once changes of state have pushed the chat out of the log."""

import pytest

from hubbub.store.keys import room_key
from tests.harness import Node, Redis
from tests.shows.watching import chat, put, watch
from tests.viewers import texts_of

pytestmark = pytest.mark.xdist_group("shows")
LOG_SIZE = 10


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    store = Redis(folder / "store").start()
    node = Node(folder / "node", store__url=store.url, rooms__log_size=LOG_SIZE)
    try:
        node.start().store = store
        yield node
    finally:
        node.kill()
        store.kill()


def fill_log(node, room):
    for number in range(LOG_SIZE + 2):
        put(node, room, "clock", number).raise_for_status()


async def history(node, room):
    async with watch(node, room, "newcomer") as viewer:
        return [event["text"] for event in viewer.events if event["kind"] == "chat"]


async def test_a_newcomer_gets_each_line_once_and_in_order(node, room):
    chat(node, room, "one", "two")
    fill_log(node, room)
    chat(node, room, "three")
    fill_log(node, room)
    chat(node, room, "four")
    put(node, room, "clock", "last")
    chat(node, room, "five")
    async with watch(node, room, "bo") as viewer:
        assert texts_of(viewer.opening) == ["one", "two", "three", "four", "five"]
        assert viewer.state == {"clock": "last"}


async def test_what_was_deleted_stays_out(node, room):
    early, _, late = chat(node, room, "early", "kept", "late")
    node.api.delete(f"/v1/rooms/{room}/events/{early}").raise_for_status()
    fill_log(node, room)
    node.api.delete(f"/v1/rooms/{room}/events/{late}").raise_for_status()
    assert await history(node, room) == ["kept"]


async def test_clearing_covers_it(node, room):
    chat(node, room, "before")
    fill_log(node, room)
    node.api.post(f"/v1/rooms/{room}/clear").raise_for_status()
    chat(node, room, "after", user="bo")
    assert await history(node, room) == ["after"]


async def test_a_purge_of_all_rooms_finds_it(node, room):
    # It is written straight to the log, as one so old that no note of its room is left.
    record = f'{{"e":{{"kind":"chat","user":"{room}","text":"old","id":"01","at":1}}}}'
    node.store.client.xadd(room_key(f"{room}-2", "log"), {"r": record}, "1-1")
    fill_log(node, f"{room}-2")
    assert node.api.post(f"/v1/users/{room}/purge", json={}).json()["rooms"] == [f"{room}-2"]
    assert await history(node, f"{room}-2") == []


def test_it_is_exported_and_erased(node, room):
    chat(node, room, "my own words", user=room)
    fill_log(node, room)
    assert '"my own words"' in node.api.get(f"/v1/users/{room}/export").text
    assert node.api.delete(f"/v1/users/{room}").raise_for_status().json()["erased"]["rooms"]["event"] == 1
    assert b"my own words" not in repr(node.store.client.xrange(room_key(room, "pushed"))).encode()


async def test_a_new_log_takes_nothing_from_a_lost_one(node, room):
    chat(node, room, "perhaps deleted since")
    fill_log(node, room)
    node.store.client.delete(room_key(room, "log"))
    chat(node, room, "new")
    fill_log(node, room)
    assert await history(node, room) == ["new"]
