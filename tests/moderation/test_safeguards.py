"""What keeps one moderator from undoing another's work unawares, and what a tried line may not do."""

import pytest

from tests.harness import make_token, run_cli, wait_until
from tests.moderation.helpers import call, get, send, traced

MODERATOR = {"Authorization": f"Bearer {make_token('mo', roles=['moderator'])}"}


@pytest.mark.parametrize("standing", [{}, {"seconds": 3600}, {"shadow": True}])
def test_a_tokens_timeout_does_not_replace_a_longer_ban(nodes, user, room, standing):
    ban = call(nodes[0], "PUT", f"/v1/bans/{user}", room=room, **standing)
    answer = nodes[1].api.put(f"/v1/bans/{user}", json={"room": room, "seconds": 600}, headers=MODERATOR)
    assert (answer.status_code, answer.json()["error"]) == (409, "longer_ban")
    assert get(nodes[2], f"/v1/bans/{user}", room=room)["at"] == ban["at"]


def test_a_batch_leaves_longer_bans_as_they_are(nodes, user, room):
    call(nodes[0], "PUT", f"/v1/bans/{user}", room=room)
    terms = {"room": room, "seconds": 600, "shorten": False}
    assert call(nodes[0], "POST", "/v1/bans", subjects=[user, "bo"], **terms) == {"banned": 1, "kept": 1}
    assert get(nodes[0], f"/v1/bans/{user}", room=room)["until"] is None


def test_the_command_shortens_a_ban_only_when_told_to(nodes, user, room):
    call(node := nodes[0], "PUT", f"/v1/bans/{user}", room=room)
    command = "bans", "add", user, "--room", room, "--seconds", "60"
    assert "shorten" in run_cli(*command, cwd=node.folder, **node.settings).stderr
    assert "until" in node.cli(*command, "--shorten")


def test_a_lift_spares_the_ban_that_has_replaced_the_one_meant(nodes, user, room):
    meant = call(nodes[0], "PUT", f"/v1/bans/{user}", room=room, seconds=60)["at"]
    wait_until(lambda: call(nodes[1], "PUT", f"/v1/bans/{user}", room=room)["at"] != meant)
    assert nodes[0].api.delete(f"/v1/bans/{user}", params={"room": room, "at": meant}).status_code == 409
    assert send(nodes[1], user, room)["reason"] == "banned"


def test_a_host_cannot_check_for_their_own_shadow_ban(nodes, user, room):
    call(nodes[0], "PUT", f"/v1/bans/{user}", room=room, shadow=True)
    host, asked = make_token(user, roles=["host"], rooms=[room]), {"room": room, "users": [user]}
    assert call(nodes[0], "POST", "/v1/ban-checks", **asked)["bans"][0]["shadow"]
    assert call(nodes[0], "POST", "/v1/ban-checks", host, **asked)["bans"] == []


def test_the_queue_says_that_a_sender_has_been_banned(nodes, user, room):
    send(nodes[0], user, room, "doubt")
    call(nodes[0], "PUT", f"/v1/bans/{user}", room=room)
    assert f"{user} (now banned): doubt" in nodes[0].cli("held", "list", room)


def test_the_command_traces_a_decided_line_as_one(nodes, user, room):
    held = send(nodes[0], user, room, "doubt")["id"]
    call(nodes[0], "POST", f"/v1/rooms/{room}/held/{held}/approve")
    assert nodes[0].cli("trace", "--id", held).count(f"{user}: doubt") == 1


def test_a_name_finds_only_lines_in_the_callers_rooms(nodes, user, room):
    for each in (room, f"{room}-other"):
        send(nodes[0], user, each, name=f'小"Al {room}')
    traced(nodes[1], 2, name=(name := f'小"al {room}'))
    host = {"Authorization": f"Bearer {make_token('ana', roles=['host'], rooms=[room])}"}
    lines = nodes[1].api.get("/v1/trace", params={"name": name}, headers=host).json()["lines"]
    assert [(line["user"], line["room"], line["address"]) for line in lines] == [(user, room, None)]


def test_a_tried_line_takes_no_turn_and_counts_no_hit(nodes, room):
    call(node := nodes[0], "PATCH", f"/v1/rooms/{room}/modes", slow=600)
    before = node.metric("hubbub_rule_hits_total")
    tried = [call(node, "POST", "/v1/line-preview", text="darn", room=room)["text"] for _ in range(2)]
    assert (tried, node.metric("hubbub_rule_hits_total")) == (["****"] * 2, before)


def test_a_tried_line_meets_the_rooms_modes(nodes, room):
    call(nodes[0], "PATCH", f"/v1/rooms/{room}/modes", closed=True)
    assert call(nodes[0], "POST", "/v1/line-preview", text="hello", room=room)["reason"] == "room_closed"
