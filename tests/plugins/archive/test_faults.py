"""Whole nodes, killed and stalled."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from hubbub.kit import store_key
from tests.harness import Redis, run_cli, wait_until

from .archived import ArchivingNode, chat

LOG_SIZE = 500


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """With SQLite, in a folder that a test can take away."""
    folder = tmp_path_factory.mktemp("faults")
    store = Redis(folder / "store").start()
    settings = {"store__url": store.url, "database__url": f"sqlite:///{folder}/sql/file"}
    shared = ArchivingNode(folder, rooms__log_size=LOG_SIZE, **settings).start()
    yield shared
    shared.kill()
    store.kill()


def say(node, room, first, last):
    for start in range(first, last, 50):
        node.post(room, *(chat(str(number)) for number in range(start, min(last, start + 50))))


def kill_in_mid_speech(node, room, first, last):
    """The node's note of the last lines dies with it."""
    consumer = node.consumer()
    say(node, room, first, last)
    os.kill(consumer, signal.SIGKILL)
    node.kill()


def test_a_killed_node_serves_chat_while_its_database_is_down_and_then_catches_up(node, room):
    say(node, room, 0, 100)
    wait_until(lambda: node.texts(room))
    kill_in_mid_speech(node, room, 100, 400)
    away = (node.folder / "sql").rename(node.folder / "away")
    (node.folder / "sql").touch()
    node.start()
    assert node.send(f"{room}-other", "meanwhile")["status"] == "accepted"
    assert node.api.get(f"/v1/archive/{room}").json()["error"] == "database_unavailable"
    wait_until(lambda: "the archive has to wait" in node.log)
    (node.folder / "sql").unlink()
    away.rename(node.folder / "sql")
    node.wait_for(room, *map(str, range(400)))
    node.wait_for(f"{room}-other", "meanwhile")
    assert "gap" not in node.page(room)


def test_a_node_that_survives_archives_what_a_killed_one_left(request, tmp_path, start_redis, postgres_url):
    store = start_redis()
    first, second = (
        ArchivingNode(tmp_path / x, store__url=store.url, database__url=postgres_url) for x in "ab"
    )
    with ThreadPoolExecutor() as threads:  # so they also race to migrate
        for node in (first, second):
            request.addfinalizer(node.kill)
        list(threads.map(ArchivingNode.start, (first, second)))
    for turn, node in enumerate([first, second] * 4):
        say(node, "show", turn * 50, turn * 50 + 50)
    wait_until(lambda: second.texts("show"))
    kill_in_mid_speech(first, "show", 400, 600)
    store.client.delete(store_key("archive:all", "scanned"))  # rather than wait for its turn
    second.wait_for("show", *map(str, range(600)))
    assert second.api.get("/v1/archive").json()["gaps"] == []


def test_an_archive_that_falls_behind_says_so_everywhere(node, room):
    node.post(room, chat("before"))
    node.wait_for(room, "before")
    os.kill(consumer := node.consumer(), signal.SIGSTOP)
    try:
        say(node, room, 0, LOG_SIZE + 20)
        wait_until(lambda: " waiting, for up to" in node.danmaku("status").stdout)
        wait_until(lambda: node.metric("hubbub_archive_lag_seconds") > 1)
    finally:
        os.kill(consumer, signal.SIGCONT)
    wait_until(lambda: node.metric("hubbub_archive_lag_seconds") == 0)
    node.wait_for(room, "before", *map(str, range(19, LOG_SIZE + 20)))

    assert node.page(room)["gap"]
    assert "gap" not in node.page(room, to=1000)
    assert f"Gap in {room}: 19 events" in node.danmaku("status").stdout
    assert "has a gap" in node.danmaku("export", room).stderr
    wait_until(lambda: "the archive fell behind the log" in node.log)
    wait_until(lambda: node.metric("hubbub_archive_gaps_total") == 1)


def test_the_adapters_are_served_with_the_archive_off(start, start_redis):
    node = start(ArchivingNode, store__url=start_redis().url, rooms__archive=False)
    assert "this node has no archive" in node.danmaku("export", "show", fails=True).stderr
    assert node.anyone.get("/danmaku/dplayer.js").status_code == 200


def test_a_bad_setting_stops_the_start(tmp_path):
    (tmp_path / "gateway.toml").write_text("[plugins.settings.archive]\nretention = -1")
    assert "retention" in run_cli("check", cwd=tmp_path).stderr


def test_loading_the_plugins_imports_nothing_heavy():
    program = "import sys, hubbub_plugins.archive.danmaku as d; d.commands(); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert {"sqlalchemy", "alembic", "tinycss2", "quart", "rich.progress"}.isdisjoint(loaded.split())


@pytest.fixture
def own_node(start, tmp_path, start_redis):
    """A node whose store the test may harm. The archive has taken note of that store."""
    store = start_redis()
    node = start(ArchivingNode, store__url=store.url, database__url=f"sqlite:///{tmp_path}/file")
    node.store = store
    node.post("show", chat("before"))
    node.wait_for("show", "before")
    with closing(sqlite3.connect(tmp_path / "file")) as database:
        wait_until(lambda: database.execute("SELECT 1 FROM archive_positions WHERE room = '*'").fetchall())
    return node


def restart_store(node):
    node.store.kill()
    node.store.start()
    wait_until(lambda: node.send("elsewhere", "hi")["status"] == "accepted")


def test_a_room_that_was_lost_whole_before_it_was_archived_is_a_gap(own_node):
    assert "gap" not in own_node.page("unseen")
    os.kill(consumer := own_node.consumer(), signal.SIGSTOP)
    try:
        own_node.post("unseen", chat("lost"))
        restart_store(own_node)
    finally:
        os.kill(consumer, signal.SIGCONT)
    wait_until(lambda: own_node.page("unseen").get("gap"))
    # The room's own gap may be written first.
    wait_until(lambda: "Gap in any room" in own_node.danmaku("status").stdout)


def test_lines_are_archived_after_a_store_whose_clock_was_ahead_restarts_empty(own_node):
    # Stamps only grow, so one entry from an hour ahead dates the next ones as such a clock would.
    [(last, fields)] = own_node.store.client.xrevrange(key := "hb1:{room:show}:log", count=1)
    offset, stamp = map(int, last.split(b"-"))
    own_node.store.client.xadd(key, fields | {b"r": "{}"}, id=f"{offset + 1}-{stamp + 3600 * 10**6}")
    own_node.post("show", chat("ahead"))
    own_node.wait_for("show", "before", "ahead")
    restart_store(own_node)
    own_node.post("show", chat("after"))
    wait_until(lambda: sorted(own_node.texts("show")) == ["after", "ahead", "before"])


def test_a_deletion_that_only_the_database_knows_of_is_made_again(own_node):
    [rude] = own_node.post("show", chat("rude"))
    own_node.wait_for("show", "before", "rude")
    own_node.store.client.save()
    own_node.api.delete(f"/v1/rooms/show/events/{rude}").raise_for_status()
    own_node.wait_for("show", "before")
    own_node.kill()
    own_node.store.kill()
    shutil.rmtree(own_node.folder / "hubbub-data")
    own_node.store.start()
    assert "rude" in str(own_node.store.client.xrange("hb1:{room:show}:log"))
    own_node.start()
    wait_until(lambda: [event["text"] for event in own_node.history("show") if "text" in event] == ["before"])
    assert own_node.texts("show") == ["before"]
