"""Whole nodes, killed and stalled."""

import os
import signal
import subprocess
import sys

from tests.harness import run_cli, wait_until

from .archived import ArchivingNode, chat


def test_nothing_is_lost_or_doubled_when_nodes_and_their_consumers_are_killed(
    start, start_redis, database_url
):
    settings = {"store__url": start_redis().url, "database__url": database_url}
    first, second = (start(ArchivingNode, **settings) for _ in range(2))
    sent = []

    def say(*nodes):
        for node in nodes * 5:
            sent.extend(texts := [str(len(sent) + number) for number in range(100)])
            node.post("show", *map(chat, texts))

    say(first, second)
    wait_until(lambda: first.texts("show"))
    for node in (first, second):
        consumer = node.consumer()
        say(node)
        # The node's note of these lines dies with it.
        os.kill(consumer, signal.SIGKILL)
        node.kill()
    first.start()
    wait_until(lambda: len(first.texts("show")) >= len(sent))
    assert first.texts("show") == sent
    assert first.api.get("/v1/archive").json()["gaps"] == []


def test_an_archive_that_falls_behind_says_so_everywhere(start):
    node = start(ArchivingNode, rooms__log_size=10)
    node.post("show", chat("before"))
    node.wait_for("show", "before")
    os.kill(consumer := node.consumer(), signal.SIGSTOP)
    try:
        node.post("show", *(chat(str(number)) for number in range(30)))
        wait_until(lambda: "1 room waiting" in node.danmaku("status").stdout)
    finally:
        os.kill(consumer, signal.SIGCONT)
    node.wait_for("show", "before", *map(str, range(19, 30)))

    assert node.page("show")["gap"]
    assert "gap" not in node.page("show", to=1000)
    assert "Gap in show: 19 events" in node.danmaku("status").stdout
    assert "has a gap" in node.danmaku("export", "show").stderr
    wait_until(lambda: "the archive fell behind the log" in node.log)
    wait_until(lambda: node.metric("hubbub_archive_gaps_total") == 1)


def test_chat_goes_on_while_the_database_is_down_and_the_archive_catches_up(start, start_redis, tmp_path):
    (in_the_way := tmp_path / "database").mkdir()
    node = start(ArchivingNode, store__url=start_redis().url, database__url=f"sqlite:///{in_the_way}")
    assert node.send("show", "meanwhile")["status"] == "accepted"
    assert node.api.get("/v1/archive/show").json()["error"] == "database_unavailable"
    wait_until(lambda: "the archive has to wait" in node.log)
    in_the_way.rmdir()
    node.wait_for("show", "meanwhile")


def test_with_no_database_the_archive_is_off_and_the_adapters_are_not(start, start_redis):
    node = start(ArchivingNode, store__url=start_redis().url)
    assert "the chat archive is off" in node.log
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
