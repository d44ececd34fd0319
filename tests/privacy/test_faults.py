"""An erasure outlasts a plugin that fails, a node that dies or is away, and a store that goes back."""

import json
import time

import msgspec
import pytest

from hubbub.store.deeds import Entry
from tests.harness import Node, Redis, run_cli, wait_until
from tests.moderation.helpers import call, get, send, texts

from .searching import erase, export, in_files, in_store, path_of

PLUGIN = """
import trio
from hubbub import UserData, hookimpl

@hookimpl
def user_data(node):
    async def order(user):
        return await node.store.call("GET", f"hb1:{{fickle}}:{user}")

    async def export(user):
        if (mood := await order(user)) == b"fail":
            raise LookupError("words that only the log may have")
        while mood == b"endless":
            await node.store.call("INCR", "hb1:{fickle}:records")
            yield {"kind": "padding", "text": "x" * 10_000}

    async def erase(erasure):
        count = "#!lua flags=allow-oom\\nredis.call('INCR', KEYS[1])"
        await node.store.script(count, [f"hb1:{{fickle}}:tries:{erasure.user}"], [])
        if await order(erasure.user) == b"fail":
            raise LookupError("words that only the log may have")
        while await order(erasure.user) == b"hang":
            await trio.sleep(0.05)
        return {}

    return UserData(export, erase)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """It has no database, so the audit log is only in the store."""
    folder = tmp_path_factory.mktemp("cluster")
    (folder / "fickle.py").write_text(PLUGIN)
    store = Redis(folder / "store").start()
    settings = {"store__url": store.url, "plugins__folder": folder, "plugins__enable": ["fickle"]}
    nodes = [Node(folder / name, **settings) for name in "ab"]
    try:
        call(nodes[0].start(), "PUT", "/v1/words/doubts", words=["doubt"], action="hold")
        nodes[1].start()
        yield store, *nodes
    finally:
        for process in (*nodes, store):
            process.kill()


def status_of(node, user):
    return node.api.get(f"{path_of(user)}/erasure").json()


def test_a_failing_plugin_holds_up_no_other_step_and_is_tried_again(cluster, room):
    store, node, _ = cluster
    send(node, "fay", room, "fay's words")
    store.client.set("hb1:{fickle}:fay", "fail")
    answer = node.api.delete(path_of("fay"))
    assert (answer.status_code, answer.json()["error"]) == (503, "erasure_incomplete")
    assert "plugin fickle: it raised LookupError" in answer.json()["message"]
    assert in_store(store.client, "fay's words", "only the log") == []
    store.client.delete("hb1:{fickle}:fay")
    assert wait_until(lambda: status_of(node, "fay")["done"])
    assert status_of(node, "fay")["erased"]["rooms"]["event"] == 1


def test_an_export_with_a_failing_plugin_says_so(cluster):
    store, node, _ = cluster
    store.client.set("hb1:{fickle}:gil", "fail")
    result = run_cli("user", "export", "gil", cwd=node.folder, **node.settings)
    assert (result.returncode, json.loads(result.stdout.splitlines()[-1])["complete"]) == (1, False)
    assert "incomplete (fickle: it raised LookupError" in result.stderr


def test_an_export_is_made_no_faster_than_it_is_read(cluster):
    store, node, _ = cluster
    store.client.set("hb1:{fickle}:hal", "endless")
    counts = [None]

    def has_stopped():
        time.sleep(0.2)
        counts.append(int(store.client.get("hb1:{fickle}:records") or 0))
        return counts[-1] == counts[-2] != 0

    with node.api.stream("GET", f"{path_of('hal')}/export"):
        wait_until(has_stopped)
    assert counts[-1] < 2000  # which is 20 MB, and more than the kernel's buffers hold


@pytest.mark.parametrize("user", ["..", "a/revocation", "*", "名前 \\ {x}", "chat"])
def test_an_odd_id_erases_that_user_alone(cluster, room, user):
    _, node, _ = cluster
    send(node, user, room, "goes")
    send(node, "a", room, "stays")
    path = path_of(user).replace(".", "%2E")
    assert call(node, "POST", f"{path}/erasure")["erased"]["rooms"]["event"] == 1
    assert texts(node, room) == ["stays"]


def test_a_full_store_can_still_be_erased_from(cluster, room):
    store, node, _ = cluster
    send(node, "ida", room, "ida's words", ref="1")
    call(node, "PUT", "/v1/bans/ida", reason="ida's words")
    wait_until(lambda: get(node, "/v1/trace", user="ida")["lines"])
    store.client.config_set("maxmemory", 1)
    try:
        erase(node, "ida")
    finally:
        store.client.config_set("maxmemory", 0)
    assert in_store(store.client, "ida's words") == []


def test_a_retry_of_an_erased_line_does_not_publish_it_again(cluster, room):
    _, node, _ = cluster
    first = wait_until(lambda: (sent := send(node, "jo", room, "jo's words", ref="1")).get("id") and sent)
    erase(node, "jo")
    assert send(node, "jo", room, "jo's words", ref="1")["id"] == first["id"]
    assert texts(node, room) == []


def test_a_retry_of_an_erased_gift_does_not_publish_it_again(cluster, room):
    store, node, _ = cluster
    gift = {"kind": "custom", "name": "gift", "data": {"user": "pia", "note": "pia's words"}}

    def publish():
        node.api.post(
            f"/v1/rooms/{room}/events", json=gift, headers={"Idempotency-Key": "1"}
        ).raise_for_status()

    publish()
    erase(node, "pia")
    # As if all but the log had been evicted.
    store.client.delete(
        *{*store.client.keys(f"hb1:{{room:{room}}}:*")} - {f"hb1:{{room:{room}}}:log".encode()}
    )
    publish()
    assert in_store(store.client, "pia's words") == []


def test_a_gift_that_names_its_user_by_a_number_is_erased(cluster, room):
    store, node, _ = cluster
    gifts = [{"kind": "custom", "name": "gift", "data": {"user": n, "note": f"from {n}!"}} for n in (42, 421)]
    node.api.post(f"/v1/rooms/{room}/events", json=gifts).raise_for_status()
    assert erase(node, "42")["erased"] == {"rooms": {"event": 1}}
    assert in_store(store.client, "from 42!") == []
    assert in_store(store.client, "from 421!")


def test_a_second_erasure_finds_nothing_and_spares_the_firsts_counts(cluster, room):
    _, node, _ = cluster
    call(node, "PUT", "/v1/bans/quin", room=room, reason="quin's words")
    first = erase(node, "quin")["erased"]
    assert erase(node, "quin")["erased"] == {}
    entries = [each for each in export(node, "quin") if each.get("action") == "user.erased"]
    assert [each["details"]["removed"] for each in entries] == [first, {}]


def test_a_purge_reaches_a_room_whose_note_has_expired(cluster, room):
    store, node, _ = cluster
    day_before_yesterday = int((time.time() - 2 * 86_400) * 1e6)
    for offset, user in enumerate(["other"] * 300 + ["kim"]):
        event = {
            "kind": "chat",
            "id": f"id{offset}",
            "at": 1,
            "data": {"user": "lee"},
            "user": user,
            "text": user,
        }
        fields = {"r": msgspec.json.encode({"e": event}), "w": ""}
        store.client.xadd(f"hb1:{{room:{room}}}:log", fields, f"{offset}-{day_before_yesterday + offset}")
    assert call(node, "POST", "/v1/users/lee/purge") == {"rooms": []}
    assert call(node, "POST", "/v1/users/kim/purge") == {"rooms": [room]}
    assert set(texts(node, room)) == {"other"}


def test_a_store_that_goes_back_is_erased_again_but_for_what_was_said_since(cluster, room):
    store, node, other = cluster
    send(node, "max", room, "max's old words")
    call(node, "POST", f"/v1/rooms/{room}/held/{send(node, 'max', room, 'old words in doubt')['id']}/refuse")
    send(node, "max", room, "old words that wait in doubt")
    wait_until(lambda: len(get(node, "/v1/trace", user="max")["lines"]) == 4)
    store.client.set("hb1:{fickle}:max", "hang")  # which will hold up the repeat
    store.client.save()
    store.client.delete("hb1:{fickle}:max")
    erase(node, "max")
    store.kill()
    store.start()
    try:
        # The node that made the purge puts that back without waiting for the repeat.
        for each in (node, other):
            wait_until(lambda each=each: each.api.get(f"/v1/rooms/{room}/history").is_success)
            wait_until(lambda each=each: texts(each, room) == [])
        assert send(other, "max", room, "max's new words")["status"] == "accepted"
        assert in_store(store.client, "old words")
    finally:
        store.client.delete("hb1:{fickle}:max")
    wait_until(lambda: "user.erased_again" in node.api.get("/v1/audit").text)
    wait_until(lambda: in_store(store.client, "old words") == [])
    assert texts(node, room) == ["max's new words"]
    assert "max's new words" in [each["text"] for each in export(node, "max") if each["kind"] == "trace"]


def test_a_restart_that_loses_nothing_repeats_no_erasure(cluster, room):
    store, node, _ = cluster
    erase(node, "ned")
    store.client.save()
    store.kill()
    store.start()
    wait_until(lambda: send(node, "ned", room)["status"] == "accepted")
    erase(node, "someone-later")
    assert store.client.get("hb1:{fickle}:tries:ned") == b"1"


def test_an_erasure_goes_on_after_its_nodes_are_killed_and_clears_their_folders(cluster, room):
    store, node, away = cluster
    call(node, "PUT", "/v1/bans/oz", room="elsewhere", reason="oz's words")
    send(node, "oz", room, "oz's words")
    wait_until(lambda: in_files(away.folder, "oz's words"))
    away.stop()
    entry = Entry("backend", "held.refuse", room, {"user": "oz", "text": "oz's words"}, at=1)
    unsent = next(away.folder.rglob("ledgers")).parent / "audit" / "unsent"
    unsent.mkdir(parents=True, exist_ok=True)
    (unsent / f"{1:020}-token.v1").write_bytes(msgspec.json.encode(entry))

    store.client.set("hb1:{fickle}:oz", "hang")
    with pytest.raises(Exception, match="timed out"):
        node.api.delete(path_of("oz"), timeout=0.2)
    wait_until(lambda: store.client.get("hb1:{fickle}:tries:oz"))
    node.kill()
    # The dead node's lease and report would only take their time to lapse.
    store.client.delete("hb1:{fickle}:oz", "hb1:{erasures:all}:lease", "hb1:{cluster:all}:nodes")
    node.start()
    wait_until(lambda: status_of(node, "oz").get("done"))
    assert status_of(node, "oz")["erased"]["bans"] == {"reason": 1}

    away.start()
    wait_until(lambda: "held.refuse" in node.api.get("/v1/audit", params={"room": room}).text)
    wait_until(lambda: in_files(away.folder, "oz's words") == [])
    assert in_store(store.client, "oz's words") + in_files(node.folder, "oz's words") == []
