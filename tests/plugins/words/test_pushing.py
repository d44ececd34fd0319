import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from hubbub_plugins.filters.words import lexicon
from tests.harness import run_cli, wait_until
from tests.viewers import line, post


@pytest.fixture
def push(tmp_path):
    def push(node, name, words, *flags):
        (tmp_path / "list.txt").write_text(words)
        return node.cli("words", "push", name, tmp_path / "list.txt", *flags)

    return push


def outcome(node, text, room="show", ref=None):
    receipt = post(node, node.token("ana", roles=["host"], rooms=["*"]), line(room, text, ref))
    return receipt.get("text", receipt["status"])


def test_a_push_reaches_every_node_and_replaces_the_old_version(start_node, start_redis, push):
    url = start_redis().url
    first, second = start_node(store__url=url), start_node(store__url=url)
    wait_until(lambda: len(first.api.get("/v1/words").json()["nodes"]) == 2)
    with ThreadPoolExecutor() as pool:
        pushing = pool.submit(push, first, "bad", "scam")
        second.signal(signal.SIGSTOP)  # as slow as one that has its table of languages to build
        wait_until(lambda: outcome(first, "a scam") == "a ****")
        wait([pushing], 0.5)
        is_waiting = not pushing.done() or len(first.api.get("/v1/words").json()["nodes"]) == 1
        second.signal(signal.SIGCONT)
    assert is_waiting
    assert "bad version 1: 1 word, mask in every room" in pushing.result()
    wait_until(lambda: outcome(second, "a scam") == "a ****")
    assert "version 2" in push(second, "bad", "赌博")
    wait_until(lambda: outcome(first, "scam 赌博") == "scam **")
    assert outcome(start_node(store__url=url), "赌博") == "**"
    first.cli("words", "remove", "bad")
    wait_until(lambda: outcome(second, "赌博") == "赌博")
    assert second.cli("words", "list") == ""


def test_actions_and_scopes(start_node, push):
    node = start_node(auth__api_key="the-local-node-s-key")
    assert outcome(node, "spam", ref="early") == "spam"
    push(node, "masked", "darn")
    push(node, "fine", "darn socks", "--action", "allow")
    push(node, "refused", "spam", "--action", "reject")
    push(node, "held", "doubt", "--action", "hold", "--room", "strict")
    push(node, "noted", "odd", "--action", "flag")
    assert outcome(node, "darn, darn socks") == "****, darn socks"
    assert outcome(node, "darn spam") == "rejected"
    assert outcome(node, "spam", ref="early") == "spam"
    assert (outcome(node, "doubt"), outcome(node, "doubt", "strict")) == ("doubt", "held")
    assert outcome(node, "odd darn") == "odd ****"
    assert "flagged_word" in node.log


def test_an_emptied_store_erases_no_list(start_node, start_redis, push):
    store = start_redis()
    node = start_node(store__url=store.url)
    push(node, "bad", "scam")
    node.stop()
    store.client.flushall()
    assert outcome(node.start(), "scam") == "****"
    assert outcome(start_node(store__url=store.url), "scam") == "****"
    assert "version 2" in push(node, "bad", "fraud")


def test_a_bad_push_leaves_the_old_list(start_node, push, tmp_path):
    node = start_node()
    push(node, "bad", "scam")
    (tmp_path / "corrupt.txt").write_bytes(b"one\ntwo\x00\x01\x02\nthree\n")
    result = run_cli("words", "push", "bad", tmp_path / "corrupt.txt", cwd=node.folder, **node.settings)
    assert result.returncode == 1
    assert "line 2" in result.stderr
    for body in (
        {},
        {"words": ["a", "b\0"]},
        {"words": ["a"], "format": 2},
        {"words": [5]},
        {"words": ["a"], "action": "shrug"},
        {"words": ["a"], "room": "a b"},
    ):
        assert node.api.put("/v1/words/bad", json=body).status_code == 400
    assert outcome(node, "scam") == "****"


def test_names_and_data_are_screened_too(node, push, room):
    push(node, "rude", "scam\nass", "--room", room, "--category", "fraud")
    data = {"color": "#a55", "reply": {"to": ["s.c.a.m", 5]}}
    post(node, node.token("ana", name="Sc4m King"), line(room, "hello", data=data))
    (event,) = node.history(room)
    assert (event["name"], event["text"]) == ("**** King", "hello")
    assert event["data"] == {"color": "#a55", "reply": {"to": ["*******", 5]}}
    assert node.metric('hubbub_rule_hits_total{category="fraud"') == 1
    node.api.patch("/v1/words/rude", json={"action": "reject"}).raise_for_status()
    assert post(node, node.token("bo", name="scam"), line(room, "hello"))["reason"] == "blocked_name"
    assert post(node, node.token("bo"), line(room, "hello", data=data))["reason"] == "blocked_word"


def test_a_line_that_was_clean_is_judged_again_after_a_push(node, room):
    for words, expected in ((["other"], "fine day"), (["day"], "fine ***")):
        node.api.put("/v1/words/again", json={"words": words, "room": room}).raise_for_status()
        assert outcome(node, "fine day", room) == expected
        assert outcome(node, "fine day", "elsewhere") == "fine day"


def test_a_list_on_trial_only_counts(node, push, room):
    push(node, "maybe", "赌博", "--room", room, "--action", "reject", "--trial", "--pinyin")
    assert [outcome(node, text, room) for text in ("赌博", "dubo", "hi")] == ["赌博", "dubo", "hi"]
    assert "on trial; 2 hits" in node.cli("words", "list")
    node.cli("words", "trial", "maybe", "off")
    assert outcome(node, "dubo", room) == "rejected"


def test_single_words_and_rollback(node, push, room):
    push(node, "edited", "one\ntwo", "--room", room)
    assert "version 2: 3 words" in node.cli("words", "add", "edited", "three", "one")
    assert "version 3: 2 words" in node.cli("words", "drop", "edited", "ONE")
    assert outcome(node, "one two three", room) == "one *** *****"
    assert node.api.post("/v1/words/edited/changes", json={"remove": ["nine"]}).status_code == 404
    assert "version 1 as edited version 4" in node.cli("words", "rollback", "edited", "1")
    assert outcome(node, "one two three", room) == "*** *** three"
    assert node.cli("words", "show", "edited", "--version", "3") == "two\nthree\n"
    node.api.delete("/v1/words/edited").raise_for_status()
    assert node.api.post("/v1/words/edited/rollback").json()["restored"] == 4
    assert re.findall(r"version (\d+)", node.cli("words", "versions", "edited")) == list("64321")


def test_only_the_last_fifty_versions_are_kept(node, room):
    for number in range(52):
        node.api.put("/v1/words/busy", json={"words": [f"w{number}"], "room": room}).raise_for_status()
    kept = node.api.get("/v1/words/busy/versions").json()["versions"]
    assert [each["version"] for each in kept] == list(range(52, 2, -1))
    assert node.api.post("/v1/words/busy/rollback", json={"version": 2}).status_code == 404


def test_changes_on_two_nodes_lose_nothing_and_each_node_shows_its_version(start_node, start_redis):
    store = start_redis()
    nodes = [start_node(store__url=store.url) for _ in range(2)]
    nodes[0].api.put("/v1/words/bad", json={"words": ["first"]}).raise_for_status()

    def add(number):
        return nodes[number % 2].api.post("/v1/words/bad/changes", json={"add": [f"word{number}"]})

    with ThreadPoolExecutor(4) as pool:
        assert {response.status_code for response in pool.map(add, range(16))} == {200}

    def reports():
        return nodes[0].api.get("/v1/words").json()["nodes"]

    wait_until(lambda: [report["versions"] for report in reports()] == [{"bad": 17}] * 2)
    assert len(nodes[1].api.get("/v1/words/bad").json()["words"]) == 17

    def write_unannounced(document, number):
        with store.client.pipeline() as both:
            both.hset("hb1:{values:words}:values", "bad", document)
            both.hset("hb1:{values:words}:versions", "bad", f"{time.time_ns() // 1000} {number}").execute()

    write_unannounced('{"words":["missed"]}', 18)
    wait_until(lambda: all(outcome(node, "missed") == "******" for node in nodes))
    write_unannounced('{"words":["cut sh', 19)
    wait_until(lambda: all("truncated" in report["refused"].get("bad", "") for report in reports()))
    assert outcome(nodes[0], "missed") == "******"

    nodes[0].stop()
    store.kill()
    nodes[0].settings["store__startup_wait"] = 0
    assert nodes[0].start().api.get("/v1/words/bad").json()["words"] == ["missed"]


def test_a_mask_does_not_hide_a_line_from_the_patterns(node, room):
    node.api.put("/v1/words/ads", json={"words": ["qq"], "room": room}).raise_for_status()
    node.api.put(
        "/v1/patterns/ids", json={"ready": ["qq"], "action": "reject", "room": room}
    ).raise_for_status()
    assert [outcome(node, text, room) for text in ("加QQ 283746591", "QQ好用")] == ["rejected", "**好用"]


def options_of(node, name):
    stored = next(each for each in node.api.get("/v1/words").json()["lists"] if each["name"] == name)
    return [stored[option] for option in ("action", "room", "category", "trial", "anywhere", "pinyin")]


@pytest.mark.parametrize("action", ["reject", "allow"])
def test_a_push_keeps_the_options_that_it_does_not_give(node, push, room, action):
    push(node, room, "one", "--action", action, "--room", room, "--category", "c", "--trial", "--anywhere")
    push(node, room, "two")
    assert options_of(node, room) == [action, room, "c", True, True, False]
    assert node.cli("words", "show", room) == "two\n"


def test_a_push_can_clear_each_option(node, push, room):
    push(node, room, "zzyzx", "--room", room, "--category", "c", "--trial", "--anywhere", "--pinyin")
    push(node, room, "zzyzx", "--room", "", "--category", "", "--no-trial", "--no-anywhere", "--no-pinyin")
    assert options_of(node, room) == ["mask", None, "", False, False, False]
    node.cli("words", "remove", room)


def test_a_push_of_patterns_keeps_their_options(node, room, tmp_path):
    (file := tmp_path / "patterns.txt").write_text("x{3}y")
    options = "--action", "reject", "--room", room, "--field", "name", "--ready", "qq", "--exact", "--trial"
    node.cli("patterns", "push", room, file, *options)
    first = node.api.get(f"/v1/patterns/{room}").json()
    node.cli("patterns", "push", room, file)
    assert node.api.get(f"/v1/patterns/{room}").json() == first
    node.cli("patterns", "push", room, file, "--no-ready", "--no-exact")
    assert node.api.get(f"/v1/patterns/{room}").json() == first | {"ready": [], "exact": False}


def test_a_dry_run_shows_what_a_list_would_hit_and_stores_nothing(node, push, room):
    for text in ("first class", "hello", "a \x1b[2J pass"):
        outcome(node, text, room)
    shown = push(node, room, "*ass*", "--room", room, "--dry-run")
    assert "'dass' (de)" in shown
    assert "2 of 3 recent lines" in shown
    assert f"{room}: 'first class', by '*ass*'" in shown
    assert "\x1b" not in shown
    assert node.api.get(f"/v1/words/{room}").status_code == 404


def reach(node, **draft):
    return node.api.post("/v1/word-reach", json={"draft": draft}).raise_for_status().json()


def test_the_reach_leaves_out_what_is_allowed(node, push, room):
    push(node, room, "dass", "--action", "allow", "--room", room)
    outcome(node, "dass", room)
    found = reach(node, words=["*dass*"], room=room)
    assert "dass" not in [each["word"] for each in found["words"]]
    assert (found["lines_read"], found["lines_hit"]) == (1, 0)


def test_the_reach_shows_no_deleted_or_private_line(start_node):
    node = start_node()
    sent = [post(node, node.token(user), line("show", f"scam {user}"))["id"] for user in ("a", "b", "c")]
    assert post(node, node.token("d"), line("@d", "scam d"))["status"] == "accepted"
    node.api.delete(f"/v1/rooms/show/events/{sent[0]}").raise_for_status()
    node.api.post("/v1/users/b/purge", json={"room": "show"}).raise_for_status()
    assert [each["text"] for each in reach(node, words=["scam"])["lines"]] == ["scam c"]
    assert reach(node, words=["scam"], room="@d")["lines"] == []


def test_a_wildcard_for_nearly_everything_is_refused_on_every_route(node, room):
    address = f"/v1/words/{room}"
    node.api.put(address, json={"words": ["scam*"], "room": room}).raise_for_status()
    for method, path, body in (
        ("PUT", address, {"words": ["a*"]}),
        ("PATCH", address, {"words": ["a*"]}),
        ("POST", f"{address}/changes", {"add": ["a*"]}),
        ("POST", "/v1/word-reach", {"draft": {"words": ["a*"]}}),
    ):
        response = node.api.request(method, path, json=body)
        assert (response.status_code, "`a*` would match" in response.text) == (400, True)
    assert outcome(node, "a scammer", room) == "a *******"


def test_a_list_that_was_stored_with_such_a_wildcard_opens_and_can_be_changed(start_node, start_redis):
    store = start_redis()
    document = '{"format":1,"words":["a*","*","scam"],"action":"mask","room":null,"pinyin":false}'
    store.client.hset("hb1:{values:words}:values", "old", document)
    store.client.hset("hb1:{values:words}:versions", "old", f"{time.time_ns() // 1000} 1")
    node = start_node(store__url=store.url)
    assert outcome(node, "an a* scam") == "an ** ****"
    assert "4 words" in node.cli("words", "add", "old", "fraud")


def test_a_list_on_trial_cannot_use_up_the_work_of_the_others(node, room):
    node.api.put(f"/v1/words/a{room}", json={"words": ["ok"], "room": room, "trial": True}).raise_for_status()
    node.api.put(f"/v1/words/b{room}", json={"words": ["sik"], "room": room}).raise_for_status()
    assert outcome(node, "ok " * 600 + "sık", room).endswith("ok sık")


def test_lists_that_overlap_leave_a_long_ordinary_line_alone(node, room):
    for name in "abc":
        node.api.put(f"/v1/words/{room}-{name}", json={"words": ["sik"], "room": room}).raise_for_status()
    text = " ".join(f"sık {number}" for number in range(200, 300))
    assert outcome(node, text, room) == text


def test_a_node_takes_no_line_while_it_builds_the_table_for_a_stored_list(start_node, tmp_path, monkeypatch):
    node = start_node()
    node.api.put("/v1/words/bad", json={"words": ["scam"]}).raise_for_status()
    node.stop()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    assert outcome(node.start(), "a scam") == "a ****"
    assert lexicon.cache_path().exists()
