"""Workers, stores and databases coming and going."""

import json
import signal
from types import SimpleNamespace

import pytest
import redis

from hubbub_plugins.timeline.cursors import Cursor
from hubbub_plugins.timeline.settings import Settings
from hubbub_plugins.timeline.sql.outboxes import Post
from hubbub_plugins.timeline.store.shards import SHARDS, key_of
from hubbub_plugins.timeline.timelines import Timelines
from tests.harness import DEFAULTS, run_cli, wait_until
from tests.stores import ClusterStore

from .helpers import (
    WorkerProcess,
    appends,
    call,
    follow,
    inbox,
    is_drained,
    open_node,
    post,
    texts,
    timeline_settings,
)


def test_beside_an_embedded_store_a_killed_workers_fan_out_is_finished_with_no_write_repeated(
    start, start_node
):
    node = start_node(**timeline_settings(mode="write", fan_out=False))
    address = json.loads((node.folder / "hubbub-data/node.json").read_text())["store"]
    store = SimpleNamespace(client=redis.from_url(address, protocol=2))
    fans = [f"fan{number}" for number in range(2000)]
    follow(node, *((fan, "star") for fan in fans))
    wait_until(lambda: node.metric("hubbub_timeline_queued_inboxes") == len(fans))
    first = start(WorkerProcess, node)
    wait_until(lambda: is_drained(node))
    first.signal(signal.SIGSTOP)
    ids = [post(node, "star", str(number)) for number in range(15)]
    early = inbox(node, "fan1", limit=5)
    assert texts(early) == list("01234")
    status = call(node, "GET", "/v1/timelines")
    assert (status["queued_posts"], status["lag_seconds"] > 0) == (15, True)

    # With some shards in other hands, the worker cannot finish before it is killed.
    leases = [key_of(shard, "lease") for shard in range(SHARDS // 2)]
    store.client.mset(dict.fromkeys(leases, ""))
    first.signal(signal.SIGCONT)
    wait_until(lambda: appends(store))
    first.kill()
    assert appends(store) < len(ids) * len(fans)
    store.client.delete(*leases)
    second = start(WorkerProcess, node)
    wait_until(lambda: is_drained(node))
    assert appends(store) == len(ids) * len(fans)
    assert [each["id"] for each in inbox(node, "fan1", after=early["cursor"])["posts"]] == ids[5:]
    assert call(node, "GET", "/v1/timelines")["lag_seconds"] == 0
    assert second.stop() == 0


def test_on_a_cluster_and_postgresql_through_the_loss_of_the_store(start, start_node, postgres_url):
    cluster = start(ClusterStore)
    node = start_node(store__url=cluster.url, database__url=postgres_url, **timeline_settings(fan_out=False))
    start(WorkerProcess, node)  # the node's own has a low priority, so a busy machine starves it
    fans = [f"Fan-é{number}" for number in range(100)]
    follow(node, *((fan, "star") for fan in fans), mutual=True)
    wait_until(lambda: is_drained(node))
    post(node, "star", "nul \x00", ref="\x00")
    item = {"users": fans, "text": "advert", "score": 1, "seconds": 60}
    node.api.put("/v1/timelines/ranked/advert", json=item).raise_for_status()
    wait_until(lambda: is_drained(node))
    pages = {fan: inbox(node, fan) for fan in fans[::10]}
    assert {tuple(texts(page)) for page in pages.values()} == {("nul \x00", "advert")}
    listed = node.api.get("/v1/timeline/star/followers", params={"limit": 60}).json()
    rest = node.api.get("/v1/timeline/star/followers", params={"after": listed["next"]}).json()
    assert sorted(each["user"] for each in listed["followers"] + rest["followers"]) == sorted(fans)

    masters = [server.client for server in cluster.servers if server.client.role()[0] == b"master"]
    for master in masters:
        master.flushall()
    post(node, "star", "after the loss")
    for fan, page in pages.items():
        assert texts(inbox(node, fan, after=page["cursor"])) == ["after the loss"]
    wait_until(lambda: is_drained(node))
    rebuilt = {key.decode().rpartition(":")[2] for master in masters for key in master.keys("*:inbox:*")}
    assert rebuilt == {*fans, "star"}


async def test_another_databases_inboxes_are_not_believed_and_a_post_needs_no_store(
    start_node, start_redis, tmp_path
):
    store = start_redis()
    async with open_node(store, f"sqlite:///{tmp_path}/old") as plain:
        old = Timelines(plain, Settings())
        await old.follow([("bo", "ana")])
        for _ in range(3):
            await old.posting.publish(Post(user="ana", name="", text="old"))
        cursor = (await old.reading.forward("bo", Cursor.parse("bo"), 9)).cursor
    assert store.client.keys("*:inbox:bo")

    settings = timeline_settings(fan_out=False)
    node = start_node(store__url=store.url, database__url=f"sqlite:///{tmp_path}/new", **settings)
    follow(node, ("bo", "ana"))
    post(node, "stranger", "new")
    page = inbox(node, "bo", after=cursor)
    assert (page["posts"], page["gap"]) == ([], True)

    store.kill()
    post(node, "ana", "with no store")
    for path in ("/v1/timeline/bo/inbox", "/v1/timelines"):
        assert node.api.get(path).status_code == 503
    store.start()
    wait_until(lambda: node.api.get("/readyz").is_success)
    assert texts(inbox(node, "bo", after=page["cursor"])) == ["with no store"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        (timeline_settings() | {"store__url": "redis://127.0.0.1:1"}, "database.url"),
        (timeline_settings(ranker="nowhere"), "no ranker is called 'nowhere'"),
    ],
)
def test_a_bad_config_is_refused_in_one_line(tmp_path, settings, complaint):
    result = run_cli("check", cwd=tmp_path, **DEFAULTS | settings)
    assert result.returncode != 0
    assert complaint in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
