"""Workers, stores and databases coming and going."""

import signal

import pytest

from hubbub_plugins.timeline.shards import SHARDS, key_of
from tests.harness import DEFAULTS, run_cli, wait_until
from tests.stores import ClusterStore

from .helpers import WorkerProcess, appends, follow, inbox, is_drained, post, texts, timeline_settings


def test_a_killed_workers_fan_out_is_finished_by_others_with_no_write_repeated(
    start, start_node, start_redis, tmp_path
):
    store, fans = start_redis(), [f"fan{number}" for number in range(10_000)]
    settings = timeline_settings(mode="write", fan_out=False)
    node = start_node(store__url=store.url, database__url=f"sqlite:///{tmp_path}/db", **settings)
    follow(node, *((fan, "star") for fan in fans))
    first = start(WorkerProcess, node)
    wait_until(lambda: is_drained(node))
    first.signal(signal.SIGSTOP)
    ids = [post(node, "star", str(number)) for number in range(15)]
    early = inbox(node, "fan1", limit=5)
    assert texts(early) == list("01234")

    first.signal(signal.SIGCONT)
    wait_until(lambda: appends(store))
    first.kill()
    assert appends(store) < len(ids) * len(fans)
    others = [start(WorkerProcess, node) for _ in range(2)]
    wait_until(lambda: is_drained(node))
    assert appends(store) == len(ids) * len(fans)
    assert [each["id"] for each in inbox(node, "fan1", after=early["cursor"])["posts"]] == ids[5:]
    assert others[0].stop() == 0

    store.kill()
    post(node, "star", "with no store")
    assert node.api.get("/v1/timeline/fan1/inbox").status_code == 503
    store.start()
    wait_until(lambda: node.api.get("/readyz").is_success)
    assert texts(inbox(node, "fan1", after=early["cursor"]))[-2:] == ["14", "with no store"]


def test_on_a_cluster_and_postgresql_through_the_loss_of_the_store(start, start_node, postgres_url):
    cluster = start(ClusterStore)
    node = start_node(store__url=cluster.url, database__url=postgres_url, **timeline_settings())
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
    wait_until(lambda: sum(len(master.keys("*:inbox:*")) for master in masters) == 101)


def test_inboxes_left_by_another_database_are_not_believed(start_node, start_redis, tmp_path):
    store, cursor = start_redis(), ""
    for name, author, count in [("old", "ana", 3), ("new", "stranger", 1)]:
        settings = timeline_settings(fan_out=False)
        node = start_node(store__url=store.url, database__url=f"sqlite:///{tmp_path}/{name}", **settings)
        follow(node, ("bo", "ana"))
        for _ in range(count):
            post(node, author, name)
        page = inbox(node, "bo", after=cursor)
        cursor = page["cursor"]
        node.kill()
    assert any(store.client.exists(key_of(shard, "inbox:bo")) for shard in range(SHARDS))
    assert (page["posts"], page["gap"]) == ([], True)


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
