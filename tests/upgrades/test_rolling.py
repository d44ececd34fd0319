"""Nodes of release 0.1.0 and today's serve one room together."""

from contextlib import ExitStack

import psycopg
import pytest

from hubbub.client import open_link
from tests.harness import Node, Redis, wait_until
from tests.upgrades.previous import PreviousNode, archived, call, get
from tests.viewers import batches_until, eventually, line, next_frame, post, send, texts_until

pytestmark = pytest.mark.xdist_group("upgrades")  # so that one worker installs the old release


@pytest.fixture(scope="module")
def both(tmp_path_factory, postgres):
    """The old node starts second, as one does that restarts in an upgrade, or after a rollback."""
    folder = tmp_path_factory.mktemp("rolling")
    with ExitStack() as cleanup:
        cleanup.callback((store := Redis(folder / "store").start()).kill)
        settings = {"store__url": store.url, "database__url": postgres.create_database()}
        settings |= {"rooms__archive": True, "rooms__lease": 3}
        old, new = PreviousNode(folder / "old", **settings), Node(folder / "new", **settings)
        for node in (new, old):
            cleanup.callback(node.kill)
            archived(node.start(), "any")  # which migrates the tables
        yield old, new
        assert '"level": "error"' not in old.log + new.log, old.log + new.log


@pytest.fixture(params=["old to new", "new to old"])
def pair(request, both):
    return both if request.param == "old to new" else both[::-1]


async def test_viewers_of_both_get_all_lines_in_one_order(both, room, transport):
    old, new = both
    texts = [f"line {number}" for number in range(6)]
    async with (
        open_link(old.url, transport, rooms=[room]) as a,
        open_link(new.url, transport, rooms=[room]) as b,
    ):
        for link in (a, b):
            await next_frame(link, "batch")
        for number, text in enumerate(texts):
            assert send(both[number % 2], room, text)["status"] == "accepted"
        assert [await texts_until(link, texts[-1]) for link in (a, b)] == [texts, texts]


async def test_both_count_each_others_viewers(both, room):
    old, new = both
    async with open_link(old.url, rooms=[room]), open_link(new.url, rooms=[room]):
        await eventually(lambda: old.room(room)["viewers"] == new.room(room)["viewers"] == 2)
    await eventually(lambda: old.room(room)["viewers"] == new.room(room)["viewers"] == 0)


async def test_a_viewer_moves_with_its_session_and_cursor(pair, room):
    here, there = pair
    async with open_link(here.url, rooms=[room]) as link:
        cursor, hello = (await next_frame(link, "batch"))["cursor"], link.hello
    send(here, room, "missed")
    async with open_link(there.url, rooms=[room], cursors=[cursor], session=hello["session"]) as link:
        assert await texts_until(link, "missed") == ["missed"]
        assert link.hello["user"] == hello["user"]


async def test_a_deletion_passes(pair, room):
    here, there = pair
    target = send(there, room, "regretted")["id"]
    async with open_link(there.url, rooms=[room]) as link:
        await next_frame(link, "batch")
        call(here, "DELETE", f"/v1/rooms/{room}/events/{target}")
        here.publish(room, "end")
        events = [event for batch in await batches_until(link, "end") for event in batch["events"]]
    assert [event["target"] for event in events if event["kind"] == "delete"] == [target]
    assert target not in [event["id"] for event in there.history(room)]


def test_a_line_with_todays_fields_passes(both, room):
    old, new = both
    first = send(old, room, "question")["id"]
    token = new.token("bo", roles=["vip"], profile={"badge": "gold"})
    assert post(new, token, line(room, "answer", reply_to=first))["status"] == "accepted"
    assert [event["text"] for event in old.history(room)] == ["question", "answer"]


def test_a_repeat_gets_the_other_nodes_receipt(pair, room):
    first, second = (send(node, room, "once", ref="r1") for node in pair)
    assert first == second


def test_a_ban_passes_and_so_does_its_lifting(pair, room):
    here, there = pair
    call(here, "PUT", "/v1/bans/ana", {"room": room})
    wait_until(lambda: send(there, room, "hello").get("reason") == "banned")
    call(there, "DELETE", "/v1/bans/ana", {"room": room})
    wait_until(lambda: send(here, room, "hello")["status"] == "accepted")


def test_a_word_list_passes(pair, room):
    here, there = pair
    call(here, "PUT", f"/v1/words/{room}", {"words": ["darn"], "room": room})
    wait_until(lambda: send(there, room, "darn it")["text"] == "**** it")


def test_a_set_of_patterns_passes(pair, room):
    here, there = pair
    call(here, "PUT", f"/v1/patterns/{room}", {"format": 1, "patterns": [r"code\d"], "room": room})
    wait_until(lambda: send(there, room, "use code7")["text"] == "use *****")


def test_a_mode_passes(pair, room):
    here, there = pair
    call(here, "PATCH", f"/v1/rooms/{room}/modes", {"closed": True})
    wait_until(lambda: send(there, room, "hello").get("reason") == "room_closed")


def test_a_line_held_on_one_is_approved_on_the_other(pair, room):
    here, there = pair
    call(here, "PUT", f"/v1/words/{room}", {"words": ["maybe"], "room": room, "action": "hold"})
    wait_until(lambda: send(here, room, "maybe")["status"] == "held")
    [held] = get(there, f"/v1/rooms/{room}/held")["held"]
    call(there, "POST", f"/v1/rooms/{room}/held/{held['event']['id']}/approve", {})
    assert held["event"]["id"] in [event["id"] for event in here.history(room)]


def test_both_keep_one_archive(both, room):
    for node, text in zip(both, ["old", "new"], strict=True):
        send(node, room, text)
    wait_until(lambda: [archived(node, room) for node in both] == [["old", "new"]] * 2)


def test_tables_of_a_later_release_are_named_in_the_log_and_chat_goes_on(start_node, postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute("CREATE TABLE archive_version AS SELECT '99' AS version_num")
    node = start_node(database__url=postgres_url, rooms__archive=True)
    assert send(node, "show", "hello")["status"] == "accepted"
    wait_until(lambda: "a newer release has moved the tables of archive to revision 99" in node.log)
    assert node.api.get("/v1/archive/show").json()["error"] == "database_unavailable"
