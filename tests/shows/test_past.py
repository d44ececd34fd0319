"""Replies and scroll-back."""

import msgspec
import pytest

from hubbub.client import open_client
from hubbub.intake.clearing import MAX_TOLD
from hubbub.store.log import Held, decode_held, encode_held
from hubbub_protocols.events import Chat
from tests.authors.manual import write_files
from tests.harness import Node, wait_until
from tests.shows.watching import bearer, chat, put, start_poll, watch
from tests.viewers import eventually, line, post

pytestmark = pytest.mark.xdist_group("shows")


@pytest.fixture(scope="module")
def archiving(tmp_path_factory):
    """It has the manual's whispers and teams, a short log and an archive."""
    folder = write_files(tmp_path_factory.mktemp("past"), "hooks")
    node = Node(
        folder / "node",
        rooms__archive=True,
        rooms__log_size=20,
        rooms__delivery="whispers",
        rooms__bucketer="teams",
        plugins__folder=folder / "my-plugins",
    )
    yield node.start()
    node.kill()


def earlier(node, room, user="bo", **query):
    return node.api.get(f"/v1/rooms/{room}/earlier", params=query, headers=bearer(node, user))


def scroll(node, room, user="bo", limit=7):
    """All the texts, a page at a time."""
    events, page = [], {"more": True}
    while page["more"]:
        before = events[0]["id"] if events else ""
        page = earlier(node, room, user, before=before, limit=limit).raise_for_status().json()
        assert len(page["events"]) == limit or not page["more"]
        events = page["events"] + events
    return [event["text"] for event in events]


def archive(node, room, texts):
    """Publishes more lines than the log holds, at a pace that the archive can follow."""
    ids = []
    for first in range(0, len(texts), 15):
        ids += chat(node, room, *texts[first : first + 15])
        wait_until(lambda last=ids[-1]: last in node.api.get(f"/v1/archive/{room}").text)
    return ids


@pytest.fixture
def shadowed(archiving, room):
    """Gives the ids of two lines of a shadow-banned user's, which have left the log."""
    archiving.api.put("/v1/bans/troll", json={"room": room, "shadow": True}).raise_for_status()
    ids = []
    for text in ("bait", "more bait"):
        archive(archiving, room, [f"before {text}"])
        ids.append(post(archiving, archiving.token("troll"), line(room, text))["id"])
    archive(archiving, room, ["filler"] * 25)
    return ids


def test_shadowed_lines_come_from_the_archive_for_their_sender_alone(archiving, room, shadowed):
    assert scroll(archiving, room, "troll", 2)[:4] == ["before bait", "bait", "before more bait", "more bait"]
    assert scroll(archiving, room, "bo", 2)[:3] == ["before bait", "before more bait", "filler"]
    for path in ("", "/dplayer/v3/"):
        answers = [
            archiving.api.get(f"/v1/archive/{room}{path}", headers=headers).raise_for_status().text
            for headers in (bearer(archiving, "troll"), bearer(archiving, "bo"), {})
        ]
        assert ['"more bait"' in answer for answer in answers] == [True, False, False]
    reply = line(room, "again", reply_to=shadowed[0])
    reasons = [post(archiving, archiving.token(user), reply).get("reason") for user in ("troll", "bo")]
    assert reasons == [None, "unknown_target"]


def test_a_shadowed_line_is_deleted_from_the_archive(archiving, room, shadowed):
    archiving.api.delete(f"/v1/rooms/{room}/events/{shadowed[0]}").raise_for_status()
    archive(archiving, room, ["end"])
    kept = archiving.api.get(f"/v1/archive/{room}", headers=bearer(archiving, "troll")).text
    assert [each in kept for each in shadowed] == [False, True]


async def test_clearing_takes_the_logs_lines_and_leaves_their_senders_earlier_ones(archiving, room):
    texts = [f"line {number}" for number in range(40)]
    archive(archiving, room, texts)
    left = texts[:-21]  # A log keeps one entry more than its size.
    archiving.cli("clear", room)
    assert scroll(archiving, room) == left
    async with watch(archiving, room, "bo") as newcomer:
        assert [event for event in newcomer.events if event["kind"] == "chat"] == []
    archive(archiving, room, ["after"])
    kept = archiving.api.get(f"/v1/archive/{room}").json()["events"]
    assert [event["text"] for event in kept] == scroll(archiving, room) == [*left, "after"]


def test_clearing_takes_a_shadowed_line_only_if_it_is_live(archiving, room, shadowed):
    post(archiving, archiving.token("troll"), line(room, "live bait"))
    archive(archiving, room, ["before"])
    archiving.cli("clear", room)
    assert "live bait" not in scroll(archiving, room, "troll")
    archive(archiving, room, ["after"])
    kept = archiving.api.get(f"/v1/archive/{room}", headers=bearer(archiving, "troll")).text
    assert [each in kept for each in (*shadowed, "live bait")] == [True, True, False]


async def test_a_reply_names_its_line(nodes, room, way):
    [asked] = chat(nodes[0], room, "anyone?")
    async with watch(nodes[1], room, room, way) as viewer:
        assert (await viewer.ask("send", text="me", reply_to=asked))["status"] == "accepted"
        await viewer.until(lambda: len(viewer.events) == 2)
    assert viewer.events[-1]["reply_to"] == asked


def test_a_reply_to_a_line_that_is_unknown_deleted_or_elsewhere_is_refused(nodes, room):
    [deleted], [elsewhere] = chat(nodes[0], room, "gone"), chat(nodes[0], f"{room}-2", "far")
    nodes[0].api.delete(f"/v1/rooms/{room}/events/{deleted}")
    post(nodes[0], nodes[0].token(room), line(room, "bait", data={"id": "forged"}))
    for target in ("forged", deleted, elsewhere):
        receipt = post(nodes[1], nodes[1].token(room), line(room, "me", reply_to=target))
        assert receipt["reason"] == "unknown_target"


def test_a_whisper_takes_replies_only_from_its_own_users_and_no_pin(archiving, room):
    whisper = post(archiving, archiving.token("ana"), line(room, "/w bo psst"))["id"]
    receipts = [
        post(archiving, archiving.token(user), line(room, "eh", reply_to=whisper)) for user in ("bo", "cy")
    ]
    assert [receipt.get("reason") for receipt in receipts] == [None, "unknown_target"]
    assert archiving.api.put(f"/v1/rooms/{room}/pin", json={"target": whisper}).status_code == 404


def test_a_held_reply_is_stored_as_release_0_1_can_read_it():
    held = Held(
        Chat("ana", "me", roles=("vip",), reply_to="00ab", id="01", at=1), "why", 0, None, [], "f", []
    )
    stored = encode_held(held)
    assert msgspec.json.decode(stored)["event"].keys() == {"kind", "user", "text", "id", "at"}
    assert decode_held(stored) == held


def test_scrolling_back_gives_a_long_log_whole_without_what_was_deleted(nodes, room):
    texts = [str(number) for number in range(1300)]
    chat(nodes[0], room, "spam", user="troll")
    ids = chat(nodes[0], room, *texts)
    put(nodes[0], room, "card", 1)
    nodes[0].api.delete(f"/v1/rooms/{room}/events/{ids[3]}")
    nodes[0].api.post("/v1/users/troll/purge", json={"room": room})
    assert scroll(nodes[1], room, limit=200) == texts[:3] + texts[4:]


def test_a_page_can_end_before_a_deleted_line(nodes, room):
    _, deleted = chat(nodes[0], room, "kept", "gone")
    nodes[0].api.delete(f"/v1/rooms/{room}/events/{deleted}")
    assert [event["text"] for event in earlier(nodes[1], room, before=deleted).json()["events"]] == ["kept"]


def test_an_unknown_event_is_refused(archiving, nodes, room):
    assert [earlier(node, room, before="nothing").status_code for node in (archiving, nodes[0])] == [404, 404]


async def test_scrolling_back_shows_nothing_that_was_for_others(archiving, room):
    async with watch(archiving, room, "bo"), watch(archiving, room, "red-cy"):
        for user, text in [("bo", "blue"), ("red-cy", "red"), ("di", "/w bo for bo"), ("di", "/w ed for ed")]:
            post(archiving, archiving.token(user), line(room, text))
        assert scroll(archiving, room, "bo") == ["blue", "/w bo for bo"]
        assert scroll(archiving, room, "red-cy") == ["red"]


def test_scrolling_back_goes_on_in_the_archive(archiving, room):
    ids = archive(archiving, room, texts := [str(number) for number in range(45)])
    archiving.api.delete(f"/v1/rooms/{room}/events/{ids[2]}")
    assert scroll(archiving, room) == texts[:2] + texts[3:]


def test_an_archived_line_takes_a_reply(archiving, room):
    first, *_ = archive(archiving, room, [str(number) for number in range(30)])
    assert post(archiving, archiving.token("bo"), line(room, "me", reply_to=first))["status"] == "accepted"


async def test_the_python_client_takes_part_in_a_show(nodes, room, transport):
    _, asked = chat(nodes[0], room, "hello", "anyone?")
    poll = start_poll(nodes[0], room)
    async with open_client(nodes[1].url, [room], token=nodes[1].token(room), transport=transport) as client:
        client.react(room, "sneer")
        client.react(room, count=2)
        assert (await client.vote(room, poll, 1))["status"] == "accepted"
        assert (await client.send(room, "me", reply_to=asked))["status"] == "accepted"
        assert [event["text"] for event in (await client.earlier(room, asked))["events"]] == ["hello"]
        await eventually(lambda: client.reactions == {room: {"heart": 2}})
        await eventually(lambda: client.state[room]["poll"]["votes"] == [0, 1])
        while (frame := await anext(client))["type"] != "error":
            pass
        assert (frame["op"], frame["error"]) == ("react", "unknown_reaction")


async def test_the_archive_too_gives_a_viewer_only_its_own_bucket(archiving, room):
    async with watch(archiving, room, "bo"), watch(archiving, room, "red-cy"):
        for user, text in [("bo", "blue"), ("red-cy", "red"), ("di", "/w ed for ed")]:
            post(archiving, archiving.token(user), line(room, text))
        archive(archiving, room, filler := ["for all"] * 25)
        assert scroll(archiving, room, "bo") == ["blue", *filler]
        assert scroll(archiving, room, "red-cy") == ["red", *filler]
    events = archiving.api.get(f"/v1/rooms/{room}/earlier").json()["events"]
    assert [event["text"] for event in events] == ["blue", "red", *filler]


def test_a_cleared_room_has_nothing_before_any_of_its_lines(nodes, room):
    """Viewers are not sent the deletions of the first few lines, which must hold all the same."""
    events = [{"kind": "chat", "user": f"u{n}", "text": "gone"} for n in range(MAX_TOLD + 3)]
    ids = nodes[0].api.post(f"/v1/rooms/{room}/events", json=events).json()["ids"]
    nodes[0].api.post(f"/v1/rooms/{room}/clear").raise_for_status()
    assert earlier(nodes[1], room, before=ids[-1]).json()["events"] == []
    assert nodes[1].api.put(f"/v1/rooms/{room}/pin", json={"target": ids[0]}).status_code == 404
