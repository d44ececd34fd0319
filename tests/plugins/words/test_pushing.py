import pytest

from tests.harness import run_cli, wait_until
from tests.viewers import line, post


@pytest.fixture
def push(tmp_path):
    def push(node, name, words, *flags):
        (tmp_path / "list.txt").write_text(words)
        return node.cli("words", "push", name, tmp_path / "list.txt", *flags)

    return push


def outcome(node, text, room="show", ref=None):
    receipt = post(node, node.token("ana", roles=["host"]), line(room, text, ref))
    return receipt.get("text", receipt["status"])


def test_a_push_reaches_every_node_and_replaces_the_old_version(start_node, start_redis, push):
    url = start_redis().url
    first, second = start_node(store__url=url), start_node(store__url=url)
    assert "bad version 1: 1 word, mask in every room" in push(first, "bad", "scam")
    assert outcome(first, "a scam") == "a ****"
    wait_until(lambda: outcome(second, "a scam") == "a ****")
    assert "version 2" in push(second, "bad", "赌博")
    wait_until(lambda: outcome(first, "scam 赌博") == "scam **")
    assert outcome(start_node(store__url=url), "赌博") == "**"
    first.cli("words", "remove", "bad")
    wait_until(lambda: outcome(second, "赌博") == "赌博")
    assert second.cli("words", "list") == ""


def test_actions_and_scopes(start_node, push):
    node = start_node(auth__api_key="local")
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
        {"words": []},
        {"words": [5]},
        {"words": ["a"], "action": "shrug"},
        {"words": ["a"], "room": "a b"},
    ):
        assert node.api.put("/v1/words/bad", json=body).status_code == 400
    assert outcome(node, "scam") == "****"
