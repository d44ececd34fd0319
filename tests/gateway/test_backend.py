"""The backend's routes."""

import socket

import pytest

from tests.harness import make_token
from tests.viewers import line, post

NOTICE = {"kind": "notice", "text": "hi"}
ROOM_ROUTES = [("GET", ""), ("GET", "/history"), ("GET", "/held"), ("GET", "/viewers"), ("POST", "/events")]
# The status on a room's routes, and on those that span all rooms.
CALLERS = {
    "nobody": ("", 401, 401),
    "a wrong key": ("wrong", 401, 401),
    "a viewer": (make_token("u"), 403, 403),
    "a vip": (make_token("u", roles=["vip"]), 403, 403),
    "a host": (make_token("u", roles=["host"], rooms=["*"]), 200, 403),
    "its host": (make_token("u", room_roles={"show": ["host"]}), 200, 403),
    "another's host": (make_token("u", room_roles={"other": ["host"]}), 403, 403),
    "a host out of bounds": (make_token("u", rooms=["other"], room_roles={"*": ["host"]}), 403, 403),
    "its moderator": (make_token("u", roles=["moderator"], rooms=["sh*"]), 200, 403),
    "another's moderator": (make_token("u", roles=["moderator"], rooms=["other"]), 403, 403),
    "everyone's moderator": (make_token("u", roles=["moderator"]), 200, 200),
}


@pytest.mark.parametrize("caller", CALLERS)
def test_who_may_use_which_route(node, caller):
    token, in_room, everywhere = CALLERS[caller]

    def status(method, path):
        headers = {"Authorization": f"Bearer {token}".strip()}
        return node.api.request(method, path, json=NOTICE, headers=headers).status_code

    assert {status(method, f"/v1/rooms/show{path}") for method, path in ROOM_ROUTES} == {in_room}
    assert {status(method, f"/v1/rooms/@ana{path}") for method, path in ROOM_ROUTES} <= {401, 403}
    assert {status("GET", path) for path in ("/metrics", "/v1/words", "/v1/nodes", "/v1/switches")} == {
        everywhere
    }
    assert {status("GET", "/healthz"), status("GET", "/readyz")} == {200}


def test_one_event_or_many_and_history_oldest_first(node, room):
    path = f"/v1/rooms/{room}/events"
    [first] = node.api.post(path, json=NOTICE).json()["ids"]
    events = [{"kind": "chat", "user": "bot", "text": "beep"}, {"kind": "delete", "target": first}]
    [kept] = node.api.post(path, json=NOTICE).json()["ids"]
    ids = node.api.post(path, json=events).json()["ids"]
    assert [event["id"] for event in node.history(room)] == [kept, *ids]
    assert [event["kind"] for event in node.history(room, limit=2)] == ["chat", "delete"]


@pytest.mark.parametrize(
    "bad",
    [
        {"kind": "dance"},
        {"kind": "notice"},
        NOTICE | {"txet": ""},
        NOTICE | {"text": ""},
        {"kind": "delete"},
        5,
    ],
)
def test_one_bad_event_refuses_them_all(node, room, bad):
    response = node.api.post(f"/v1/rooms/{room}/events", json=[NOTICE, bad])
    assert (response.status_code, response.json().keys()) == (400, {"error", "message"})
    assert node.history(room) == []


def test_a_host_cannot_put_words_in_anothers_mouth(node, room):
    headers = {"Authorization": f"Bearer {node.token('h', roles=['host'], rooms=['*'])}"}
    chat = {"kind": "chat", "user": "ana", "text": "hi"}
    assert node.api.post(f"/v1/rooms/{room}/events", json=chat, headers=headers).status_code == 403


@pytest.mark.parametrize("path", ["a b", "a/history?limit=0", "a/history?limit=many"])
def test_bad_arguments(node, path):
    assert node.api.get(f"/v1/rooms/{path}").status_code == 400


def test_a_mere_sender_is_no_viewer(node, room):
    post(node, node.token("ana"), line(room, "hi"))
    assert node.room(room) == {"viewers": 0, "buckets": []}


def test_the_demo_can_be_turned_off_and_the_client_stays(start_node):
    node = start_node(server__demo=False)
    client = node.api.get("/hubbub.js")
    assert (node.api.get("/").status_code, client.headers["content-type"]) == (
        404,
        "text/javascript; charset=utf-8",
    )
    assert node.api.get("/hubbub.js", headers={"If-None-Match": client.headers["etag"]}).status_code == 304


def test_a_command_keeps_the_api_key_from_the_environments_proxy(node, monkeypatch):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        assert "No reactions" in node.cli("reactions", "quiet")
