"""What the directory says and mends when the plugins' stream or the engine has lost something."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.harness import Node, wait_until

from .driver import LAYOUT, ON_ONE_WORKER, SETTINGS, Driver, ok, put_layout, update

pytestmark = ON_ONE_WORKER
STREAM = "hb1:{feed:directory}:items"
FEED_LEASE = "hb1:{directory}:lease:feed"


@pytest.fixture(scope="module")
def site(tmp_path_factory, store, opensearch):
    """It runs the catalogue too."""
    folder = tmp_path_factory.mktemp("site")
    node = Node(
        folder,
        store__url=store.url,
        database__url=f"sqlite:///{folder}/shared.sqlite3",
        plugins__enable=["catalog", "directory"],
        plugins__settings={"directory": SETTINGS | {"engine_url": opensearch.url, "engine_prefix": "site"}},
    ).start()
    yield node
    node.kill()
    assert '"level": "error"' not in node.log, node.log


def write_films(site, *rows):
    ok(site.api.post("/v1/catalog/rows", json=[{"site": "films", **row} for row in rows]))
    wait_until(lambda: not any(each["waiting"] for each in ok(site.api.get("/v1/catalog"))["actions"]))


def is_whole_with(driver, sql, expected):
    answer = driver.ask(sql).json()
    return "incomplete" not in answer and [tuple(row.values()) for row in answer.get("rows", [])] == expected


def test_what_the_catalogue_sent_while_the_directory_was_away_is_sent_again(site, store):
    videos, sql = Driver(site, "videos"), "SELECT title FROM $t WHERE url LIKE 'away%' ORDER BY url"
    write_films(site, {"url": "away1", "title": "Old"}, {"url": "away2", "title": "Removed"})
    wait_until(lambda: is_whole_with(videos, sql, [("Old",), ("Removed",)]))
    store.client.set(FEED_LEASE, "a node that hangs")
    write_films(site, {"url": "away1", "title": "New"}, {"url": "away2", "removed": True})
    write_films(site, {"url": "away3", "title": "Last"})
    store.client.xtrim(STREAM, 1, approximate=False)
    store.client.delete(FEED_LEASE)
    wait_until(lambda: is_whole_with(videos, sql, [("New",), ("Last",)]))
    assert "a reader fell behind its stream" in site.log
    wait_until(lambda: "a source has sent everything again" in site.log)


def test_the_catalogue_and_the_gateway_refill_what_the_engine_lost(site, opensearch):
    videos, rooms = Driver(site, "videos"), Driver(site, "rooms")
    write_films(site, {"url": "lost", "title": "Salt Road"})

    def is_filled():
        has_film = is_whole_with(videos, "SELECT title FROM $t WHERE url = 'lost'", [("Salt Road",)])
        return has_film and is_whole_with(rooms, "SELECT _id FROM $t WHERE viewers = 1", [("lobby",)])

    with site.api.stream("GET", "/v1/stream?room=lobby", headers={"Authorization": ""}):
        wait_until(is_filled)
        ok(opensearch.http.delete("/site-*"))
        wait_until(is_filled)
    assert site.log.count("the engine has lost an index's data") == 2


def test_a_rebuild_whose_new_table_is_lost_starts_again(site, store, opensearch):
    driver = Driver(site, "half")
    driver.declare(n="number")
    driver.write(update("a", n=1), update("b", n=2))
    layout = json.loads(store.client.hget(LAYOUT, "json"))
    index = layout["indexes"]["half"]
    index["next_table_name"], index["next_format"] = "v1_half_lost", 2
    index["births"]["v1_half_lost"] = "of a table that had the first document"
    store.client.hset("hb1:{directory}:rebuild:v1_half_lost", "after", "a")
    put_layout(store, layout)
    wait_until(lambda: not driver.describe()["rebuild"])
    assert is_whole_with(driver, "SELECT _id FROM $t", [("a",), ("b",)])


def test_a_lost_index_is_called_incomplete_until_its_source_has_repaired_it(each, request, tmp_path):
    each.declare(name="keyword")
    each.write(update("A a", name="A a"))
    if each.node is request.getfixturevalue("sqlite_node"):
        with closing(sqlite3.connect(next(each.node.folder.rglob("index-v1.sqlite")))) as database:
            listing = f"SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'v1_{each.index}_*'"
            database.execute(f"DROP TABLE {database.execute(listing).fetchone()[0]}")
    else:
        ok(request.getfixturevalue("opensearch").http.delete(f"/hubbub-v1_{each.index}_*"))
    each.write(update("B b", name="B b"))
    answer = ok(each.ask("SELECT _id FROM $t WHERE name IN ('A a', 'B b')"))
    assert (answer["rows"], answer["incomplete"]) == ([{"_id": "B b"}], [each.profile])
    assert f"lacks some data from {each.profile}" in each.cli("sql", "SELECT * FROM $t").stderr
    assert f"--source {each.profile} --repair" in each.cli("status").stdout

    (file := tmp_path / "all.csv").write_text("name\nA a\nB b\n")
    command = ["reconcile", "$t", file, "--id", "name", "--source", each.profile]
    each.cli(*command)
    assert each.queue()["loss"]["cause"] == "the engine lost its data"
    each.cli(*command, "--repair")
    assert is_whole_with(each, "SELECT _id FROM $t", [("A a",), ("B b",)])
