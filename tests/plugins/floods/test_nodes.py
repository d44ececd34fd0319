import itertools
from contextlib import ExitStack

import pytest

from hubbub_plugins.filters.floods.candidates import KEYS, MAX_CANDIDATES, PATH
from tests.harness import Node, Redis, wait_until
from tests.viewers import line, post


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A store, a node with the default settings, and a strict one."""
    folder = tmp_path_factory.mktemp("floods")
    store = Redis(folder / "store")
    strict = {"floods": {"action": "reject", "crowd_action": "hold", "crowd": 100}}
    processes = (
        store,
        Node(folder / "default", store__url=store.url),
        Node(folder / "strict", store__url=store.url, plugins__settings=strict),
    )
    with ExitStack() as cleanup:
        for process in processes:
            cleanup.callback(process.start().kill)
        yield processes


def say(node, user, text, room="show", **claims):
    receipt = post(node, node.token(user, **claims), line(room, text))
    return receipt["reason"] if receipt["status"] == "rejected" else receipt["status"]


def candidates(node):
    return node.api.get(PATH, params={"limit": 1000}).json()["candidates"]


def kept(node, text):
    return wait_until(lambda: [each for each in candidates(node) if each["text"] == text])[0]


def test_by_default_a_flood_is_only_flagged_and_a_crowd_is_shared(cluster):
    _, default, strict = cluster
    paste = "everyone come and watch my brand new channel tonight"
    assert [say(default, f"u{number}", paste) for number in range(6)] == ["accepted"] * 6
    wait_until(lambda: "flood_crowd" in default.log)
    assert kept(strict, paste)["kind"] == "crowd"
    users = itertools.count()
    wait_until(lambda: say(strict, f"v{next(users)}", f"{paste} xq") == "held")
    assert next(users) < 100


def test_repeats_can_be_rejected_and_privileged_roles_are_exempt(cluster):
    strict = cluster[2]
    paste = "rare skins for sale, message me for the price list"
    assert [say(strict, "vip", paste, roles=["vip"]) for _ in range(4)] == ["accepted"] * 4
    assert [say(strict, "ana", f"{paste} {n}") for n in range(3)] == ["accepted", "accepted", "flood_repeat"]


def test_candidates_are_exported_a_line_each_and_can_be_removed(cluster):
    node = cluster[1]
    secret = "something long that was said in a private room"
    paste = "免费 gifts\tfor\nham\tall\u2028of you\u202e, just follow the steps"
    for _ in range(3):
        assert say(node, "bo", secret, room="@bo") == say(node, "bo", paste) == "accepted"
    found = kept(node, paste)
    assert (found["user"], found["room"], found["kind"]) == ("bo", "show", "repeat")
    exported = node.cli("floods", "export", "--label", "ad").splitlines()
    assert "ad\t免费 gifts for ham all of you, just follow the steps" in exported
    assert all(row.count("\t") == 1 and secret not in row for row in exported)
    viewer = {"Authorization": f"Bearer {node.token('bo')}"}
    assert node.api.get(PATH, headers=viewer).status_code in (401, 403)
    assert [node.api.delete(f"{PATH}/{found['id']}").status_code for _ in range(2)] == [200, 404]


def test_the_oldest_candidates_make_way(cluster):
    store, node, _ = cluster
    store.client.zadd(KEYS[0], {f"old{n}": n for n in range(MAX_CANDIDATES)})
    store.client.hset(KEYS[1], mapping={f"old{n}": '{"text":""}' for n in range(MAX_CANDIDATES)})
    paste = "double your coins within one hour, no questions asked"
    for _ in range(3):
        say(node, "cy", paste)
    kept(node, paste)
    assert store.client.hlen(KEYS[1]) == MAX_CANDIDATES
    assert not store.client.hexists(KEYS[1], "old0")
    assert node.api.delete(PATH).json() == {"removed": MAX_CANDIDATES}
    assert paste not in [each["text"] for each in candidates(node)]
