"""Engine.IO and Socket.IO by hand: upgrades, relays, recovery and bad input."""

import json
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.harness import ROOT, make_token, wait_until
from tests.viewers import Raw, get

from .clients import QUERY, Poller, Socket, texts_in

pytestmark = pytest.mark.xdist_group("socket.io")


@pytest.mark.parametrize("elsewhere", [False, True])
def test_an_upgrade_under_traffic_has_no_gap_or_duplicate_and_its_polls_are_answered(pair, room, elsewhere):
    poller = Poller(*pair)
    packets, sent, stop = poller.join(room), [], threading.Event()

    def talk():
        began = time.monotonic()
        while not stop.wait(0.005):
            due = [str(number) for number in range(len(sent), int(200 * (time.monotonic() - began)))]
            sent.extend(due)
            pair[1].publish(room, *due)
        pair[1].publish(room, "end")

    with ThreadPoolExecutor() as threads, Socket(pair[elsewhere], poller.sid) as socket:
        talking = threads.submit(talk)
        try:
            packets += poller.poll()
            socket.say("2probe")
            assert socket.packet() == "3probe"
            packets += poller.poll() + poller.poll()
            poller.post(f'427["send",{json.dumps({"room": f"{room}-b", "text": "on its way"})}]')
            count = len(sent)
            wait_until(lambda: len(sent) > count + 10)
            socket.say("5")
            wait_until(lambda: len(sent) > count + 40)
        finally:
            stop.set()
        talking.result()
        while "end" not in texts_in(packets[-1:]):
            packets.append(socket.packet())

        assert texts_in(packets) == [*sent, "end"]
        assert sum(packet.startswith('437[{"type":"receipt","status":"accepted"') for packet in packets) == 1
        assert poller.request("GET").status_code == 400
        sessions = 'hubbub_sessions{transport="socketio"}'
        wait_until(lambda: [node.metric(sessions) for node in pair] == [not elsewhere, elsewhere])


def test_polls_in_a_silent_room_do_not_wait_once_an_upgrade_is_probed_and_go_on_if_it_fails(pair, room):
    poller = Poller(*pair)
    poller.join(room)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(poller.poll)
        with Socket(pair[1], poller.sid) as socket, Socket(pair[0], "0" * 28) as stranger:
            socket.say("2probe")
            assert socket.packet() == "3probe"
            assert (waiting.result(), poller.poll()) == (["6"], ["6"])
            with Socket(pair[0], poller.sid) as second:
                assert second.rest() == stranger.rest() == []
    pair[0].publish(room, "still polling")
    assert wait_until(lambda: texts_in(poller.poll())) == ["still polling"]


def test_a_second_poll_on_another_node_ends_the_session(pair, room):
    poller = Poller(*pair)
    poller.join(room)
    with ThreadPoolExecutor() as threads:
        answers = [threads.submit(poller.request, "GET") for _ in range(2)]
    assert sorted((each.result().status_code, each.result().text[:1]) for each in answers) == [
        (200, "1"),
        (400, "{"),
    ]
    assert poller.request("POST", "3").json()["code"] == 1


def test_the_python_client_is_given_no_more_packets_than_it_takes(node, room):
    poller = Poller(node)
    poller.join(room)
    poller.post(*(f'42{number}["leave",{{"room":"x"}}]' for number in range(40)))
    answers = []
    while sum(map(len, answers)) < 40:
        answers.append(poller.poll(**{"User-Agent": "python-requests/2"}))
    assert max(map(len, answers)) == 16


def test_a_socket_on_a_connection_that_was_used_before_works(node, room):
    with Socket(node, first=get("/healthz")) as socket:
        socket.connect()
        socket.call("join", {"room": room})
        node.publish(room, "hi")
        assert socket.event("batch")[0]["events"][0]["text"] == "hi"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["shout", {}], "bad_command"),
        (["join"], "bad_command"),
        (["join", "lobby"], "bad_command"),
        (["join", {"room": "@bo"}], "forbidden"),
        (["join", {"room": "a", "cursor": "x"}], "bad_cursor"),
        (["send", {"room": "a", "text": 7}], "bad_command"),
        (["refresh", {"token": make_token("bo")}], "forbidden"),
    ],
)
def test_a_bad_command_is_answered_and_the_session_goes_on(node, room, arguments, error):
    with Socket(node) as socket:
        socket.connect(token=make_token("ana"))
        assert socket.call(*arguments)["error"] == error
        socket.say("42" + json.dumps(arguments))
        assert socket.event("error")[0]["error"] == error
        socket.say("42" + json.dumps(["send", {"room": room, "text": "fine"}]))
        assert socket.event("receipt")[0]["status"] == "accepted"


def test_an_attachment_cannot_be_sent_to_a_room(node, room):
    with Socket(node) as socket:
        socket.connect()
        data = {"file": {"_placeholder": True, "num": 0}}
        socket.say("451-1" + json.dumps(["send", {"room": room, "text": "hi", "data": data}]), b"\x00")
        assert json.loads(socket.until("431")[3:])[0]["reason"] == "bad_data"


@pytest.mark.parametrize("packets", [["x"], ["4x"], ["42{}"], ["4511-[]"], [b"stray"], ["42" + "[" * 20_000]])
def test_a_broken_packet_closes_only_its_own_session(node, room, packets):
    with Socket(node) as socket, Socket(node) as other:
        socket.connect(), other.connect()
        socket.say(*packets)
        socket.rest()
        assert other.call("join", {"room": room}) == {"type": "done"}


def test_a_post_past_its_limit_is_refused(node):
    assert Poller(node).request("POST", "4" + "x" * 1_000_000).status_code == 413
    assert Poller(node).request("POST", "\x1e".join("6" * 10_001)).status_code == 400


def test_refused_connects_leave_the_link_open_for_a_good_one(node):
    with Socket(node) as socket:
        socket.say("40/admin,", '40{"token":"a.b.c"}', '40{"token":5}')
        assert socket.until("44") == '44/admin,{"message":"Invalid namespace"}'
        assert [json.loads(socket.until("44")[2:])["message"] for _ in range(2)] == [
            "bad_token",
            "bad_request",
        ]
        assert socket.connect()["pid"]


@pytest.mark.parametrize(
    ("user", "damage", "recovers"),
    [("ana", "", True), ("ana", "x", False), ("bo", "", False), (None, "", False)],
)
def test_only_the_same_user_recovers_and_only_from_a_sound_offset(node, room, user, damage, recovers):
    with Socket(node) as first, Socket(node) as second:
        pid = first.connect(token=make_token("ana"))["pid"]
        first.say("42" + json.dumps(["join", {"room": room}]))
        batch, offset = first.event("batch")
        assert offset == batch["cursor"]

        again = second.connect(token=user and make_token(user), pid=pid, offset=offset + damage)
        hello, restated = second.event("hello")
        assert (again["pid"] == pid, restated) == (recovers, offset * recovers)
        assert hello["user"].startswith(user or "guest:")


def test_overload_is_a_503_and_a_silent_or_stalled_session_ends(start_node, room):
    settings = {
        "server__heartbeat": 0.8,
        "limits__backlog_bytes": 100_000,
        "limits__connections_per_address": 6,
    }
    node = start_node(**settings)
    stalled = Poller(node)
    stalled.join(room)
    for _ in range(4):
        node.publish(room, *["x" * 2000] * 40)
    wait_until(
        lambda: stalled.request("POST", "3") and node.metric('hubbub_byes_total{reason="slow_consumer"}')
    )

    def open_session():
        return node.api.get(f"{QUERY}polling")

    refused = wait_until(lambda: (response := open_session()).is_error and response)
    assert (refused.status_code, refused.json()["error"]) == (503, "too_many_connections")
    wait_until(lambda: time.sleep(0.3) or open_session().is_success)


def wait_for_a_relayed_poll(commands):
    while "poll" not in commands.next_command()["command"]:
        pass


@pytest.mark.parametrize("mark", ["", "&t=abc"])
def test_a_poll_that_is_retried_after_its_node_died_ends_the_session_and_skips_nothing(
    start_node, pair, room, mark
):
    store = pair[0].store
    between = start_node(store__url=store.url)
    poller = Poller(pair[0])
    poller.join(room)
    path = f"{QUERY}polling&sid={poller.sid}{mark}"
    with store.client.monitor() as commands, Raw(between.port, get(path)):
        wait_for_a_relayed_poll(commands)
        between.signal(signal.SIGSTOP)
        pair[0].publish(room, "taken by the dying node")
        while "reply" not in commands.next_command()["command"]:
            pass
        listeners = len(store.client.pubsub_shardchannels("*relay*"))
        between.kill()
    wait_until(lambda: len(store.client.pubsub_shardchannels("*relay*")) < listeners)
    pair[0].publish(room, "later")
    assert pair[1].api.get(path).json()["error"] == "unknown_session"


def test_a_long_recovery_lets_a_line_in_and_goes_on_after_an_upgrade(node, room):
    with Socket(node) as first:
        pid = first.connect()["pid"]
        first.say("42" + json.dumps(["join", {"room": room}]))
        _, offset = first.event("batch")
    missed = [f"{number} {'x' * 1900}" for number in range(1500)]
    node.publish(room, *missed)

    poller = Poller(node)
    poller.post("40" + json.dumps({"pid": pid, "offset": offset}))
    packets = poller.poll()
    with Socket(node, poller.sid) as socket:
        socket.say("2probe")
        assert socket.packet() == "3probe"
        poller.post("42" + json.dumps(["send", {"room": room, "text": "back"}]))
        socket.say("5")
        while "back" not in texts_in(packets[-1:]):
            packets.append(socket.packet())
    assert texts_in(packets) == [*missed, "back"]


def test_a_guest_who_was_in_no_room_keeps_its_id_but_has_not_recovered(node):
    with Socket(node) as first, Socket(node) as second:
        pid = first.connect()["pid"]
        hello, offset = first.event("hello")
        assert second.connect(pid=pid, offset=offset)["pid"] != pid
        assert second.event("hello")[0]["user"] == hello["user"]


def test_a_line_before_a_close_in_one_post_counts(node, room):
    Poller(node).post("40", "42" + json.dumps(["send", {"room": room, "text": "bye"}]), "1")
    assert [event["text"] for event in wait_until(lambda: node.history(room))] == ["bye"]


def test_a_session_whose_owner_is_killed_ends_its_relayed_poll(start_node, pair, room):
    store = pair[0].store
    owner = start_node(store__url=store.url)
    poller = Poller(owner, *[pair[0]] * 20)
    poller.join(room)
    with store.client.monitor() as commands, ThreadPoolExecutor() as threads:
        waiting = threads.submit(poller.request, "GET")
        wait_for_a_relayed_poll(commands)
        owner.kill()
        began = time.monotonic()
    assert time.monotonic() - began < 20, "only the session's own timeout ended it"
    assert waiting.result().json()["error"] == "unknown_session"


def test_an_old_client_is_told_why_it_is_refused(node):
    response = httpx.get(f"{node.url}/socket.io/?EIO=3&transport=polling")
    assert (response.status_code, response.json()["code"]) == (400, 5)


def test_the_echo_node_returns_attachments_in_a_namespace(start_node):
    echo = start_node(
        command=[sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r}); {_RUN_ECHO}"]
    )
    packet = '451-/custom,["message%s",{"_placeholder":true,"num":0}]'

    def echoed():
        """Its heartbeat allows half a second, which a busy machine may miss."""
        with Socket(echo) as socket:
            socket.say("40/custom,", packet % "", b"abc", "1")
            return [each for each in socket.rest() if each != "2"][3:]

    assert wait_until(echoed) == [packet % "-back", "abc"]


_RUN_ECHO = "import runpy; runpy.run_module('tests.socket_io.echo', run_name='__main__')"
