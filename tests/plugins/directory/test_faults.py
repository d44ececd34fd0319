import json
import socket
import sqlite3
from contextlib import closing

from tests.harness import free_port, wait_until

from .driver import ON_ONE_WORKER, SETTINGS, ok, update

pytestmark = ON_ONE_WORKER


def with_directory(**settings):
    return {"plugins__enable": ["directory"], "plugins__settings": {"directory": SETTINGS | settings}}


def alias_of(driver):
    return f"/hubbub-v1_{driver.index}_*"


def check_dead_letter(driver, mend):
    answer = driver.write(update("a", n=1), update("broken", 5, n=2), update("c", n=3))
    assert (answer["dead"], answer["pending"]) == (1, 0)
    assert driver.rows("SELECT _id FROM $t WHERE n > 0") == [("a",), ("c",)]
    assert driver.cli("dead", "$t", driver.profile, "--replay").stdout == "1 queued again\n"
    assert driver.flush()["dead"] == 1
    letter = json.loads(driver.cli("dead", "$t", driver.profile).stdout)
    assert letter["update"] == update("broken", 5, n=2)
    mend()
    driver.cli("dead", "$t", driver.profile, "--replay")
    assert driver.flush()["dead"] == 0
    assert driver.rows("SELECT n FROM $t WHERE n > 0") == [(1,), (2,), (3,)]
    assert driver.queue()["bytes"] == 0
    return letter["reason"]


def test_an_item_that_opensearch_rejects_is_a_dead_letter_and_the_rest_are_written(remote, opensearch):
    remote.declare(n="number")
    remote.write(update("first", n=0))
    (name,) = opensearch.http.get(alias_of(remote)).json()
    ok(opensearch.http.put(f"/{name}/_doc/broken", json={"id": "broken", "ranks": 7}))
    reason = check_dead_letter(remote, lambda: ok(opensearch.http.delete(f"/{name}/_doc/broken")))
    assert "script_exception" in reason


def test_a_row_that_sqlite_rejects_is_a_dead_letter_and_the_rest_are_written(embedded):
    embedded.declare(n="number")
    embedded.write(update("first", n=0))
    file = embedded.node.folder / "hubbub-data/plugins/directory/index-v1.sqlite"
    with closing(sqlite3.connect(file, isolation_level=None)) as database:
        listing = "SELECT name FROM sqlite_master WHERE name GLOB ?"
        (table,) = database.execute(listing, [f"v1_{embedded.index}_*"]).fetchone()
        veto = "WHEN new.id = 'broken' BEGIN SELECT RAISE(ABORT, 'vetoed'); END"
        database.execute(f"CREATE TRIGGER veto BEFORE INSERT ON {table} {veto}")
        assert "vetoed" in check_dead_letter(embedded, lambda: database.execute("DROP TRIGGER veto"))


def test_items_that_fail_for_now_are_kept_and_hold_up_no_other_index(remote, drive, opensearch):
    other = drive(remote.node)
    for driver in (remote, other):
        driver.declare(remote.profile, n="number")
    remote.write(update("a", n=1))
    ok(opensearch.http.put(f"{alias_of(remote)}/_settings", json={"index.blocks.write": True}))
    remote.write(update("b", n=2), wait=False)
    assert "cluster_block" in wait_until(lambda: remote.queue()["problem"])
    other.write(update("c", n=3), source=remote.profile)
    ok(opensearch.http.put(f"{alias_of(remote)}/_settings", json={"index.blocks.write": False}))
    assert remote.flush()["problem"] is None
    assert remote.everything() == [("a", 1), ("b", 2)]


def test_a_bulk_that_is_too_large_for_the_engine_is_split(remote):
    names = [f"f{number}" for number in range(11)]
    remote.declare(**dict.fromkeys(names, "keyword"))
    too_large = update("too large", **dict.fromkeys(names, "x" * 30_000))
    answer = remote.write(*(update(f"d{number}", f0="x" * 30_000) for number in range(20)), too_large)
    assert (answer["written"], answer["dead"]) == (20, 1)


def test_a_silent_engine_then_a_dead_one_and_a_killed_node_lose_nothing(
    start_node, start_redis, drive, opensearch
):
    store = start_redis()
    with socket.create_server(("127.0.0.1", free_port())) as silent:
        url = f"http://ana:hunter2@127.0.0.1:{silent.getsockname()[1]}"
        first = start_node(store__url=store.url, **with_directory(engine_url=url, query_timeout=1))
        driver = drive(first)
        driver.declare(n="number")
        driver.write(*(update(f"d{number}", n=number) for number in range(300)), wait=False)
        wait_until(lambda: driver.ask("SELECT * FROM $t").json()["error"] == "query_timeout", 60)
        assert driver.queue()["pending"] == 300
    assert "cannot be reached" in wait_until(lambda: driver.queue()["problem"])
    wait_until(lambda: driver.ask("SELECT * FROM $t").json()["error"] == "engine_unavailable")
    first.kill()
    assert "hunter2" not in first.log
    for lease in store.client.keys("hb1:{directory}:lease:*"):
        assert store.client.ttl(lease) != -1
        store.client.pexpire(lease, 1)  # rather than wait for it
    driver.node = start_node(store__url=store.url, **with_directory(engine_url=opensearch.url))
    driver.flush()
    assert driver.rows("SELECT COUNT(*), MAX(n) FROM $t") == [(300, 299)]


def test_nodes_share_one_embedded_index_which_outlives_the_store_and_can_move(start_node, start_redis, drive):
    store = start_redis()
    home, other = (start_node(store__url=store.url, **with_directory(slow_query=30)) for _ in range(2))
    driver = drive(other)
    driver.declare(n="number")
    driver.write(update("a", n=1))
    store.client.flushall()
    driver.write(update("b", n=2))
    assert driver.everything() == [("a", 1), ("b", 2)]
    assert "loss" not in driver.queue()
    assert ok(other.api.get("/v1/directory/slow"))["queries"] == []
    assert not list(other.folder.rglob("index-v1.sqlite"))
    home.stop()
    driver.write(update("c", n=3), wait=False)
    driver.cli("adopt", "--yes")
    driver.flush()
    assert driver.everything() == [("c", 3)]
    assert driver.queue()["loss"]
