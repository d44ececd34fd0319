"""permessage-deflate on a real node, with stock clients and by hand."""

import json
import struct
import subprocess
from pathlib import Path

import pytest

from tests.harness import make_token, require
from tests.proxies import ShippedNginx
from tests.socket_io.clients import QUERY, Stock
from tests.viewers import PATIENCE, Raw, deflated, line, masked, upgrade

OFFER = {"Sec-WebSocket-Extensions": "permessage-deflate; client_max_window_bits"}
TEXTS = [f"{number}: {'what a finish, 这也太强了吧 ' * 20}".strip() for number in range(6)]
BOMB = deflated(b" " * (30 << 20))


def chat_with_ws(url, room, **options):
    address = f"ws{url[4:]}/v1/ws?room={room}&token={make_token(room)}"
    command = [require("node"), Path(__file__).with_name("ws_client.js"), address, room, json.dumps(options)]
    report = json.loads(subprocess.check_output([*command, *TEXTS], timeout=PATIENCE))
    assert (report["code"], report["heard"]) == (1000, TEXTS)
    return report["share"]


@pytest.mark.parametrize(
    "options",
    [
        {"clientMaxWindowBits": False},
        {"serverNoContextTakeover": True, "serverMaxWindowBits": 9, "clientMaxWindowBits": 9},
    ],
    ids=["widest", "narrowest"],
)
def test_nodes_ws_chats_in_fewer_bytes(node, room, options):
    assert chat_with_ws(node.url, room, **options) < 0.85  # its receipts are not deflated


def test_the_shipped_nginx_passes_compression_on(start, node, room):
    assert chat_with_ws(start(ShippedNginx, [node]).url, room) < 0.85


def test_a_stock_socket_io_client_goes_from_one_room_to_several_and_back(start, node, room):
    client, side, sent = start(Stock, node.url, transports=["websocket"]), f"{room}-side", []

    def publish(*rooms):
        for each in rooms:
            sent.append(f"{len(sent)} {TEXTS[0]}")
            node.publish(each, sent[-1])
            assert client.read_until(sent[-1]) == sent

    client.call("join", room=room)
    publish(room, room)
    client.call("join", room=side)
    publish(room, side, room)
    client.call("leave", room=side)
    publish(room, room)
    assert client.call("send", room=room, text="x" * 1500)["status"] == "accepted"  # long enough to deflate
    assert "disconnect" not in client.names


def test_socket_io_gets_its_batches_deflated(node, room):
    node.publish(room, *TEXTS)
    with Raw(node.port, upgrade(f"{QUERY}websocket", **OFFER)) as raw:
        raw.head()
        raw.send(masked(b"40") + masked(deflated(b'42["join",{"room":"%b"}]' % room.encode()), 0xC1))
        while not (payload := raw.message()[1]).startswith(b'42["batch"'):
            pass
    assert [event["text"] for event in json.loads(payload[2:])[1]["events"]] == TEXTS
    assert raw.deflated_messages == 1


@pytest.mark.parametrize("path", ["/v1/ws", f"{QUERY}websocket"], ids=["own", "socket.io"])
@pytest.mark.parametrize(
    ("frames", "code"),
    [
        pytest.param(masked(BOMB, 0xC1), 1009, id="a bomb"),
        pytest.param(masked(BOMB[:9], 0x41) + masked(BOMB[9:], 0x80), 1009, id="a bomb in fragments"),
        pytest.param(masked(deflated(bytes(70_000)), 0xC2) * 40, 1009, id="many small bombs"),
        pytest.param(masked(b"\xff\xff", 0xC1), 1007, id="not deflated"),
        pytest.param(masked(deflated(b"\xff"), 0xC1), 1007, id="not UTF-8"),
        pytest.param(masked(b"", 0xC9), 1002, id="a deflated ping"),
    ],
)
def test_a_bad_deflated_message_closes_with_its_code(node, path, frames, code):
    with Raw(node.port, upgrade(path, **OFFER)) as raw:
        raw.head(), raw.message()
        raw.send(frames)
        while (message := raw.message())[0] != 0x8:
            pass
        assert (message[1], raw.reader.read()) == (struct.pack("!H", code), b"")


def test_compression_can_be_turned_off(start_node, room):
    node = start_node(server__compression=False)
    node.publish(room, *TEXTS)
    with Raw(node.port, upgrade(f"/v1/ws?room={room}", **OFFER)) as raw:
        assert "sec-websocket-extensions" not in raw.head()[1]
        raw.frame()
        assert (len(raw.frame()["events"]), raw.deflated_messages) == (len(TEXTS), 0)
        raw.send(masked(deflated(json.dumps(line(room, "hi")).encode()), 0xC1))
        while (message := raw.message())[0] != 0x8:
            pass
        assert message[1] == struct.pack("!H", 1002)
