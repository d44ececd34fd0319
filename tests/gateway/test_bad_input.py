"""Each of these gets a clear refusal, and a bystander notices nothing."""

import json
import struct

import h2.connection
import h2.events
import msgpack
import pytest
import trio

from hubbub.client import open_link
from tests.harness import Node
from tests.viewers import Raw, eventually, get, line, masked, texts_of, texts_until, upgrade

MALFORMED = {
    "not JSON": b"{",
    "no object": b"[1]",
    "unknown op": b'{"op":"dance"}',
    "missing field": b'{"op":"send","room":"a"}',
    "lone surrogate": b'{"op":"send","room":"a","text":"\\ud800"}',
    "deep arrays": b"[" * 30_000 + b"]" * 30_000,
    "deep data": b'{"op":"send","room":"a","text":"x","data":' + b'{"a":' * 10_000 + b"1" + b"}" * 10_001,
    "huge number": b'{"op":"send","room":"a","text":1' + b"0" * 5000 + b"}",
}
MALFORMED_MSGPACK = {
    "cut short": b"\x81\xa2o",
    "deep arrays": b"\x91" * 30_000 + b"\x01",
    "claims 4 GB": b"\xdd\xff\xff\xff\xff",
    "lone surrogate": b"\x81\xa2op\xa3\xed\xa0\x80",
    "a list as key": b"\x81\x90\x01",
}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    impatient = Node(
        tmp_path_factory.mktemp("node"), server__request_timeout=2, server__idle_timeout=2
    ).start()
    yield impatient
    impatient.kill()


@pytest.fixture(autouse=True)
async def bystander(node, room):
    async with open_link(node.url, rooms=[room]) as link:
        yield
        node.publish(room, "all is well")
        assert await texts_until(link, "all is well") == ["all is well"]
    assert '"level": "error"' not in node.log


def socket_to(node):
    raw = Raw(node.port, upgrade("/v1/ws"))
    assert raw.head()[0] == 101
    assert raw.frame()["type"] == "hello"
    return raw


async def test_malformed_commands_on_a_socket(node):
    frames = [*map(masked, MALFORMED.values()), *(masked(body, 0x82) for body in MALFORMED_MSGPACK.values())]
    with socket_to(node) as raw:
        raw.send(b"".join(frames) + masked(json.dumps(line("elsewhere", "hi")).encode()))
        assert [raw.frame()["error"] for _ in frames] == ["bad_command"] * len(frames)
        assert raw.frame()["status"] == "accepted"


async def test_malformed_commands_in_a_post(node):
    for kind, bodies in (
        ("json", MALFORMED | {"bytes": b'"\xff"', "empty": b""}),
        ("msgpack", MALFORMED_MSGPACK),
    ):
        headers = {"Authorization": f"Bearer {node.token('ana')}", "Content-Type": f"application/{kind}"}
        for body in bodies.values():
            response = node.api.post("/v1/send", content=body, headers=headers)
            assert (response.status_code, response.json()["error"]) == (400, "bad_command")


@pytest.mark.parametrize("value", [b"bytes", float("nan"), msgpack.ExtType(1, b""), {b"key": 1}])
async def test_data_that_json_viewers_could_not_read(node, room, value):
    with socket_to(node) as raw:
        raw.send(masked(msgpack.packb(line(room, "hi", data={"x": value})), 0x82))
        assert raw.frame()["reason"] == "bad_data"


@pytest.mark.parametrize(
    ("frame", "code"),
    [
        pytest.param(masked(b"x" * 300_000), 1009, id="oversized"),
        pytest.param(masked("好".encode() * 30_000), 1009, id="oversized in bytes alone"),
        pytest.param(masked(b"x", 0xC1), 1002, id="deflated unasked"),
        pytest.param(masked(struct.pack("!H", 1002), 0x88), 1002, id="the peer's own complaint"),
        pytest.param(masked(b"\xff\xfe"), 1007, id="not UTF-8"),
        pytest.param(b"\x81\x01x", 1002, id="unmasked"),
        pytest.param(masked(b"", 0x83), 1002, id="unknown opcode"),
    ],
)
async def test_a_broken_websocket_frame_closes_with_its_code(node, frame, code):
    with socket_to(node) as raw:
        raw.send(frame)
        opcode, payload = raw.message()
        assert raw.reader.read() == b""
    assert (opcode, struct.unpack("!H", payload[:2])) == (0x8, (code,))


async def test_endless_empty_fragments(start_node):
    with socket_to(start_node(server__heartbeat=0.5)) as raw:
        raw.send(masked(b"", 0x01) + masked(b"", 0x00) * 2000)
        assert raw.frame()["error"] == "too_large"


def post_head(node, **headers):
    return b"POST" + get(f"/v1/send?token={node.token('ana')}", **headers)[3:]


async def test_broken_http(node):
    chunks = b"9000\r\n%b\r\n" % (b"x" * 0x9000) * 2
    requests = [
        (b"\x16\x03\x01\x02\x00", 400, "bad_request"),
        (b"nonsense\r\n\r\n", 400, "bad_request"),
        (b"GET /\xff HTTP/1.1\r\nHost: x\r\n\r\n", 400, "bad_request"),
        (get("/", **{"Content-Length": "-1"}), 400, "bad_request"),
        (get("/", Cookie="x" * 100_000), 431, "too_large"),
        (get(f"/v1/poll?{'a=1&' * 1001}"), 431, "too_large"),
        (post_head(node, **{f"h{number}": "" for number in range(1001)}), 431, "too_large"),
        (get(f"/v1/poll?{'a=1&' * 990}wait=nan"), 400, "bad_request"),
        (upgrade("/v1/ws", Connection="Upgrade, \xe9"), 400, "bad_request"),
        (upgrade("/nowhere", Connection="Upgrade, \xe9"), 404, "not_found"),
        (upgrade("/v1/ws?room=%ff%00"), 400, "bad_room"),
        (get("/v1/poll?room=%ed%a0%80"), 400, "bad_room"),
        (get("/v1/poll?wait=nan"), 400, "bad_request"),
        (get("/v1/poll", Authorization="Bearer \xe9.\xe9.\xe9"), 401, "bad_token"),
        (get("/metrics", Authorization="Bearer \xe9"), 401, "bad_token"),
        (get("/v1/ws"), 400, "bad_request"),
        (get("/nowhere"), 404, "not_found"),
        (get("/v1/send"), 405, "method_not_allowed"),
        (post_head(node, **{"Content-Length": 10**9}), 413, "too_large"),
        (post_head(node, **{"Transfer-Encoding": "chunked"}) + chunks, 413, "too_large"),
    ]
    for request, *expected in requests:
        with Raw(node.port, request) as raw:
            status, body = raw.response()
        assert [status, body["error"]] == expected, request[:80]


async def test_a_refusal_before_the_body_says_that_the_connection_closes(node):
    with Raw(node.port, b"POST" + get("/v1/send", **{"Content-Length": 10})[3:]) as raw:
        status, headers = raw.head()
    assert (status, headers["connection"]) == (401, "close")


async def test_a_bad_handshake(node):
    with Raw(node.port, upgrade("/v1/ws", **{"Sec-WebSocket-Version": "8"})) as raw:
        assert raw.head()[0] == 426


async def test_requests_that_never_finish(node):
    unfinished = [b"", b"GET / HTTP/1.1\r\nHost:", post_head(node, **{"Content-Length": 10}) + b"{"]
    for raw in [Raw(node.port, request) for request in unfinished]:
        with raw:
            status, body = raw.response()
            assert (status, body["error"], raw.reader.read()) == (408, "request_timeout", b"")


async def test_idle_and_half_finished_later_requests_are_closed(node):
    with Raw(node.port, get("/healthz")) as idle, Raw(node.port, get("/healthz") + b"GET / HT") as begun:
        assert (idle.response()[0], idle.reader.read()) == (200, b"")
        assert (begun.response()[0], begun.response()[0], begun.reader.read()) == (200, 408, b"")


async def test_a_peer_that_hangs_up_leaves_no_socket(start_node):
    node = start_node()
    before = node.metric("process_open_fds")
    for request in (get("/healthz"), get("/v1/stream?room=a"), upgrade("/v1/ws?room=a")) * 10:
        with Raw(node.port, request) as raw:
            raw.head()
    await eventually(lambda: node.metric("process_open_fds") <= before + 1)


def open_http2(node, path, method="GET", end_stream=True):
    peer = h2.connection.H2Connection()
    peer.initiate_connection()
    headers = [(":method", method), (":path", path), (":scheme", "http"), (":authority", "localhost")]
    peer.send_headers(1, headers, end_stream=end_stream)
    return peer, Raw(node.port, peer.data_to_send())


async def test_late_http2_data(node):
    peer, raw = open_http2(node, "/v1/send", "POST", end_stream=False)
    with raw:
        events = []
        while not any(isinstance(event, h2.events.StreamEnded) for event in events):
            events += peer.receive_data(raw.socket.recv(65_536))
        [response] = [event for event in events if isinstance(event, h2.events.ResponseReceived)]
        assert dict(response.headers)[b":status"] == b"401"
        peer.send_data(1, b"late")
        raw.send(peer.data_to_send())
        raw.reader.read()


@pytest.mark.parametrize(
    ("path", "more"),
    [
        ("/v1/poll", {":method": "GET"}),
        ("/v1/send", {":method": "POST"}),
        ("/v1/ws", {":method": "CONNECT", ":protocol": "websocket", "sec-websocket-version": "13"}),
    ],
)
async def test_too_many_parameters_over_http2(node, path, more):
    peer, raw = open_http2(node, "/healthz")
    request = {":path": f"{path}?{'a=1&' * 1001}", ":scheme": "http", ":authority": "localhost"} | more
    peer.send_headers(3, list(request.items()), end_stream=more[":method"] == "GET")
    with raw:
        raw.send(peer.data_to_send())
        statuses = {}
        while len(statuses) < 2:
            data = raw.socket.recv(65_536)
            assert data
            for event in peer.receive_data(data):
                if isinstance(event, h2.events.ResponseReceived):
                    statuses[event.stream_id] = dict(event.headers)[b":status"]
    assert statuses == {1: b"200", 3: b"431"}


async def test_an_http2_stream_whose_window_stays_shut_is_dropped(start_node):
    node = start_node(server__send_timeout=5)
    _, raw = open_http2(node, "/v1/stream?room=show")
    with raw:
        await eventually(lambda: node.room("show")["viewers"])
        for _ in range(60):
            node.publish("show", *["x" * 2000] * 25)
        await eventually(lambda: node.metric('hubbub_byes_total{reason="slow_consumer"}'))
        assert len(raw.reader.read()) < 100_000


@pytest.mark.parametrize("kind", ["websocket", "stream"])
async def test_a_hundred_viewers_stop_reading(start_node, kind):
    node = start_node()
    request = upgrade("/v1/ws?room=show") if kind == "websocket" else get("/v1/stream?room=show", "1.0")
    laggards = [Raw(node.port, request, receive_buffer=4096) for _ in range(100)]
    await eventually(lambda: node.room("show")["viewers"] == 100)
    texts = [f"{number} {'x' * 1000}" for number in range(4000)]
    async with open_link(node.url, rooms=["show"]) as reader:
        for first in range(0, len(texts), 100):
            node.publish("show", *texts[first : first + 100])
            assert await texts_until(reader, texts[first + 99]) == texts[first : first + 100]
        # Their backlogs cannot grow any more: they have been taken out of the room.
        assert node.metric('hubbub_byes_total{reason="slow_consumer"}') == 100
        await eventually(lambda: node.room("show")["viewers"] == 1)
    laggard = laggards[0]
    laggard.head()
    read = laggard.frame if kind == "websocket" else lambda: laggard.event()["data"]
    _, *batches = iter(read, {"type": "bye", "reason": "slow_consumer", "reconnect": True})
    async with open_link(node.url, kind, rooms=["show"], cursors=[batches[-1]["cursor"]]) as resumed:
        assert texts_of(*batches) + await texts_until(resumed, texts[-1]) == texts


async def test_a_client_that_never_reads_a_response_is_dropped(start_node):
    node = start_node(server__send_timeout=1)
    node.publish("show", *["x" * 2000] * 2000)
    before = node.metric("process_open_fds")
    request = get("/v1/rooms/show/history?limit=2000", Authorization=node.api.headers["Authorization"])
    with Raw(node.port, request, receive_buffer=4096) as raw:
        assert raw.head()[0] == 200
        await eventually(lambda: node.metric("process_open_fds") <= before)


async def test_an_oversized_message_on_a_used_connection_is_not_collected(node):
    with Raw(node.port, get("/healthz")) as raw:
        raw.response()
        raw.send(upgrade("/v1/ws", **{"Sec-WebSocket-Extensions": "permessage-deflate"}))
        assert raw.head()[1]["sec-websocket-extensions"] == "permessage-deflate"
        raw.frame()
        raw.send(b"\x82\xff" + struct.pack("!Q", 1 << 30) + bytes(4 + 300_000))
        while (message := raw.message())[0] != 0x8:
            pass
        assert (message[1][:2], raw.reader.read()) == (struct.pack("!H", 1009), b"")


async def test_malformed_lines_leave_nothing_in_the_store(start_node, start_redis):
    store = start_redis()
    with socket_to(start_node(store__url=store.url)) as raw:
        raw.send(b"".join(masked(json.dumps(line("show", "")).encode()) for _ in range(50)))
        assert {raw.frame()["reason"] for _ in range(50)} == {"empty"}
    assert store.client.keys("*:ref:*") == []


async def test_joins_on_a_socket_are_rate_limited(start_node):
    with socket_to(start_node(limits__joins_per_second=100, limits__rooms_per_session=2)) as raw:
        raw.send(masked(b'{"op":"join","room":"a"}') * 200)
        assert "too_many_joins" in {raw.frame().get("error") for _ in range(200)}


async def test_a_stalled_reader_does_not_hold_up_a_stop(start_node):
    node = start_node(server__send_timeout=600)
    with Raw(node.port, get("/hubbub.js") * 100, receive_buffer=4096) as raw:
        assert raw.head()[0] == 200
        await trio.sleep(1)
        assert node.stop() == 0
