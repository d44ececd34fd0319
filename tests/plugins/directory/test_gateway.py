"""What needs the store at hand: the gateway's own fields, other plugins' feed, budgets and old tables."""

import json
import sqlite3
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

from hubbub_plugins.directory.model.layout import Index
from hubbub_plugins.directory.store.rates import charge, must_give_way
from tests.harness import Node, wait_until

from .driver import SETTINGS, Driver, put_layout, update

pytestmark = pytest.mark.xdist_group("directory-gateway")


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, store):
    own = {"gateway_index": "streamers", "gateway_rooms": "(.+)-show", "query_timeout": 3}
    settings = {"plugins__enable": ["directory"], "plugins__settings": {"directory": SETTINGS | own}}
    node = Node(tmp_path_factory.mktemp("node"), store__url=store.url, **settings).start()
    yield node
    node.kill()
    assert '"level": "error"' not in node.log, node.log


def found(driver, sql):
    return [tuple(row.values()) for row in driver.ask(sql).json().get("rows", [])]


def test_the_gateway_writes_viewers_chat_rate_and_health(gateway, store):
    driver = Driver(gateway, "streamers")

    def announce(state):
        message = json.dumps({"room": "ana-show", "state": state, "at": 1, "changed": True, "user": "ana"})
        store.client.execute_command("SPUBLISH", "hb1:{topic:video.state}:messages", message)
        return found(driver, f"SELECT _id, live, stream_host FROM $t WHERE stream_health = '{state}'")

    def chat():
        token = {"Authorization": f"Bearer {gateway.token('bo')}"}
        for room in ("ana-show", "lobby"):
            gateway.api.post("/v1/send", json={"op": "send", "room": room, "text": "hi"}, headers=token)
        return found(driver, "SELECT _id FROM $t WHERE chat_rate > 0")

    guest = {"Authorization": ""}
    with gateway.api.stream("GET", "/v1/stream?room=ana-show", headers=guest):
        assert wait_until(lambda: found(driver, "SELECT _id, live FROM $t WHERE viewers = 1")) == [
            ("ana", False)
        ]
        assert wait_until(chat) == [("ana",)]
        assert wait_until(lambda: announce("frozen")) == [("ana", True, "ana")]
        assert wait_until(lambda: announce("ended")) == [("ana", False, "ana")]
    wait_until(lambda: found(driver, "SELECT _id FROM $t WHERE chat_rate = 0 AND viewers = 0"))


def test_the_feed_declares_fields_and_its_bad_items_stop_nothing(gateway, store):
    driver = Driver(gateway, "works")

    def feed(id_, version, **others):
        item = {"index": "works", "source": "catalog", "id": id_, "version": version, **others}
        store.client.xadd("hb1:{feed:directory}:items", {"j": json.dumps(item)})

    feed("w1", 2, fields={"title": "银河", "year": 2001, "sites": ["a", "b"], "later": None})
    wait_until(lambda: found(driver, "SELECT _id FROM $t"))
    store.client.xadd("hb1:{feed:directory}:items", {"j": "{not JSON"})
    feed("w1", 1, fields={"title": "stale"})
    feed("w2", 1, fields={"year": "unknown"})
    feed("w3", 1, fields={"title": "deleted"})
    feed("w3", 2, deleted=True)
    feed("w4", 1, fields={"title": 1984, "later": True})
    wait_until(lambda: found(driver, "SELECT _id FROM $t WHERE later"))
    rows = wait_until(lambda: found(driver, "SELECT _id, * FROM $t"))
    assert rows == [("w1", "银河", 2001, '["a","b"]', None), ("w4", "1984", None, None, True)]
    assert "`year`" in driver.cli("dead", "works", "catalog").stdout
    wait_until(lambda: gateway.metric("hubbub_directory_dead_letters") == 1)
    assert driver.cli("dead", "works", "catalog", "--discard").stdout == "1 discarded\n"
    assert driver.queue("catalog")["bytes"] == 0


@pytest.fixture
def scripts(store):
    async def script(source, keys, arguments):
        return store.client.eval(source, len(keys), *(f"apart:{key}" for key in keys), *arguments)

    return SimpleNamespace(script=script)


async def test_a_flood_gives_way_only_once_another_source_writes_beside_it(scripts):
    turns = [("quiet", False), ("flood", True), ("flood", False), ("flood", True), ("quiet", False)]
    for source, is_behind in turns:
        assert not await must_give_way(scripts, source, is_behind=is_behind)
    assert await must_give_way(scripts, "flood", is_behind=True)
    assert not await must_give_way(scripts, "quiet", is_behind=True)


async def test_a_source_within_its_share_of_an_indexs_limit_does_not_wait_for_a_flood(scripts):
    index = Index("limited", "uid", "table", sources=["flood", "trickle"], rate=10)
    spend = partial(charge, scripts, index)
    assert await spend("flood", 0, 10_000) == pytest.approx(1000, abs=0.01)
    assert await spend("trickle", 0, 1) == pytest.approx(0.2, abs=0.01)
    assert await spend("trickle", 0, 20_000) == pytest.approx(3000, abs=60)


def test_a_rebuild_drops_the_old_table_once_no_query_can_be_using_it(gateway, store):
    driver = Driver(gateway, "rebuilt")
    driver.declare(name="text")
    driver.write({"id": "a", "fields": {"name": "Ana"}})
    before = json.loads(store.client.hget("hb1:{directory}:layout", "json"))["indexes"]["rebuilt"][
        "table_name"
    ]
    assert driver.cli("rebuild", "$t").stdout == "Rebuilt rebuilt\n"

    def tables():
        with closing(sqlite3.connect(next(gateway.folder.rglob("index-v1.sqlite")))) as database:
            return str(database.execute("SELECT name FROM sqlite_master").fetchall())

    wait_until(lambda: before not in tables())
    assert wait_until(lambda: found(driver, "SELECT _id FROM $t WHERE MATCH(name) AGAINST('ana')")) == [
        ("a",)
    ]


def test_a_table_of_the_last_release_is_given_its_sort_keys(gateway, store):
    driver = Driver(gateway, "older")
    driver.declare(name="keyword")
    driver.write(update("1", name="ZeratoR"), update("2", name="aceu"))
    gateway.stop()
    layout = json.loads(store.client.hget("hb1:{directory}:layout", "json"))
    index = layout["indexes"]["older"]
    with closing(sqlite3.connect(next(gateway.folder.rglob("index-v1.sqlite")))) as database, database:
        database.execute("DELETE FROM births WHERE name = ?", [index["table_name"]])
        for added in ("id_order", "f1_order"):
            database.execute(f"ALTER TABLE {index['table_name']} DROP COLUMN {added}")
    for added in ("format", "next_format", "births", "streamed", "losses"):
        del index[added]
    put_layout(store, layout)
    gateway.start()
    sql = "SELECT name FROM $t ORDER BY NATURAL_SORT_KEY(name)"
    wait_until(lambda: driver.rows(sql) == [("aceu",), ("ZeratoR",)])
    assert "loss" not in driver.queue()


def test_the_loss_of_the_embedded_engines_file_is_noticed_with_no_query(gateway):
    driver = Driver(gateway, "deleted")
    driver.declare(n="number")
    driver.write(update("a", n=1))
    for file in list(gateway.folder.rglob("index-v1.sqlite*")):
        file.unlink()
    wait_until(lambda: driver.queue().get("loss"))
    driver.write(update("b", n=2))
    assert driver.everything() == [("b", 2)]
