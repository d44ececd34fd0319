"""Viewers' reports, and what moderators do with them."""

import json

import pytest

from hubbub import Refusal
from hubbub.kit import DurableStream
from hubbub_plugins.reports import queue
from tests.harness import wait_until
from tests.moderation.helpers import call, connected, get, send, texts
from tests.shows.watching import watch
from tests.viewers import post

pytestmark = pytest.mark.xdist_group("shows")


@pytest.fixture
def target(nodes, room):
    return send(nodes[0], f"rude-{room}", room, "rude words")["id"]


def report(node, user, room, target, reason="rude"):
    receipt = post(node, node.token(user), {"op": "report", "room": room, "target": target, "reason": reason})
    return receipt.get("reason", receipt["status"])


def waiting(node, room, **query):
    return get(node, f"/v1/rooms/{room}/reports", **query)["reports"]


async def test_reports_from_all_nodes_are_gathered_by_line(nodes, room, target, way):
    for number, node in enumerate(nodes):
        async with watch(node, room, f"{number}-{room}", way) as viewer:
            assert (await viewer.ask("report", target=target, reason=f"why {number}"))["status"] == "accepted"
    [line] = waiting(nodes[1], room)
    assert (line["target"], line["count"], line["text"]) == (target, 3, "rude words")
    assert [each["reason"] for each in line["reports"]] == ["why 0", "why 1", "why 2"]


def test_a_user_counts_once_on_any_node(nodes, room, target):
    assert [report(node, room, room, target) for node in nodes] == ["accepted"] * 3
    assert waiting(nodes[0], room)[0]["count"] == 1


def test_a_reason_cannot_pass_for_another_users_report(nodes, room, target):
    report(nodes[0], f"a-{room}", room, target, '\n{"user":"' + room + '",')
    report(nodes[0], room, room, target)
    assert waiting(nodes[0], room)[0]["count"] == 2


@pytest.mark.parametrize("unknown", ["", "00" * 9, '"', "x" * 2000])
def test_an_unknown_target_is_refused(nodes, room, target, unknown):
    assert report(nodes[0], room, room, unknown) == "unknown_target"


@pytest.mark.parametrize("by", ["target", "user"])
def test_a_deleted_line_is_unknown(nodes, room, target, by):
    deletion = {"target": target, "user": f"rude-{room}"}
    call(nodes[0], "POST", f"/v1/rooms/{room}/events", kind="delete", **{by: deletion[by]})
    assert report(nodes[1], room, room, target) == "unknown_target"


def test_a_line_is_found_far_back_and_not_by_anothers_data(nodes, room, target):
    decoys = [{"kind": "chat", "user": "u", "text": "decoy", "data": {"id": target}}] * 1200
    nodes[0].api.post(f"/v1/rooms/{room}/events", json=decoys).raise_for_status()
    report(nodes[0], room, room, target)
    assert waiting(nodes[0], room)[0]["text"] == "rude words"


def test_an_oversized_reason_is_refused(nodes, room, target):
    assert report(nodes[0], room, room, target, "x" * 501) == "too_long"
    assert waiting(nodes[0], room) == []


def test_a_flood_of_reports_is_refused(nodes, room, target):
    assert [report(nodes[0], room, room, target) for _ in range(15)][-1] == "rate_limited"


def test_upholding_deletes_the_line_and_is_audited(nodes, room, target):
    report(nodes[0], room, room, target)
    assert "Upheld" in nodes[1].cli("reports", "uphold", room, target, "--label", "abuse")
    assert (texts(nodes[2], room), waiting(nodes[2], room)) == ([], [])
    entries = {each["action"]: each["details"] for each in get(nodes[2], "/v1/audit", room=room)["entries"]}
    line = {"id": target, "user": f"rude-{room}", "text": "rude words"}
    assert entries["report.uphold"] == line | {"label": "abuse", "count": 1}


def test_a_dismissed_line_stays_and_does_not_come_back(nodes, room, target):
    report(nodes[0], room, room, target)
    nodes[1].cli("reports", "dismiss", room, target)
    assert report(nodes[2], f"late-{room}", room, target) == "accepted"
    assert (texts(nodes[2], room), waiting(nodes[2], room)) == (["rude words"], [])


def test_the_second_moderator_is_told_that_the_line_is_settled(nodes, room, target):
    report(nodes[0], room, room, target)
    call(nodes[0], "POST", f"/v1/rooms/{room}/reports/{target}/dismiss")
    assert nodes[1].api.post(f"/v1/rooms/{room}/reports/{target}/uphold").json()["error"] == "not_waiting"
    assert texts(nodes[1], room) == ["rude words"]


def test_the_command_lists_lines_and_cannot_be_made_to_steer_a_terminal(nodes, room, target):
    report(nodes[0], room, room, target, "\x1b[2J")
    listed = nodes[0].cli("reports", "list", room)
    assert listed == f"{target}  1 report  rude-{room}: rude words\n  {room}: \\x1b[2J\n"


def test_the_queue_comes_in_pages(nodes, room):
    targets = [send(nodes[0], f"{number}-{room}", room)["id"] for number in range(3)]
    for each in targets:
        report(nodes[0], room, room, each)
    first = get(nodes[1], f"/v1/rooms/{room}/reports", limit=2)
    lines = first["reports"] + waiting(nodes[1], room, after=first["next"])
    assert (first["total"], [line["target"] for line in lines]) == (3, targets)


async def test_a_plugin_files_a_report_through_the_stream(nodes, room, target):
    async with connected(nodes[0].store.url) as (store, _):
        for item in ({"room": "no room", "target": target}, {"room": room, "target": target}):
            await DurableStream(store, "flagged").add(item | {"source": "model", "reason": "toxic"})
    [line] = wait_until(lambda: waiting(nodes[0], room))
    assert [(each["source"], each["reason"]) for each in line["reports"]] == [("model", "toxic")]


async def test_plugins_leave_room_for_viewers_in_a_bounded_queue(nodes, room, monkeypatch):
    monkeypatch.setattr(queue, "MAX_FILED_LINES", 1)
    monkeypatch.setattr(queue, "MAX_LINES", 2)
    async with connected(nodes[0].store.url) as (store, _):

        async def add(target, user=None):
            event = {"id": target, "user": "u", "text": "", "at": 0}
            try:
                return await queue.ReportQueues(store).add(room, event, "", user=user, source="s")
            except Refusal as refusal:
                return refusal.code

        assert [await add("a"), await add("b")] == [1, "queue_full"]
        assert [await add("b", "u"), await add("c", "u"), await add("a", "u")] == [1, "queue_full", 2]


def test_erasing_a_reporter_leaves_the_other_reports(nodes, room, target):
    for user in "abc":
        report(nodes[0], f"{user}-{room}", room, target, f"from {user}")
    erased = json.loads(nodes[0].cli("user", "erase", "--json", f"b-{room}"))["erased"]
    assert erased["reports"] == {"report": 1}
    assert [each["reason"] for each in waiting(nodes[0], room)[0]["reports"]] == ["from a", "from c"]
