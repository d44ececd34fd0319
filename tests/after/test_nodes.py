"""Filters after publishing, on real nodes."""

import json
import os
import signal
from contextlib import ExitStack

import pytest

from hubbub.intake.after.follower import PAGE
from hubbub.testing import run_node
from tests.harness import Node, Redis, run_cli, wait_until
from tests.moderation.helpers import call, get, send, texts, traced
from tests.stores import ClusterStore, restrict

from .conftest import Service


def judged(node, room):
    wait_until(lambda: not any(node.room(room)["unjudged"].values()), 60)


def publish(node, room, lines):
    events = [{"kind": "chat", "user": f"user-{index}", "text": text} for index, text in enumerate(lines)]
    return node.api.post(f"/v1/rooms/{room}/events", json=events).raise_for_status().json()["ids"]


def reported(node, room, count):
    lines = wait_until(
        lambda: len(found := get(node, f"/v1/rooms/{room}/reports")["reports"]) >= count and found
    )
    return {line["text"]: [(each["source"], each["reason"]) for each in line["reports"]] for line in lines}


def audited(node, room, action):
    return [entry for entry in get(node, "/v1/audit", room=room)["entries"] if entry["action"] == action]


@pytest.fixture(scope="module", params=[Redis, ClusterStore])
def store(request, tmp_path_factory):
    """Its URL is for a user with the manual's ACL."""
    with ExitStack() as stack:
        stack.callback((store := request.param(tmp_path_factory.mktemp("store"))).kill)
        servers = getattr(store.start(), "servers", [store])
        [user] = set(map(restrict, servers))
        store.restricted_url = store.url.replace("//", f"//{user}")
        yield store
        assert [entry for server in servers for entry in server.client.acl_log()] == []


@pytest.fixture(scope="module")
def cluster(store, tmp_path_factory):
    """The last test to use it kills a node."""
    with ExitStack() as stack:
        stack.callback((service := Service()).kill)
        settings = {"store__url": store.restricted_url, "filters": [service.listing(concurrency=4)]}
        nodes = [Node(tmp_path_factory.mktemp("node"), **settings) for _ in range(3)]
        for node in nodes:
            stack.callback(node.kill)
            node.start()
        yield service, nodes
        assert not [node.log for node in nodes if '"level": "error"' in node.log]


def test_each_line_is_judged_once_for_the_cluster(cluster, room):
    service, nodes = cluster
    lines = [f"allow {room} {number}" for number in range(60)]
    for number, text in enumerate(lines):
        send(nodes[number % 3], f"user-{number}", f"{room}-{number % 2}", text)
    for number in range(2):
        judged(nodes[0], f"{room}-{number}")
    assert service.counts(f" {room} ") == dict.fromkeys(lines, 1)


def test_a_rejected_line_is_deleted_audited_and_traced(cluster, room):
    _, nodes = cluster
    receipt = send(nodes[0], room, room, "reject this", ref="c1")
    send(nodes[1], "bo", room, "allow this")
    judged(nodes[2], room)
    assert (receipt["status"], texts(nodes[2], room)) == ("accepted", ["allow this"])
    [entry] = audited(nodes[1], room, "line.delete")
    details = {"id": receipt["id"], "user": room, "reason": "rude"}
    assert (entry["actor"], entry["details"]) == ("plugin:webhook", details)
    traced(nodes[0], 2, user=room, ref="c1")
    story = nodes[0].cli("trace", "--id", receipt["id"])
    assert "  webhook: reject rude\n  deleted after it was published\n" in story


def test_what_a_filter_deleted_is_no_training_data(cluster, room):
    _, nodes = cluster
    [line_id] = publish(nodes[0], room, ["reject this"])
    judged(nodes[0], room)
    nodes[0].cli("delete", room, line_id)
    assert nodes[0].cli("held", "export", "--room", room) == ""


def test_other_verdicts_report_the_line_and_leave_it(cluster, room):
    _, nodes = cluster
    publish(nodes[0], room, lines := ["rewrite nothing", "hold it", "flag it", "rewrite it"])
    judged(nodes[0], room)
    assert reported(nodes[1], room, 3) == {
        "hold it": [("webhook", "rude")],
        "flag it": [("webhook", "rude")],
        "rewrite it": [("webhook", "rewrite")],
    }
    assert texts(nodes[2], room) == lines


def test_a_killed_node_skips_no_line(cluster, room):
    service, nodes = cluster
    publish(nodes[0], room, lines := [f"wait {number}" for number in range(30)])
    wait_until(lambda: len(service.counts("wait")) == 4)
    [victim] = (node for node in nodes if service.asked[-1][1] in node.log)
    assert victim.metric("hubbub_after_under_way") == 4
    victim.kill()
    service.release.set()
    survivor = next(node for node in nodes if node is not victim)
    judged(survivor, room)
    assert texts(survivor, room) == []
    assert service.counts("wait") == {text: 1 + (number < 4) for number, text in enumerate(lines)}
    assert len(audited(survivor, room, "line.delete")) == 30


def test_an_outage_deletes_nothing_and_its_lines_are_judged_when_it_ends(start_node, service, room):
    service.is_down = True
    node = start_node(filters=[service.listing()])
    assert {send(node, "ana", room, text)["status"] for text in ("allow me", "reject me")} == {"accepted"}
    wait_until(lambda: service.counts()["reject me"] > 1 and node.metric("hubbub_after_lag_seconds") > 0)
    assert (texts(node, room), node.room(room)["unjudged"]) == (["allow me", "reject me"], {"webhook": 2})
    service.is_down = False
    judged(node, room)
    assert texts(node, room) == ["allow me"]


def test_a_line_that_is_given_up_is_reported(start_node, service, room):
    node = start_node(filters=[service.listing(patience=0)])
    publish(node, room, ["nonsense", "reject me"])
    assert reported(node, room, 1) == {"nonsense": [("webhook", "filter_error")]}
    judged(node, room)
    assert texts(node, room) == ["nonsense"]


def test_a_line_that_keeps_failing_holds_up_none_beyond_its_page(start_node, service, room):
    node = start_node(filters=[service.listing()])
    publish(node, room, ["nonsense"])
    for _ in range(PAGE // 50):
        notices = [{"kind": "custom", "name": "gift", "data": {}}] * 50
        node.api.post(f"/v1/rooms/{room}/events", json=notices).raise_for_status()
    publish(node, room, ["allow me"])
    assert wait_until(lambda: service.counts("allow")) == {"allow me": 1}


def test_each_line_is_judged_once_while_its_rooms_slot_moves(start, start_node, service):
    store = start(ClusterStore)
    node = start_node(store__url=store.url, filters=[service.listing()])
    publish(node, "show", lines := ["reject before"])
    judged(node, "show")
    target = next(master for master in store.masters if master is not store.owner_of("show")[1])
    for stage in store.move_room("show", target):
        lines += (new := [f"allow {stage}", f"reject {stage}"])
        publish(node, "show", new)
        judged(node, "show")
    assert service.counts() == dict.fromkeys(lines, 1)
    assert texts(node, "show") == [text for text in lines if text.startswith("allow")]
    assert node.metric("hubbub_after_gaps_total") == 0


def test_a_store_that_forgets_when_the_filter_began_is_reminded(start_redis, start_node, service):
    """Or a younger node's start would stand, and the lines that wait from before it would be passed over."""
    store, key = start_redis(), "hb1:{after:webhook}:since"
    start_node(store__url=store.url, filters=[service.listing()])
    since = wait_until(lambda: store.client.get(key))
    store.client.incrby(key, 10**6)
    wait_until(lambda: store.client.get(key) == since)


def test_lines_that_the_log_drops_unjudged_are_said(start_node, service, room):
    node = start_node(filters=[service.listing()], rooms__log_size=10)
    publish(node, room, ["wait"])
    wait_until(service.counts)
    publish(node, room, [f"allow {number}" for number in range(40)])
    service.release.set()
    [gap] = wait_until(lambda: audited(node, room, "filter.gap"))
    judged(node, room)
    assert gap["details"]["missed"] == node.metric("hubbub_after_missed_total") == 30
    assert len(service.counts("allow")) == 10


def test_an_emptied_store_is_said_and_judging_goes_on(start_redis, start_node, service, room):
    store = start_redis()
    node = start_node(store__url=store.url, filters=[service.listing()])
    publish(node, room, ["allow before"])
    judged(node, room)
    store.client.flushall()
    wait_until(lambda: node.metric("hubbub_after_gaps_total"))
    wait_until(lambda: send(node, "ana", room, "reject after")["status"] == "accepted")
    judged(node, room)
    assert texts(node, room) == []


def test_a_node_without_one_keeps_nothing_and_a_new_one_leaves_old_lines(
    start_redis, start_node, service, room
):
    store = start_redis()
    plain = start_node(store__url=store.url)
    publish(plain, room, ["reject old"])
    assert "hubbub_after" not in plain.api.get("/metrics").text
    assert store.client.keys("*after*") == []
    node = start_node(store__url=store.url, filters=[service.listing()])
    publish(plain, room, ["reject new"])
    wait_until(service.counts)
    judged(node, room)
    assert (texts(node, room), service.counts()) == (["reject old"], {"reject new": 1})


def test_a_bypassed_filter_is_not_asked(start_node, service, room):
    node = start_node(filters=[service.listing()])
    call(node, "PATCH", "/v1/switches", bypass=["webhook"])
    publish(node, room, ["reject me"])
    judged(node, room)
    assert (texts(node, room), service.asked) == (["reject me"], [])


WORKER = """
import os, pathlib, time
from hubbub import Reject, Traits, hookimpl

@hookimpl
def filter_traits():
    return Traits(after_publishing=True)

@hookimpl
def make_filter(settings):
    def check(message):
        if not (file := pathlib.Path(settings["file"])).exists():
            file.write_text(str(os.getpid()))
            time.sleep(600)
        return Reject("no") if "bad" in message.text else None

    return check
"""


def test_a_killed_worker_skips_no_line(tmp_path):
    (tmp_path / "slow.py").write_text(WORKER)
    file = tmp_path / "pid"
    listing = {"use": "slow", "worker": True, "processes": 1, "deadline": 600, "settings": {"file": file}}
    with run_node(plugins={"folder": tmp_path}, filters=[listing]) as node:
        assert [node.send("show", text)["status"] for text in ("bad", "good")] == ["accepted"] * 2
        with pytest.raises(TimeoutError):
            node.wait_until_judged("show", 0)
        os.kill(int(wait_until(lambda: file.exists() and file.read_text())), signal.SIGKILL)
        node.wait_until_judged("show")
        assert [event["text"] for event in node.history("show") if "text" in event] == ["good"]


def test_a_replay_counts_what_would_be_deleted_and_reported(tmp_path):
    (tmp_path / "chat.txt").write_text("reject\nflag\nhold\nhello\n")
    filters = [{"use": "moody", "when": "after"}]
    report = json.loads(run_cli("filters", "try", "chat.txt", "--json", cwd=tmp_path, filters=filters).stdout)
    assert {what: count for what, count in report["outcomes"].items() if count} == {
        "accepted": 1,
        "deleted": 1,
        "reported": 2,
    }
    assert report["filters"][-1]["when"] == "after"


def test_a_key_for_after_is_refused_on_a_filter_that_runs_before(tmp_path):
    result = run_cli("check", cwd=tmp_path, filters=[{"use": "moody", "concurrency": 2}])
    assert 'filters[0]: `concurrency` needs when = "after"' in result.stderr
