"""What a named key may do, beyond the table of routes."""

import re

import pytest

from hubbub.config import Config, ConfigError
from hubbub.datafolder import load_secrets
from tests.harness import API_KEY, SECRET

from .calls import watch
from .node import KEYS, key_of


def bearing(name):
    return {"Authorization": f"Bearer {key_of(name)}"}


def test_the_audit_log_names_the_key(node, room):
    node.api.put("/v1/bans/pest", json={"room": room}, headers=bearing("moderate key")).raise_for_status()
    [entry] = node.api.get("/v1/audit", params={"room": room}).json()["entries"]
    assert entry["actor"] == "key:moderate key"


def test_a_key_that_may_only_publish_cannot_delete_by_an_event(node, room):
    purge = {"kind": "delete", "user": "ana"}
    refused = node.api.post(f"/v1/rooms/{room}/events", json=purge, headers=bearing("publish key"))
    assert (refused.status_code, node.history(room)) == (403, [])
    assert "`moderate`" in refused.json()["message"]


def test_a_key_is_shown_only_its_own_rooms(node, room):
    for each in (room, f"{room}-2"):
        watch(node, each, "ana")
    listed = node.api.get("/v1/rooms", headers=bearing("key elsewhere")).json()["rooms"]
    assert {room, f"{room}-2"} & {each["room"] for each in listed} == {f"{room}-2"}


def test_a_key_is_no_viewers_token(node, room):
    assert node.api.get("/v1/poll", params={"room": room}, headers=bearing("key here")).status_code == 401


@pytest.mark.parametrize(
    ("path", "admitted"),
    [
        ("plain", {"admin key"}),
        ("unchecked", {"admin key"}),
        ("feed", {"activity key", "key here", "key elsewhere", "key of private rooms"}),
        ("rooms/room-1", {"read key", "key here"}),
        ("users/ana", {"read key", "key of private rooms"}),
    ],
)
def test_a_plugins_route_admits_the_keys_of_its_scope(node, path, admitted):
    statuses = {name: node.api.get(f"/v1/own/{path}", headers=bearing(name)).status_code for name in KEYS}
    assert statuses == {name: 200 if name in admitted else 403 for name in KEYS}


@pytest.mark.parametrize(
    ("keys", "extra", "problem"),
    [
        (["short"], [], "auth.keys[0].key: it has under 16 bytes"),
        ([], ["short"], "auth.extra_secrets[0]: it has under 32 bytes"),
        ([API_KEY], [], "auth.keys[0].key: it is the same as auth.api_key"),
        ([SECRET], [], "auth.keys[0].key: it is the same as auth.secret"),
        (["k" * 16] * 2, [], "auth.keys[1].key: it is the same as auth.keys[0].key"),
    ],
)
def test_a_weak_or_shared_key_is_refused_by_name(keys, extra, problem):
    listed = [{"name": "payments", "key": key, "scopes": ["read"]} for key in keys]
    config = Config(auth={"secret": SECRET, "api_key": API_KEY, "keys": listed, "extra_secrets": extra})
    with pytest.raises(ConfigError, match=re.escape(problem)):
        load_secrets(config)
