"""The word list that a room's own hosts keep. The site holds `doubt`, rejects `spam` and masks `darn`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from hubbub_plugins.filters.words import room_lists
from hubbub_plugins.filters.words.room_lists import RoomLists
from tests.harness import make_token

from .helpers import call, everywhere, fate, get, send, traced


def put(node, room, words, host="host", **fields):
    headers = {"Authorization": f"Bearer {make_token(host, roles=['host'], rooms=[room])}"}
    return node.api.put(f"/v1/rooms/{room}/words", json={"words": words, **fields}, headers=headers)


def test_a_list_is_in_force_on_every_node_in_its_room_alone(nodes, room, user):
    put(nodes[0], room, ["spoiler"], action="reject").raise_for_status()
    everywhere(nodes, "blocked_word", user, room, "a sp0iler", roles=["vip"])
    assert {fate(node, user, f"{room}-2", "a spoiler") for node in nodes} == {"accepted"}


def test_a_removed_list_stops_applying(nodes, room, user):
    put(nodes[0], room, ["spoiler"], action="hold").raise_for_status()
    everywhere(nodes, "held_word", user, room, "spoiler")
    put(nodes[0], room, []).raise_for_status()
    everywhere(nodes, "accepted", user, room, "spoiler")


@pytest.mark.parametrize("action", ["mask", "flag"])
def test_a_milder_action_does_not_weaken_the_sites(nodes, room, user, action):
    put(nodes[0], room, ["spam", "doubt", "darn", "no spam"], action=action).raise_for_status()
    assert fate(nodes[0], user, room, "no spam") == "blocked_word"
    assert fate(nodes[0], user, room, "doubt") == "held_word"
    assert send(nodes[0], user, room, "darn it")["text"] == "**** it"


def test_the_trace_and_the_preview_name_the_list(nodes, room, user):
    put(nodes[0], room, ["spoiler"]).raise_for_status()
    assert send(nodes[0], user, room, "darn spoiler")["text"] == "**** *******"
    [trace] = traced(nodes[0], 1, user=user)
    preview = nodes[0].api.post("/v1/word-preview", json={"room": room, "text": "darn spoiler"}).json()
    assert trace["steps"][0]["causes"] == preview["causes"]
    assert [cause["source"] for cause in preview["causes"]] == ["mask-list", "(room)"]


@pytest.mark.parametrize(
    "body",
    [
        {"words": ["spam"], "action": "allow"},
        {"words": [f"w{number}" for number in range(501)]},
        {"words": ["x" * 61]},
        {"words": [f"{number:020}" for number in range(401)]},
        {"words": ["*"]},
        {"words": [" "]},
        {"words": ["a\x00b"]},
    ],
)
def test_a_bad_list_leaves_the_old_one(nodes, room, body):
    put(nodes[0], room, ["spoiler"]).raise_for_status()
    assert put(nodes[0], room, **body).status_code == 400
    assert get(nodes[0], f"/v1/rooms/{room}/words") == {"words": ["spoiler"], "action": "mask"}


def test_changes_made_at_once_on_several_nodes_are_all_kept(nodes, room):
    path, words = f"/v1/rooms/{room}/words", [f"spoiler{number}" for number in range(9)]
    with ThreadPoolExecutor(len(words)) as pool:
        list(pool.map(lambda node, word: call(node, "PATCH", path, add=[word]), nodes * 3, words))
    assert sorted(call(nodes[0], "PATCH", path, remove=words[:1])["words"]) == words[1:]


def test_a_first_word_leaves_the_action_of_a_colleagues_list(nodes, room):
    path = f"/v1/rooms/{room}/words"
    call(nodes[0], "PATCH", path, add=["spoiler"], first_action="reject")
    merged = call(nodes[1], "PATCH", path, add=["ending"], first_action="mask")
    assert merged == {"words": ["spoiler", "ending"], "action": "reject"}


def test_a_change_cannot_take_a_list_past_its_size(nodes, room):
    put(nodes[0], room, [f"w{number}" for number in range(500)]).raise_for_status()
    assert nodes[0].api.patch(f"/v1/rooms/{room}/words", json={"add": ["more"]}).status_code == 400


def test_changes_are_audited(nodes, room):
    put(nodes[0], room, ["a spoiler", "a  spoiler"], action="hold").raise_for_status()
    nodes[0].api.delete(f"/v1/rooms/{room}/words").raise_for_status()
    entries = get(nodes[1], "/v1/audit", room=room)["entries"]
    assert [(each["actor"], each["action"], each["details"]) for each in entries] == [
        ("backend", "room_words.remove", {"version": 1}),
        ("user:host", "room_words.set", {"words": 1, "on_match": "hold", "version": 1}),
    ]


def test_the_command_sets_prints_and_removes_it(nodes, room, tmp_path):
    (file := tmp_path / "words.txt").write_text("spoiler\r\nending\r\n", encoding="utf-16")
    assert nodes[0].cli("words", "room", room, file, "--action", "hold") == f"{room}: 2 words, hold\n"
    assert nodes[0].cli("words", "room", room) == "spoiler\nending\n"
    assert nodes[0].cli("words", "room", room, "--remove") == f"{room}: no list\n"


def test_lists_are_bounded_for_each_user_and_for_the_site(start_node):
    node = start_node(plugins__settings={"words": {"room_lists": 3, "room_lists_per_user": 2}})

    def statuses(*attempts):
        return [put(node, room, ["spoiler"], host).status_code for host, room in attempts]

    assert statuses(("ana", "a"), ("ana", "b"), ("ana", "c"), ("ana", "a")) == [200, 200, 409, 200]
    assert statuses(("bo", "c"), ("bo", "d")) == [200, 409]
    node.api.delete("/v1/rooms/a/words").raise_for_status()
    assert statuses(("ana", "d")) == [200]


def test_a_list_outlives_a_restart_with_an_emptied_store(start_redis, start_node, user):
    store = start_redis()
    node = start_node(store__url=store.url)
    put(node, "show", ["spoiler"], action="reject").raise_for_status()
    node.kill()
    store.client.flushall()
    assert fate(node.start(), user, "show", "spoiler") == "blocked_word"


async def test_only_the_lists_used_last_stay_built(monkeypatch):
    class Site:
        def ledger(self, name):
            return self

        async def get(self, key, confirm):
            self.value = b'{"words":["%s"],"action":"mask","maker":"","version":1}' % key[-1].encode()
            return self

    monkeypatch.setattr(room_lists, "MAX_BUILT_BYTES", 2 * (room_lists.BYTES_PER_LIST + 100))
    lists = RoomLists(Site())
    a, b, _, _ = [await lists.in_force(room) for room in "abac"]
    assert await lists.in_force("a") is a
    assert await lists.in_force("b") is not b
