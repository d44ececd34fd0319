"""`[[rooms.classes]]`."""

import pytest

from hubbub.api.classes import room_settings, widest_limits
from hubbub.client import open_link
from hubbub.config import Config
from tests.harness import Node, make_token, wait_until
from tests.viewers import batches_until, line, next_frame, post, say, send, texts_of

CLASSES = [
    {"match": "shop-*", "text_length": 10, "guests_may_send": False, "history_on_join": 2, "archive": True},
    {"match": "essays", "text_length": 3000},
    {"match": "pairs", "bucket_size": 2},
    {"match": "calm", "viewer_rate": 1},
    {"match": "slow", "sends_per_second": 0.001},
]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    shared = Node(tmp_path_factory.mktemp("classes"), rooms__classes=CLASSES).start()
    yield shared
    shared.kill()


def test_only_the_first_class_that_matches_is_laid_over_the_defaults():
    classes = [{"match": "shop-*", "viewer_rate": 0}, {"match": "*", "text_length": 5}]
    settings_for = room_settings(Config(rooms={"classes": classes}, limits={"text_length": 70}))
    found = [settings_for(room) for room in ("shop-1", "show", "@ana")]
    assert [(each.viewer_rate, each.text_length) for each in found] == [(0, 70), (50, 5), (50, 70)]


@pytest.mark.parametrize(("usual", "of_class", "widest"), [(5, 50, 50), (5, 1, 5), (5, 0, 5), (0, 50, 0)])
def test_a_budget_covers_the_fastest_class(usual, of_class, widest):
    classes = [{"match": "a", "sends_per_second": of_class}]
    config = Config(rooms={"classes": classes}, limits={"sends_per_second": usual})
    assert widest_limits(config).sends_per_second == widest


def test_text_length(node):
    tries = [("shop-1", 10), ("shop-1", 11), ("show", 2001), ("essays", 3000)]
    reasons = [send(node, room, "a" * length).get("reason") for room, length in tries]
    assert reasons == [None, "too_long", "too_long", None]


def test_a_room_of_short_lines_still_takes_the_backends_notices(node):
    assert node.publish("shop-notices", "We start in five minutes.")


def test_sends_per_second(node):
    reasons = [send(node, room, "hi").get("reason") for room in ("slow", "slow", "show", "show")]
    assert reasons == [None, "rate_limited", None, None]


async def test_guests_may_send(node):
    async with open_link(node.url) as guest:
        assert [(await say(guest, room, "hi")).get("reason") for room in ("shop-1", "show")] == [
            "forbidden",
            None,
        ]


async def test_history_on_join(node):
    for room, shown in (("shop-history", ["b", "c"]), ("history", ["a", "b", "c"])):
        node.publish(room, *"abc")
        async with open_link(node.url, rooms=[room]) as link:
            assert texts_of(await next_frame(link, "batch")) == shown


def test_bucket_size(node):
    for room in ("pairs", "crowd"):
        for user in "abc":
            node.api.get(
                "/v1/poll", params={"room": room}, headers={"Authorization": f"Bearer {make_token(user)}"}
            )
    wait_until(lambda: node.room("pairs")["viewers"] == node.room("crowd")["viewers"] == 3)
    assert [len(node.room(room)["buckets"]) for room in ("pairs", "crowd")] == [2, 1]


async def test_viewer_rate(node):
    for room, sampled in (("calm", True), ("lively", False)):
        async with open_link(node.url, rooms=[room]) as link:
            for number in range(30):
                post(node, make_token(f"u{number}"), line(room, "hi"))
            node.publish(room, "end")
            assert any(batch.get("skipped") for batch in await batches_until(link, "end")) == sampled


def test_archive(node):
    for room in ("unkept", "shop-kept"):
        send(node, room, "hi")
    wait_until(lambda: node.api.get("/v1/archive/shop-kept").json()["events"])
    wait_until(lambda: not node.api.get("/v1/archive").json()["waiting_rooms"])
    assert node.api.get("/v1/archive/unkept").json()["events"] == []
