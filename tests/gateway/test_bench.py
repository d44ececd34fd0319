"""`hubbub bench`, at tiny loads."""

import json
import os
import re
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import pairwise

import pytest
from click.testing import CliRunner

from hubbub.bench import framing, shapes
from hubbub.bench.ledger import Ledger, Outcome, account
from hubbub.bench.meter import Schedule
from hubbub.cli import main
from hubbub_protocols.wires import http_chunk, websocket_frame
from tests.harness import API_KEY, HUBBUB, SECRET, children_of, environment, is_running

BRIEF = ["--duration", "0.5", "--rate", "20", "--wait", "60"]
KEYS = {"auth__secret": SECRET, "auth__api_key": API_KEY}


def bench(url, *arguments, **settings):
    env = {f"HUBBUB_{key.upper()}": value for key, value in (KEYS | settings).items()}
    command = ["bench", "--url", url, *BRIEF, *map(str, arguments)]
    return CliRunner().invoke(main, command, env=env, catch_exceptions=False)


def summary_of(url, *arguments):
    result = bench(url, "--json", *arguments)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def causes(summary):
    return {finding["cause"] for finding in summary["findings"]}


@contextmanager
def bench_process(node, *arguments):
    """Entered when its viewers have begun to join."""
    command = [*HUBBUB, "bench", "--url", node.url, "--viewers", "2", *BRIEF, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment(KEYS), text=True, process_group=0, **pipes) as process:
        try:
            assert process.stderr.readline() == "Joining...\n"
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def relay_losing_line(node, number):
    """Makes one line unrecognisable, and keeps its length so that the framing holds."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", node.port)) as upstream, suppress(OSError):
                while True:
                    source = select.select([self.request, upstream], [], [])[0][0]
                    if not (data := source.recv(1 << 20)):
                        return
                    if source is upstream:
                        self.request.sendall(re.sub(rb'("data":\{)"\w(\w+":%d\})' % number, rb'\1"_\2', data))
                    else:
                        upstream.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def test_every_line_is_counted_on_every_transport(node):
    mix = "websocket=2,stream,poll"
    summary = summary_of(node.url, "--viewers", 8, "--rooms", 2, "--mix", mix, "--processes", 2)
    assert summary["lines"]["accepted"] == 10
    assert Ledger(**summary["deliveries"]) == Ledger(possible=40, received=40)
    received = {name: each["received"] for name, each in summary["transports"].items()}
    assert received == {"websocket": 20, "stream": 10, "poll": 10}
    assert all(each["bytes_down"] > 50 * each["received"] for each in summary["transports"].values())
    assert summary["transports"]["poll"]["bytes_up"] > summary["transports"]["stream"]["bytes_up"] == 0
    assert None not in summary["all"]["latency_ms"].values()
    assert summary["load"]["first_room"].startswith("bench-")


def test_an_evening_owes_each_line_to_its_own_room(node):
    summary = summary_of(node.url, "--evening", "--viewers", 30, "--rooms", 12, "--processes", 2)
    shape = shapes.evening(viewers=30, rooms=12, lines=10)
    owed = sum(map(shape.seats.count, shape.line_rooms))
    assert Ledger(**summary["deliveries"]) == Ledger(possible=owed, received=owed)
    assert (summary["load"]["senders"], summary["rooms"]["most_viewers"]) == (200, shape.seats.count(0))


def test_an_evenings_rooms_and_their_lines_follow_zipfs_law():
    shape = shapes.evening(viewers=20_000, rooms=100, lines=20_000)
    for counts in (Counter(shape.seats), Counter(shape.line_rooms)):
        assert [counts[rank - 1] * rank for rank in (1, 2, 5, 10)] == pytest.approx([3856] * 4, rel=0.15)


def test_an_evenings_lines_come_at_random_and_keep_their_rate():
    schedule = Schedule(None, 100, shapes.evening(viewers=1, rooms=1, lines=2000).beats)
    gaps = [later - earlier for earlier, later in pairwise(map(schedule.due, range(4001)))]
    assert (min(gaps) >= 0, sum(gaps)) == (True, pytest.approx(40))
    assert sum(gap > 0.01 for gap in gaps) / len(gaps) == pytest.approx(0.37, abs=0.03)  # as for Poisson


def test_a_chat_file_is_replayed_and_the_report_is_printed_and_drawn(node, room, tmp_path):
    lines = ["今天的比赛真是太精彩了", "主播你好，我是新来的观众"]
    (tmp_path / "chat.txt").write_text("\r\n\r\n".join(lines), "gbk")
    files = ["--chat", tmp_path / "chat.txt", "--plot", tmp_path / "plot.svg"]
    result = bench(node.url, "--viewers", 2, "--room", room, *files)
    assert "20 possible, 20 received, 0 lost" in result.stdout
    assert sorted(event["text"] for event in node.history(room)) == sorted(lines * 5)
    assert "Deliveries a second" in (tmp_path / "plot.svg").read_text()


def test_planted_loss_is_reported(node):
    with relay_losing_line(node, 3) as url:
        for wait in (0, 3, 30):  # all of it is spent, so only a slow machine gets the longer ones
            summary = summary_of(url, "--viewers", 2, "--wait", wait)
            if summary["lines"]["accepted"] == 10 and summary["deliveries"]["received"] >= 18:
                break
    assert Ledger(**summary["deliveries"]) == Ledger(possible=20, received=18, lost=2)
    assert "loss" in causes(summary)


def test_the_nodes_limits_are_named_and_are_not_taken_for_loss(start_node):
    node = start_node(
        limits__sends_per_second=40,
        limits__connections_per_address=5,
        rooms__viewer_rate=5,
        rooms__bucket_size=2,
    )
    summary = summary_of(node.url, "--viewers", 6, "--senders", 1, "--rate", 2000)
    assert summary["joins"]["viewers"] + summary["joins"]["failed"]["too_many_connections"] == 6
    assert summary["deliveries"]["lost"] == summary["deliveries"]["extra"] == 0
    assert causes(summary) >= {
        "limits.sends_per_second",
        "limits.connections_per_address",
        "rooms.viewer_rate",
        "rooms.bucket_size",
    }


def test_a_starved_generator_is_reported(node):
    with bench_process(node, "--json") as process:
        [generator] = children_of(process.pid)
        with suppress(ProcessLookupError):
            while process.poll() is None:
                os.kill(generator, signal.SIGSTOP)
                time.sleep(0.1)
                os.kill(generator, signal.SIGCONT)
                time.sleep(0.02)
        assert "generator" in causes(json.loads(process.communicate()[0]))


def test_ctrl_c_leaves_no_traceback_and_no_process(node):
    with bench_process(node, "--duration", "60") as process:
        assert process.stderr.readline() == "Sending...\n"
        [generator] = children_of(process.pid)
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate()[1].strip() == "Aborted!"
    assert not is_running(generator)


def test_a_wrong_secret_is_one_line(node):
    result = bench(node.url, auth__secret="another-secret-of-more-than-32-bytes")
    assert result.exit_code == 1
    assert "auth.secret" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "option",
    ["--rate=nan", "--viewers=0", "--rooms=501", "--mix=poll=0", "--mix=fax", "--room=?", "--plot=a.txt"],
)
def test_a_bad_option_is_named(node, option):
    result = bench(node.url, option)
    assert result.exit_code != 0
    assert option.partition("=")[0] in result.stderr.splitlines()[-1]


def test_other_commands_do_not_import_the_generator():
    check = "import sys, hubbub.cli; sys.exit('hubbub.bench' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_each_kind_of_shortfall_has_its_own_count():
    outcomes = {
        Outcome("r", 0, received=4, skipped=2, gap=False, disconnected=False): 2,
        Outcome("r", 0, received=5, skipped=0, gap=True, disconnected=False): 1,
        Outcome("r", 1, received=4, skipped=0, gap=False, disconnected=False): 1,
        Outcome("r", 1, received=1, skipped=0, gap=False, disconnected=True): 1,
        Outcome("r", 1, received=2, skipped=0, gap=False, disconnected=False): 1,
    }
    assert account(outcomes, {"r": 10}) == Ledger(
        possible=60, received=20, skipped=4, other_buckets=30, gap=1, disconnected=3, lost=2
    )


@pytest.mark.parametrize(
    ("split", "wire"),
    [
        (framing.split_websocket, websocket_frame(1, b"<a>") + websocket_frame(1, b"<b>" + b" " * 200)),
        (framing.split_chunked_events, http_chunk(b"data: <a>\n\ndata: <") + http_chunk(b"b>\n\n")),
    ],
    ids=["websocket", "stream"],
)
def test_frames_come_whole_wherever_a_read_ends(split, wire):
    for cut in range(len(wire)):
        first = split(wire[:cut])
        second = split(first.rest + wire[cut:])
        assert re.findall(rb"<.>", first.payload + b"|" + second.payload) == [b"<a>", b"<b>"]
        assert second.rest == b""
