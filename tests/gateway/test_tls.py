"""TLS on the node, where OpenSSL writes to the socket itself."""

import json
import secrets
import socket
import ssl
from contextlib import ExitStack, suppress
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
import trio
import trustme

from hubbub.client import open_link
from hubbub.rooms.sinks import write_to_each
from hubbub.tasks import Tasks
from hubbub.transports.connection import Patience, TlsConnection
from hubbub_protocols.wires import SseReader
from tests.harness import Node, wait_until
from tests.viewers import PATIENCE, Raw, get, line, masked, say, texts_of, texts_until, upgrade


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    authority, pem = trustme.CA(), tmp_path_factory.mktemp("keys") / "node.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    settings = {"server__tls_cert": pem, "server__tls_key": pem}
    trust = partial(ssl.create_default_context, cadata=authority.cert_pem.bytes().decode())
    return SimpleNamespace(pem=pem, trust=trust, settings=settings)


@pytest.fixture
def tls(keys):
    return keys.trust()


@pytest.fixture(scope="module")
def node(tmp_path_factory, keys):
    secure = Node(tmp_path_factory.mktemp("node"), **keys.settings)
    secure.api = httpx.Client(
        base_url=secure.url, headers=secure.api.headers, verify=keys.trust(), timeout=30
    )
    yield secure.start()
    secure.kill()
    assert '"level": "error"' not in secure.log, secure.log


async def test_each_transport_chats(node, tls, room, transport):
    async with open_link(node.url, transport, rooms=[room], tls=tls) as viewer:
        async with open_link(node.url, transport, tls=tls) as sender:
            await say(sender, room, "hi")
        assert await texts_until(viewer, "hi") == ["hi"]


def test_plain_http_gets_no_plain_answer(node):
    with Raw(node.port, get("/")) as plain, suppress(ConnectionResetError):
        assert b"HTTP" not in plain.reader.read()


def test_a_command_trusts_its_own_nodes_certificate(node):
    assert node.cli("words", "list") == ""


async def test_a_stream_polls_and_sends_share_one_http2_connection(node, tls, room):
    async with (
        httpx.AsyncClient(base_url=node.url, verify=tls, http2=True) as http,
        http.stream("GET", f"/v1/stream?room={room}") as stream,
    ):
        assert stream.http_version == "HTTP/2"
        hello, opening = (await http.get(f"/v1/poll?room={room}")).json()
        await http.post("/v1/send", params={"session": hello["session"]}, json=line(room, "hi"))
        later = await http.get("/v1/poll", params={"session": hello["session"], "cursor": opening["cursor"]})
        assert texts_of(*later.json()) == ["hi"]
        reader = SseReader()
        async for data in stream.aiter_bytes():
            if any(b'"text":"hi"' in event for event in reader.feed(data)):
                break
        else:
            pytest.fail("the stream ended")


@pytest.mark.parametrize("offer", ["none", "permessage-deflate"])
def test_a_slow_reader_gets_large_batches_whole_and_its_pings_are_answered(node, tls, room, offer):
    request = upgrade(f"/v1/ws?room={room}", **{"Sec-WebSocket-Extensions": offer})
    texts = [secrets.token_urlsafe(1400) for _ in range(600)]
    with Raw(node.port, request, receive_buffer=4096, tls=tls) as raw:
        raw.head(), raw.frame(), raw.frame()
        for first in range(0, len(texts), 100):
            node.publish(room, *texts[first : first + 100])
            raw.send(masked(b"%d" % first, 0x89))
        got, pongs = [], []
        while len(got) < len(texts) or len(pongs) < 6:
            opcode, payload = raw.message()
            if opcode == 0xA:
                pongs.append(int(payload))
            elif opcode == 0x1:
                got += texts_of(json.loads(payload))
    assert (got, pongs) == (texts, list(range(0, 600, 100)))
    assert bool(raw.deflated_messages) == (offer != "none")


def test_commands_that_fill_several_records_are_all_answered(node, tls, room):
    frames = [masked(json.dumps(line(room, f"{number} {'x' * 1900}")).encode()) for number in range(30)]
    with Raw(node.port, upgrade("/v1/ws") + b"".join(frames), tls=tls) as raw:
        raw.head(), raw.frame()
        assert [raw.frame()["status"] for _ in frames] == ["accepted"] * len(frames)


def open_poll(node, raw, room):
    raw.send(get(f"/v1/poll?room={room}"))
    hello, batch = raw.response()[1]
    raw.send(get(f"/v1/poll?cursor={batch['cursor']}&session={hello['session']}"))
    wait_until(lambda: node.metric('hubbub_sessions{transport="poll"}') == 1)


def test_a_request_behind_a_waiting_poll_is_not_taken_for_a_hang_up(node, tls, room):
    with Raw(node.port, tls=tls) as raw:
        open_poll(node, raw, room)
        raw.send(get("/healthz"))
        node.publish(room, "hi")
        assert (texts_of(*raw.response()[1]), raw.response()[0]) == (["hi"], 200)


def test_a_poll_that_hangs_up_is_noticed(node, tls, room):
    with Raw(node.port, tls=tls) as raw:
        open_poll(node, raw, room)
    wait_until(lambda: node.metric('hubbub_sessions{transport="poll"}') == 0, seconds=15)


def test_the_end_of_a_connection_is_announced(node, tls):
    with Raw(node.port, get("/v1/poll", Connection="close"), tls=tls) as raw:
        raw.socket.suppress_ragged_eofs = False
        assert (raw.response()[0], raw.reader.read()) == (200, b"")


@pytest.fixture(scope="module")
def strict(tmp_path_factory, keys):
    settings = {"limits__connections_per_address": 2, "server__heartbeat": 0.5}
    secure = Node(tmp_path_factory.mktemp("strict"), **keys.settings, **settings).start()
    yield secure
    secure.kill()
    assert '"level": "error"' not in secure.log, secure.log


@pytest.fixture
def crowded(strict, tls):
    """The node, with as many connections from this address as it takes."""

    def enter():
        raw = sockets.enter_context(Raw(strict.port, get("/healthz"), tls=tls))
        return raw.response()[0] == 200

    with ExitStack() as sockets:
        wait_until(enter), wait_until(enter)
        yield strict


def test_a_socket_that_answers_pings_outlives_three_heartbeats(strict, tls):
    with Raw(strict.port, upgrade("/v1/ws"), tls=tls) as raw:
        raw.head(), raw.frame()
        for _ in range(4):
            assert raw.message() == (0x9, b"")
            raw.send(masked(b"", 0x8A))


def test_a_refusal_before_the_handshake_comes_after_it(crowded, tls):
    with Raw(crowded.port, get("/healthz"), tls=tls) as raw:
        status, body = raw.response()
    assert (status, body["error"]) == (429, "too_many_connections")


def test_a_refused_peer_that_never_shakes_hands_is_dropped(crowded):
    with Raw(crowded.port) as raw:
        assert raw.reader.read() == b""


async def test_a_write_that_found_no_room_is_finished_before_the_next(keys):
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    server.load_cert_chain(keys.pem)
    near, far = socket.socketpair()
    near.setblocking(False)
    frames = [bytes([number % 256]) * size for number, size in enumerate([300] * 900 + [70_000, 10, 16_384])]
    tasks, whole, received = Tasks(), b"".join(frames), bytearray()
    with server.wrap_socket(near, server_side=True, do_handshake_on_connect=False) as secure, far:
        connection = TlsConnection(secure, tasks, Patience(len(whole), 60))
        stream = trio.SocketStream(trio.socket.from_stdlib_socket(far))
        peer = trio.SSLStream(stream, keys.trust(), server_hostname="127.0.0.1")
        with trio.fail_after(PATIENCE):
            async with tasks.open():
                tasks.spawn(peer.do_handshake)
                await connection.do_handshake()
                for frame in frames:
                    write_to_each([connection], frame)
                connection.write_last(b"end")
                while len(received) < len(whole) + 3:
                    received += await peer.receive_some()
                await connection.drained(down_to=0)
                write_to_each([connection], b"too late")
                connection.shut_down()
                assert (received, await peer.receive_some()) == (whole + b"end", b"")
