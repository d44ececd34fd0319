"""Hubbub's own faults are logged, counted and answered as such. A peer's mistakes never are."""

import json
import random
import socket
import struct
import sys
from contextlib import contextmanager, suppress

import pytest
import trustme

from tests.harness import API_KEY, Node, wait_until
from tests.viewers import Raw, get, line, masked, upgrade

ENGINE = "/socket.io/?EIO=4&transport=websocket"
REUSED = get("/healthz")
PLANTED = pytest.mark.expects_fault("planted")
HTTP2 = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


@pytest.fixture(scope="module")
def buggy(tmp_path_factory):
    node = Node(tmp_path_factory.mktemp("buggy"), [sys.executable, "-m", "samples.buggy_node"]).start()
    yield node
    node.stop()


@contextmanager
def one_fault(node):
    """The fault may be logged only after the viewer has been answered."""
    before = node.metric("hubbub_faults_total")
    yield
    assert wait_until(lambda: node.metric("hubbub_faults_total") - before) == 1
    assert node.log.count('"fault": true') == before + 1


def opened(node, before, request):
    raw = Raw(node.port, before)
    if before:
        raw.response()
    raw.send(request)
    return raw


@PLANTED
@pytest.mark.parametrize("before", [b"", REUSED], ids=["fresh", "reused"])
@pytest.mark.parametrize(
    "asked",
    [
        upgrade("/v1/ws?token=bug"),
        get("/v1/stream?token=bug"),
        get("/v1/poll?token=bug"),
        get("/v1/poll?room=bug"),
        get("/v1/rooms/bug/history", Authorization=f"Bearer {API_KEY}"),
    ],
    ids=["socket", "stream", "poll", "poll's join", "route"],
)
def test_a_fault_before_the_answer_gets_500(buggy, before, asked):
    with one_fault(buggy), opened(buggy, before, asked) as raw:
        assert raw.head()[0] == 500


@pytest.mark.parametrize("before", [b"", REUSED], ids=["fresh", "reused"])
@pytest.mark.parametrize(
    ("path", "command"),
    [("/v1/ws?room=bug", None), ("/v1/ws", {"op": "join", "room": "bug"}), ("/v1/ws", line("show", "bug"))],
)
@PLANTED
def test_a_fault_on_a_socket_gets_a_bye(buggy, before, path, command):
    with one_fault(buggy), opened(buggy, before, upgrade(path)) as raw:
        raw.head(), raw.frame()
        if command:
            raw.send(masked(json.dumps(command).encode()))
        assert raw.frame() == {"type": "bye", "reason": "internal_error", "reconnect": True}


@PLANTED
def test_a_fault_in_a_stream_gets_a_bye(buggy):
    with one_fault(buggy), Raw(buggy.port, get("/v1/stream?room=bug", "1.0")) as raw:
        raw.head(), raw.event()
        assert raw.event()["data"]["reason"] == "internal_error"


@PLANTED
def test_a_fault_in_a_socket_io_connect_closes_the_link(buggy):
    with one_fault(buggy), Raw(buggy.port, upgrade(ENGINE)) as raw:
        raw.head(), raw.message()
        raw.send(masked(b'40{"token":"bug"}'))
        assert raw.reader.read() == b""


def spoil(port, seed):
    """Begins well, goes on with noise, and hangs up, politely or with a reset."""
    rng = random.Random(seed)
    openings = [
        b"",
        b"\x16\x03\x01",
        HTTP2,
        upgrade("/v1/ws?room=a"),
        upgrade(ENGINE),
        get("/v1/stream?room=a"),
    ]
    for opening in (*openings, *(REUSED + opening for opening in openings)):
        for noise in (b"", rng.randbytes(60), masked(b"", 0x88) + masked(b"", 0x89), masked(b"\xff")):
            with Raw(port, opening + noise) as raw:
                raw.socket.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", rng.randrange(2), 0)
                )
                if opening and rng.randrange(2):
                    raw.socket.settimeout(0.02)
                    with suppress(OSError):
                        raw.socket.recv(100)


@pytest.mark.parametrize("tls", [False, True])
def test_hang_ups_bad_tls_and_bad_http_are_no_faults(start_node, tmp_path, tls):
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "pem")
    node = start_node(**{"server__tls_cert": pem, "server__tls_key": pem} if tls else {})
    for seed in range(6):
        spoil(node.port, seed)
    assert node.stop() == 0
    assert '"level": "error"' not in node.log
