"""Polls."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import wait_until
from tests.shows.watching import start_poll, state_of, vote, watch

pytestmark = pytest.mark.xdist_group("shows")


def poll_of(node, room, poll):
    return node.api.get(f"/v1/rooms/{room}/polls/{poll}").raise_for_status().json()


async def test_a_viewer_votes_and_sees_the_tally_and_after_a_resume_the_result(nodes, room, way):
    poll = start_poll(nodes[0], room)
    async with watch(nodes[1], room, room, way) as viewer:
        assert viewer.state["poll"].items() >= {"id": poll, "votes": [0, 0], "closed": False}.items()
        assert (await viewer.ask("vote", poll=poll, option=1))["status"] == "accepted"
        await viewer.until(lambda: viewer.state["poll"]["votes"] == [0, 1])
    vote(nodes[2], room, f"other-{room}", poll, 0)
    nodes[0].api.post(f"/v1/rooms/{room}/polls/{poll}/close").raise_for_status()
    async with watch(nodes[2], room, room, way, viewer.cursor) as viewer:
        await viewer.until(lambda: viewer.state.get("poll", {}).get("closed"))
    assert viewer.state["poll"]["votes"] == [1, 1]


def test_a_user_who_votes_on_all_nodes_at_once_counts_once(nodes, room):
    poll = start_poll(nodes[0], room)
    with ThreadPoolExecutor(6) as pool:
        reasons = list(
            pool.map(lambda n: vote(nodes[n % 3], room, f"{room}-{n // 3}", poll, n % 2), range(30))
        )
    assert (reasons.count(None), reasons.count("already_voted")) == (10, 20)
    assert sum(poll_of(nodes[1], room, poll)["votes"]) == 10


def test_a_vote_that_is_sent_again_is_accepted_and_counts_once(nodes, room):
    poll = start_poll(nodes[0], room)
    assert [vote(node, room, room, poll, 1, ref="v1") for node in nodes] == [None] * 3
    assert poll_of(nodes[0], room, poll)["votes"] == [0, 1]


@pytest.mark.parametrize("option", [-1, 2, 10**30])
def test_an_unknown_option_is_refused(nodes, room, option):
    assert vote(nodes[0], room, room, start_poll(nodes[0], room), option) == "unknown_option"


def test_an_unknown_poll_or_another_rooms_is_refused(nodes, room):
    polls = ["", "{a}", "0" * 16, start_poll(nodes[0], f"{room}-2")]
    assert [vote(nodes[0], room, room, poll, 0) for poll in polls] == ["unknown_poll"] * 4


def test_a_poll_closes_at_its_time_with_one_audit_entry(nodes, room):
    poll = start_poll(nodes[0], room, seconds=0.01)
    wait_until(lambda: state_of(nodes[1], room)["poll"]["closed"])
    assert vote(nodes[2], room, room, poll, 0) == "poll_closed"
    nodes[1].api.post(f"/v1/rooms/{room}/polls/{poll}/close").raise_for_status()
    entries = nodes[0].api.get("/v1/audit", params={"room": room}).json()["entries"]
    assert sorted(entry["action"] for entry in entries) == ["poll.close", "poll.start"]


def test_a_new_poll_closes_the_last(nodes, room):
    first, second = (start_poll(node, room) for node in nodes[:2])
    assert (poll_of(nodes[2], room, first)["closed"], state_of(nodes[2], room)["poll"]["id"]) == (
        True,
        second,
    )


def test_only_so_many_guests_at_one_address_vote(nodes, room):
    api, poll, headers = nodes[0].api, start_poll(nodes[0], room), {"Authorization": ""}
    reasons = []
    for _ in range(21):
        session = api.get("/v1/poll", headers=headers).json()[0]["session"]
        command = {"op": "vote", "room": room, "poll": poll, "option": 0}
        receipt = api.post("/v1/send", params={"session": session}, json=command, headers=headers).json()
        reasons.append(receipt.get("reason"))
    assert reasons == [None] * 20 + ["too_many_guests"]


def test_the_commands(nodes, room):
    poll = nodes[0].cli("polls", "start", room, "Which?", "this", "that").strip()
    vote(nodes[0], room, room, poll, 1)
    printed = nodes[0].cli("polls", "close", room, "--remove").split()
    assert printed == ["Which?", "(closed)", "Option", "Votes", "this", "0", "that", "1"]
    assert state_of(nodes[0], room) == {}
