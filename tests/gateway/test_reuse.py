"""A connection that has been used, or that asks for another protocol, is treated as a fresh one is."""

import json
import struct
import subprocess

import h2.connection
import h2.events
import pytest

from tests.harness import require
from tests.viewers import Raw, get, line, masked, upgrade

BROKEN_FRAMES = [
    (b"\x81\x02hi", 1002),
    (masked(b"", 0x83), 1002),
    (masked(b"{}", 0xC1), 1002),
    (masked(b"\xff"), 1007),
    (b"\x82\xff" + struct.pack("!Q", 1 << 30) + bytes(4 + 65_537), 1009),
]
FRAME_NAMES = ["unmasked", "opcode", "reserved bit", "not UTF-8", "oversized"]


def sending(node, room, fields, chunked=False):
    body = json.dumps(line(room, "hi")).encode()
    head = f"POST /v1/send?token={node.token('ana')} HTTP/1.1\r\nHost: localhost\r\n{fields}\r\n\r\n"
    framed = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body) if chunked else body
    return head.replace("SIZE", str(len(body))).encode() + framed


@pytest.fixture(params=["fresh", "after a route", "after a poll", "after a send"])
def raw(request, node):
    before = {
        "after a route": get("/healthz"),
        "after a poll": get("/v1/poll"),
        "after a send": sending(node, "before", "Content-Length: SIZE"),
    }.get(request.param, b"")
    with Raw(node.port, before) as raw:
        assert not before or raw.response()[0] == 200
        yield raw


@pytest.mark.parametrize(("frame", "code"), BROKEN_FRAMES, ids=FRAME_NAMES)
def test_a_broken_frame_closes_the_socket_with_its_code(raw, frame, code):
    raw.send(upgrade("/v1/ws"))
    raw.head(), raw.frame()
    raw.send(frame)
    opcode, payload = raw.message()
    assert (opcode, int.from_bytes(payload[:2])) == (0x8, code)
    raw.send(masked(payload[:2], 0x88))
    assert raw.reader.read() == b""


@pytest.mark.parametrize(
    "fields",
    [
        "Transfer-Encoding: chunked\r\nContent-Length: 4",
        "Content-Length: SIZE\r\nTransfer-Encoding: chunked",
        "Upgrade: h2c\r\nConnection: Upgrade\r\nContent-Length: 4\r\nTransfer-Encoding: chunked",
        "Content-Length: SIZE\r\nContent-Length: SIZE",
        "Content-Length: SIZE\r\nX-Folded: a\r\n b",
        "X-Bare: a\nContent-Length: SIZE",
    ],
)
def test_a_request_that_two_parsers_could_read_differently_is_refused(node, room, raw, fields):
    raw.send(sending(node, room, fields, chunked="chunked" in fields))
    status, body = raw.response()
    assert (status, body["error"], raw.reader.read(), node.history(room)) == (400, "bad_request", b"", [])


def test_pipelined_requests_of_every_kind_are_answered_in_order(node, room):
    send = sending(node, room, "Content-Length: SIZE")
    requests = [get("/healthz"), send, get("/v1/poll"), get("/nowhere")] * 5
    with Raw(node.port, b"".join(requests) + upgrade("/v1/ws")) as raw:
        assert [raw.response()[0] for _ in requests] == [200, 200, 200, 404] * 5
        assert (raw.head()[0], raw.frame()["type"]) == (101, "hello")


def test_curl_is_never_upgraded_to_h2c(node):
    fetches = [
        part for path in ("/healthz", "/v1/poll", "/v1/address") for part in ("-o/dev/null", node.url + path)
    ]
    command = [
        require("curl"),
        "-s",
        "--noproxy",
        "*",
        "--http2",
        "-w",
        "%{http_version} %{http_code}\n",
        *fetches,
    ]
    assert subprocess.check_output(command, text=True).splitlines() == ["1.1 200"] * 3


@pytest.mark.parametrize(("frame", "code"), BROKEN_FRAMES, ids=FRAME_NAMES)
def test_a_broken_frame_over_http2_ends_its_stream(node, frame, code):
    peer, received, ended = h2.connection.H2Connection(), b"", False
    peer.initiate_connection()
    request = {":method": "CONNECT", ":protocol": "websocket", ":scheme": "http", ":authority": "localhost"}
    peer.send_headers(1, [*request.items(), (":path", "/v1/ws"), ("sec-websocket-version", "13")])
    with Raw(node.port, peer.data_to_send()) as raw:
        while not ended:
            for event in peer.receive_data(raw.socket.recv(65_536)):
                received += event.data if isinstance(event, h2.events.DataReceived) else b""
                ended |= isinstance(event, h2.events.StreamEnded)
            while b"hello" in received and frame and (size := min(peer.local_flow_control_window(1), 16_384)):
                peer.send_data(1, frame[:size])
                frame = frame[size:]
            raw.send(peer.data_to_send())
    assert received.endswith(struct.pack("!BBH", 0x88, 2, code))
