"""Two real nodes under the least ACL, with a receiver."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import redis

from hubbub.client import open_link
from hubbub.store.keys import room_key
from hubbub_plugins.activity.store.feed import KEY
from tests.harness import Node, Redis, make_token, wait_until
from tests.moderation.helpers import call, get, send
from tests.shows.watching import start_poll, vote
from tests.stores import restrict
from tests.viewers import frames_to_the_end, next_frame, post, say

from .receiver import Receiver, once_each, read_pages, story

KEYS = [
    {"name": "shop", "key": "a-key-for-the-shops-activity", "scopes": ["activity"], "rooms": ["shop-*"]},
    {"name": "reader", "key": "a-key-that-only-reads-rooms", "scopes": ["read"]},
]


@pytest.fixture(scope="module")
def receiver():
    yield (receiver := Receiver().start())
    receiver.kill()


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, receiver):
    folder = tmp_path_factory.mktemp("activity")
    with ExitStack() as stack:
        stack.callback((store := Redis(folder / "store").start()).kill)
        settings = {
            "store__url": store.url.replace("//", f"//{restrict(store)}"),
            "auth__keys": KEYS,
            "rooms__lease": 6,
            "plugins__enable": ["activity"],
            "plugins__settings": {"activity": {"leave_after": 0, "webhooks": [receiver.webhook()]}},
        }
        nodes = [Node(folder / name, **settings) for name in "ab"]
        for node in nodes:
            stack.callback(node.kill)
            node.start()
            wait_until(lambda: store.client.exists(KEY))  # so that the first is the writer
        yield nodes
        assert not [node.log for node in nodes if '"level": "error"' in node.log]


def told(node, room, last):
    return wait_until(lambda: last in (all := story(once_each(read_pages(node)), room)) and all, 60)


def bearer(credential):
    return {"Authorization": f"Bearer {credential}"}


async def test_three_tabs_on_two_nodes_are_one_visit(nodes, room):
    first, second = nodes
    options = {"rooms": [room], "token": make_token("ana")}
    async with open_link(first.url, **options) as link:
        await say(link, room, "one")
        async with open_link(first.url, **options), open_link(second.url, **options) as last:
            await say(last, room, "two")
    expected = ["room_open", "join ana", "line one", "line two", "leave ana", "room_close"]
    assert told(second, room, "room_close") == expected


async def test_a_join_that_the_store_cannot_record_is_told_to_come_back(nodes, room):
    node = nodes[0]
    store = redis.Redis(port=urlsplit(node.settings["store__url"]).port, protocol=2)
    async with open_link(node.url, rooms=[room], token=make_token("ana")) as link:
        await next_frame(link, "batch")
        store.set(room_key(room, "talkers"), "not a sorted set")
        async with open_link(node.url, rooms=[room], token=make_token("bo")) as late:
            [bye] = await frames_to_the_end(late)
    store.delete(room_key(room, "talkers"))
    assert (bye["reason"], bye["reconnect"]) == ("store_unavailable", True)


def test_a_report_is_told_once(nodes, room):
    target = send(nodes[0], "ana", room)["id"]
    for node, user in zip(nodes * 2, ("bo", "bo", "cy"), strict=False):
        post(node, make_token(user), {"op": "report", "room": room, "target": target, "reason": "rude"})

    def reports():
        items = once_each(read_pages(nodes[1]))
        return [item for item in items if (item["type"], item["room"]) == ("report", room)]

    first, second = wait_until(lambda: len(found := reports()) > 1 and found)
    assert (first["target"], first["user"], first["reason"]) == (target, "ana", "rude")
    assert (first["by"], second["by"], second["count"]) == ({"user": "bo"}, {"user": "cy"}, 2)


def test_a_polls_result_is_told_once(nodes, room):
    vote(nodes[0], room, "ana", poll := start_poll(nodes[0], room), 1)
    for node in nodes:
        node.api.post(f"/v1/rooms/{room}/polls/{poll}/close").raise_for_status()
    post(nodes[0], make_token("ana"), {"op": "send", "room": room, "text": "end"})
    told(nodes[1], room, "line end")
    closed, _ = (item for item in once_each(read_pages(nodes[1])) if item["room"] == room)
    assert (closed["type"], closed["poll"], closed["votes"]) == ("poll_closed", poll, [0, 1])


def test_moderation_is_told_in_order(nodes, room):
    node, user = nodes[1], 'tenant/"é"'
    call(node, "PUT", "/v1/words/doubts", words=["dubious"], action="hold")
    held = send(node, user, room, "dubious")["id"]
    call(node, "POST", f"/v1/rooms/{room}/held/{held}/approve")
    call(node, "PUT", "/v1/bans/bo", room=room, seconds=60, reason="for moderators only")
    node.api.delete(f"/v1/rooms/{room}/events/{held}").raise_for_status()
    call(node, "POST", "/v1/bans", room=room, subjects=["cy", "di"])
    call(node, "DELETE", "/v1/bans/bo", room=room)
    expected = [f"held {user}", "line (deleted)", "ban bo", "delete", "ban cy", "ban di", "unban bo"]
    assert told(nodes[0], room, "unban bo") == expected
    items = [item for item in once_each(read_pages(node)) if item["room"] == room]
    assert (items[0]["target"], items[2]["until"] > items[2]["at"]) == (held, True)
    assert "moderators" not in str(items)


def test_the_time_for_which_the_plugin_was_off_is_a_gap(tmp_path):
    with ExitStack() as stack:
        stack.callback((store := Redis(tmp_path / "store").start()).kill)

        def run(*plugins):
            node = Node(tmp_path / "node", store__url=store.url, plugins__enable=list(plugins))
            stack.callback(node.kill)
            return node.start()

        (node := run("activity")).publish("show", "one")
        told(node, "show", "line one")
        node.stop()
        (node := run("activity")).publish("show", "after a restart")
        assert told(node, "show", "line after a restart") == ["line one", "line after a restart"]
        assert not any(page.get("gap") for page in read_pages(node))
        after = read_pages(node)[-1]["next"]
        node.stop()
        call(node := run(), "PUT", "/v1/bans/bo", room="show")
        node.stop()
        (node := run("activity")).publish("show", "two")
        told(node, "show", "line two")
        assert read_pages(node, after)[0].get("gap")


def test_a_key_is_given_only_its_rooms(nodes):
    node = nodes[0]
    node.publish("show", "elsewhere")
    call(node, "PUT", "/v1/bans/everywhere")
    node.publish("shop-1", "here")
    told(node, "shop-1", "line here")
    told(node, None, "ban everywhere")
    assert story(once_each(read_pages(node, headers=bearer(KEYS[0]["key"])))) == ["line here"]


@pytest.mark.parametrize(
    ("credential", "status"),
    [
        ("none", 401),
        (KEYS[1]["key"], 403),
        (make_token("ana"), 403),
        (make_token("mia", roles=["moderator"]), 403),
    ],
    ids=["unknown", "another scope", "viewer", "moderator"],
)
def test_only_a_key_with_the_scope_may_read(nodes, credential, status):
    assert nodes[0].api.get("/v1/activity", headers=bearer(credential)).status_code == status


@pytest.mark.parametrize(
    "query", ["after=x", "after=1-1-1-" + "9" * 30, "limit=0", "wait=-1", "wait=nan", "wait=x"]
)
def test_a_bad_query_is_refused_by_name(nodes, query):
    answer = nodes[0].api.get(f"/v1/activity?{query}")
    assert (answer.status_code, f"`{query.partition('=')[0]}`" in answer.json()["message"]) == (400, True)


def test_a_long_poll_is_answered_by_the_next_item(nodes, room):
    after = read_pages(nodes[1])[-1]["next"]
    assert get(nodes[1], "/v1/activity", after=after, wait=0.05)["items"] == []
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(get, nodes[1], "/v1/activity", after=after, wait=25)
        nodes[0].publish(room, "one")
        assert story(answer.result()["items"]) == ["line one"]


def test_chat_and_the_feed_go_on_while_a_receiver_hangs(nodes, receiver, room):
    receiver.awake.clear()
    try:
        for text in ("one", "two"):
            assert send(nodes[0], "ana", room, text)["status"] == "accepted"
            told(nodes[0], room, f"line {text}")
    finally:
        receiver.awake.set()


async def test_nothing_is_lost_when_the_writers_node_is_killed_during_a_receivers_outage(
    nodes, receiver, room
):
    first, second = nodes
    receiver.status = 503
    async with open_link(first.url, rooms=[room], token=make_token("ana")) as link:
        await say(link, room, "one")
        first.kill()
    second.publish(room, "two")
    receiver.status = 204
    feed = told(second, room, "room_close")
    assert sorted(feed) == sorted(
        ["room_open", "join ana", "line one", "line two", "leave ana", "room_close"]
    )
    wait_until(lambda: story(receiver.items, room) == feed, 60)
    pages = read_pages(second)
    assert [item["id"] for item in receiver.items] == [item["id"] for item in once_each(pages)]
    assert not any(page.get("gap") for page in pages + receiver.pages)
