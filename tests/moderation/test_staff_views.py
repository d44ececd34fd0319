"""What a room's staff are told, and what keeps moderators from undoing each other's changes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import make_token

from .helpers import call, everywhere, get, send, traced


@pytest.fixture
def host(room):
    return make_token("host", roles=["host"], rooms=[room])


def rules_in(*holders):
    return [cause["rule"] for holder in holders for cause in holder["causes"]]


@pytest.mark.parametrize("view", ["line-preview", "word-preview", "held", "trace"])
def test_a_host_sees_the_rooms_rules_and_not_the_sites(nodes, room, user, host, view):
    node, asked = nodes[0], {"room": room, "text": "doubt the spoiler"}
    call(node, "PUT", f"/v1/rooms/{room}/words", words=["spoiler"])
    line = send(node, user, room, asked["text"])["id"]
    read = {
        "line-preview": lambda token: call(node, "POST", "/v1/line-preview", token, **asked)["steps"],
        "word-preview": lambda token: [call(node, "POST", "/v1/word-preview", token, **asked)],
        "held": lambda token: call(node, "GET", f"/v1/rooms/{room}/held", token)["held"],
        "trace": lambda token: call(node, "GET", f"/v1/trace?id={line}", token)["lines"][0]["steps"],
    }[view]
    assert rules_in(*read(host)) == ["spoiler"]
    assert rules_in(*read(make_token("mia", roles=["moderator"]))) == ["doubt", "spoiler"]


@pytest.mark.parametrize("here", [True, False])
def test_a_host_sees_the_reason_only_of_the_rooms_own_ban(nodes, room, user, host, here):
    call(nodes[0], "PUT", f"/v1/bans/{user}", room=room if here else None, reason="fraud")
    send(nodes[0], user, room)
    [trace] = call(nodes[0], "GET", f"/v1/trace?user={user}", host)["lines"]
    assert rules_in(*trace["steps"]) == ["fraud"] * here


def test_a_ban_check_finds_a_ban_of_the_senders_address_in_that_room(nodes, room, user, host):
    send(nodes[0], user, room, address="203.0.113.61")
    send(nodes[0], f"{user}-apart", room, address="203.0.113.62")
    send(nodes[0], f"{user}-elsewhere", f"{room}-2", address="203.0.113.61")
    traced(nodes[0], 1, user=user)
    call(nodes[0], "PUT", "/v1/address-bans/203.0.113.61", room=room)
    everywhere(nodes[:1], "banned", f"{user}-new", room, address="203.0.113.61")
    users = [user, f"{user}-apart", f"{user}-elsewhere"]
    assert call(nodes[0], "POST", "/v1/ban-checks", host, room=room, users=users)["bans"] == [
        {"user": user, "room": room, "shadow": False, "until": None, "by_address": True}
    ]


@pytest.mark.parametrize(
    ("method", "ending", "body"),
    [
        ("PUT", "", {"patterns": ["c"]}),
        ("PATCH", "", {"trial": True}),
        ("DELETE", "", {}),
        ("POST", "/rollback", {}),
    ],
)
def test_a_change_over_an_older_version_is_refused(nodes, room, method, ending, body):
    path = f"/v1/patterns/{room}"
    for pattern in "ab":
        call(nodes[0], "PUT", path, patterns=[pattern], room=room)
    refusal = nodes[1].api.request(method, f"{path}{ending}?over=1", json=body)
    assert (refusal.status_code, refusal.json()["version"]) == (409, 2)
    assert call(nodes[1], method, f"{path}{ending}?over=2", **body)["version"] == 3
    nodes[1].api.delete(path)


def test_of_two_who_save_a_new_name_at_once_one_is_refused(nodes, room):
    def save(node, pattern):
        return node.api.put(
            f"/v1/patterns/{room}?over=0", json={"patterns": [pattern], "room": room}
        ).status_code

    with ThreadPoolExecutor() as pool:
        statuses = dict(zip(pool.map(save, nodes[:2], "ab"), "ab", strict=True))
    assert statuses.keys() == {200, 409}
    assert get(nodes[0], f"/v1/patterns/{room}")["patterns"] == [statuses[200]]
