import pytest
from click.testing import CliRunner

from hubbub_plugins.filters.spam.cli import spam
from tests.harness import API_KEY, Node, Redis, wait_until
from tests.viewers import line, post

from .samples import AD, CLEAN, FRAUD


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    store = Redis(tmp_path_factory.mktemp("store"))
    first = Node(tmp_path_factory.mktemp("first"), store__url=store.url)
    strict = {"spam": {"exempt_privileged": False}}
    second = Node(tmp_path_factory.mktemp("second"), store__url=store.url, plugins__settings=strict)
    try:
        store.start()
        yield first.start(), second.start()
    finally:
        for process in (second, first, store):
            process.kill()


@pytest.fixture
def first(nodes):
    yield nodes[0]
    nodes[0].api.delete("/v1/spam/chat")
    wait_until(lambda: not nodes[1].api.get("/v1/spam").json()["lists"])


@pytest.fixture
def run(first, model_file, monkeypatch):
    monkeypatch.chdir(model_file.parent)

    def run(arguments, exit_code=0):
        result = CliRunner().invoke(
            spam, arguments, env={"HUBBUB_URL": first.url, "HUBBUB_AUTH__API_KEY": API_KEY}
        )
        assert result.exit_code == exit_code, result.output
        return result.output

    return run


def status(node, text, room="show", **claims):
    return post(node, node.token("ana", **claims), line(room, text))["status"]


def hits(node):
    return node.api.get("/v1/spam").json()["lists"][0]["hits"]


def test_a_new_model_only_flags(first, run):
    assert "by default: flag from 0.99" in run("push chat model.json")
    assert [status(first, text) for text in (CLEAN, "buy cheap followers at our shop")] == ["accepted"] * 2
    assert hits(first) == 1
    assert '"event": "flagged"' in first.log


def test_thresholds_by_room_and_category_reach_every_node(nodes, run):
    run("push chat model.json --hold 0.8")
    run("threshold chat --category fraud --reject 0.8")
    assert "ad in market: off" in run("threshold chat --room market --category ad --off")
    wait_until(
        lambda: nodes[1].api.get("/v1/spam").json()["lists"] and status(nodes[1], AD, "market") == "accepted"
    )
    for node in nodes:
        assert [status(node, text) for text in (CLEAN, AD, FRAUD)] == ["accepted", "held", "rejected"]
        assert [status(node, text, "market") for text in (AD, FRAUD)] == ["accepted", "rejected"]
    assert [status(node, FRAUD, roles=["host"], rooms=["*"]) for node in nodes] == ["accepted", "rejected"]
    run("threshold chat --room market --category ad --clear")
    assert status(nodes[0], AD, "market") == "held"
    run("rollback chat")
    assert status(nodes[0], AD, "market") == "accepted"


def test_a_retrained_model_keeps_its_room_and_thresholds(first, run):
    run("push chat model.json --room show --reject 0.8")
    assert "reject from 0.8" in run("push chat model.json")
    assert [status(first, AD, room) for room in ("show", "other")] == ["rejected", "accepted"]
    run("push chat model.json --room ''")
    assert status(first, AD, "other") == "rejected"


def test_a_trial_only_counts(first, run):
    run("push chat model.json --trial --reject 0.8")
    assert (status(first, AD), hits(first)) == ("accepted", 1)
    run("trial chat off")
    assert status(first, AD) == "rejected"


def test_a_bad_change_leaves_the_old_model(first, run, fields):
    run("push chat model.json --reject 0.8")
    refused = first.api.put("/v1/spam/chat", json=fields | {"evidence": [{"a": [1]}]})
    assert (refused.status_code, "evidence" in refused.json()["message"]) == (400, True)
    assert "categories are ad, fraud" in run("threshold chat --category eggs --hold 0.5", 1)
    assert "hold" in run("threshold chat --hold nan", 1)
    assert "either" in run("threshold chat --room show", 1)
    assert "no threshold" in run("threshold chat --room show --clear", 1)
    assert "not_found" in run("threshold other --hold 0.5", 1)
    assert "any spam in any room: reject from 0.8" in run("threshold chat")
    assert status(first, AD) == "rejected"
