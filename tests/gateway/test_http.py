"""What is particular to each transport on the wire, and to proxies in front of it."""

import json

import h2.connection
import h2.events
import httpx
import msgpack
import pytest
import trio
from wsproto.connection import Connection, ConnectionType
from wsproto.events import TextMessage

from hubbub.client import Refusal, open_link
from tests.viewers import Raw, eventually, get, line, masked, next_frame, say, texts_of, texts_until, upgrade


def poll(node, **params):
    return httpx.get(f"{node.url}/v1/poll", params=params, timeout=30).raise_for_status().json()


def test_a_poll_that_was_cut_halfway_gives_the_same_events_again(node, room):
    hello, opening = poll(node, room=room)
    node.publish(room, *[f"{number} {'x' * 900}" for number in range(100)])
    again = {"room": room, "session": hello["session"], "cursor": opening["cursor"]}
    with Raw(node.port, get(f"/v1/poll?{httpx.QueryParams(again)}")) as raw:
        half = raw.reader.read(int(raw.head()[1]["content-length"]) // 2)
    frames = poll(node, **again)
    assert len(texts_of(*frames)) == 100
    assert json.dumps(frames, separators=(",", ":")).encode().startswith(half)


def test_a_poll_with_no_news_ends_empty(node, room):
    hello, opening = poll(node, room=room)
    assert poll(node, room=room, session=hello["session"], cursor=opening["cursor"], wait=0.1) == []


def test_a_poll_joins_and_leaves_by_its_rooms(node, room):
    hello, opening = poll(node, room=room)
    node.publish(room, "left behind")
    [batch] = poll(node, room=f"{room}-2", session=hello["session"], cursor=opening["cursor"])
    assert batch["room"] == f"{room}-2"


def test_a_json_send_can_ask_for_a_messagepack_receipt(node, room):
    headers = {"Accept": "application/msgpack", "Authorization": f"Bearer {node.token('ana')}"}
    response = node.api.post("/v1/send", json=line(room, "hi"), headers=headers)
    assert response.headers["content-type"] == "application/msgpack"
    assert msgpack.unpackb(response.content)["status"] == "accepted"


def test_a_bare_event_source_resumes_by_last_event_id(node, room):
    with Raw(node.port, get(f"/v1/stream?room={room}", "1.0")) as raw:
        assert raw.head()[1]["content-type"].startswith("text/event-stream")
        assert "id" not in raw.event()
        oldest = raw.event()["id"]
        node.publish(room, "seen")
        event = raw.event()
    assert event["id"] == event["data"]["cursor"]
    node.publish(room, "missed")
    request = get(f"/v1/stream?room={room}&cursor={oldest}", "1.0", **{"Last-Event-ID": event["id"]})
    with Raw(node.port, request) as raw:
        raw.head(), raw.event()
        assert texts_of(raw.event()["data"]) == ["missed"]


def test_a_stream_of_several_rooms_resumes_them_all_from_one_id(node, room):
    path, other = f"/v1/stream?room={room}&room={room}-2", f"{room}-2"
    node.publish(room, "seen"), node.publish(other, "seen too")
    with Raw(node.port, get(path, "1.0")) as raw:
        raw.head()
        last_id = [raw.event() for _ in range(3)][-1]["id"]
    node.publish(room, "missed"), node.publish(other, "missed too")
    with Raw(node.port, get(path, "1.0", **{"Last-Event-ID": last_id})) as raw:
        raw.head(), raw.event()
        assert sorted(texts_of(raw.event()["data"], raw.event()["data"])) == ["missed", "missed too"]


def test_a_stream_of_several_rooms_can_do_without_ids(node, room):
    with Raw(node.port, get(f"/v1/stream?room={room}&room={room}-2&ids=0", "1.0")) as raw:
        raw.head()
        assert [list(raw.event()) for _ in range(3)] == [["data"]] * 3


@pytest.mark.parametrize("subprotocol", ["", "hubbub.msgpack"])
def test_an_upgrade_on_a_used_connection_works(node, room, subprotocol):
    codec, first_byte = (msgpack, 0x82) if subprotocol else (json, 0x81)
    with Raw(node.port, get("/healthz")) as raw:
        assert raw.response()[0] == 200
        raw.send(upgrade(f"/v1/ws?room={room}", **{"Sec-WebSocket-Protocol": subprotocol or "other"}))
        status, headers = raw.head()
        assert (status, headers.get("sec-websocket-protocol", "")) == (101, subprotocol)
        command = codec.dumps(line(room, "hi"))
        raw.send(masked(command if subprotocol else command.encode(), first_byte))
        frames = []
        while len(frames) < 4:
            opcode, payload = raw.message()
            frames += [codec.loads(payload)] if opcode == first_byte & 0xF else []
    assert sorted(frame["type"] for frame in frames) == ["batch", "batch", "hello", "receipt"]


def test_a_websocket_over_http2(node, room):
    peer, messages = h2.connection.H2Connection(), Connection(ConnectionType.CLIENT)
    peer.initiate_connection()
    request = {":method": "CONNECT", ":protocol": "websocket", ":scheme": "http", ":authority": "localhost"}
    peer.send_headers(
        1, [*request.items(), (":path", f"/v1/ws?room={room}"), ("sec-websocket-version", "13")]
    )
    frames = []
    with Raw(node.port, peer.data_to_send()) as raw:
        while texts_of(*frames) != ["hi"]:
            for event in peer.receive_data(raw.socket.recv(65_536)):
                if isinstance(event, h2.events.ResponseReceived):
                    peer.send_data(1, masked(json.dumps(line(room, "hi")).encode()))
                elif isinstance(event, h2.events.DataReceived):
                    messages.receive_data(event.data)
                    frames += [
                        json.loads(item.data) for item in messages.events() if isinstance(item, TextMessage)
                    ]
            raw.send(peer.data_to_send())
    assert frames[0]["type"] == "hello"


def test_an_upgrade_on_a_used_connection_is_refused_alike(node):
    with Raw(node.port, get("/healthz")) as raw:
        raw.response()
        raw.send(upgrade("/v1/ws?room=@ana"))
        status, body = raw.response()
    assert (status, body["error"]) == (403, "forbidden")


def test_origins(start_node):
    node = start_node(server__allowed_origins=["https://*.example.com/"])
    preflight = node.api.options("/v1/send", headers={"Origin": "https://www.example.com"})
    assert preflight.headers["access-control-allow-origin"] == "https://www.example.com"
    assert "Authorization" in preflight.headers["access-control-allow-headers"]
    refused = node.api.get(
        "/v1/poll?room=a/b", headers={"Origin": "https://www.example.com", "Authorization": ""}
    )
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (
        400,
        "https://www.example.com",
    )
    for request, path, welcome in (
        (upgrade, "/v1/ws", 101),
        (get, "/v1/stream", 200),
        (get, "/v1/poll", 200),
    ):
        for origin in ("https://www.example.com", "http://localhost"):
            with Raw(node.port, request(path, Origin=origin)) as raw:
                assert raw.head()[0] == welcome
        for origin in ("https://example.com.evil.test", "null"):
            with Raw(node.port, request(path, Origin=origin)) as raw:
                assert raw.response()[1]["error"] == "origin_not_allowed"


async def test_a_silent_room_stays_up_behind_a_proxy_with_a_30_second_idle_limit(node, room, start_nginx):
    proxy = start_nginx(f"""server {{ listen 127.0.0.1:PORT; location / {{
        proxy_pass {node.url}; proxy_http_version 1.1; proxy_read_timeout 30s;
        proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade; }} }}""")
    async with (
        open_link(proxy.url, "websocket", rooms=[room]) as socket,
        open_link(proxy.url, "stream", rooms=[room]) as stream,
        open_link(proxy.url, "poll", rooms=[room]) as polls,
    ):
        # This one never answers a ping, and must not be dropped within 45 s either.
        with Raw(node.port, upgrade(f"/v1/ws?room={room}")) as mute:
            await trio.sleep(46)
            node.publish(room, "at last")
            mute.head()
            assert [mute.frame()["type"] for _ in range(3)] == ["hello", "batch", "batch"]
        for link in (socket, stream, polls):
            assert await texts_until(link, "at last") == ["at last"]


async def test_heartbeats_drop_only_a_socket_that_does_not_answer(start_node):
    node = start_node(server__heartbeat=0.5)
    async with open_link(node.url, rooms=["show"]) as link:
        with Raw(node.port, upgrade("/v1/ws?beat=1")) as mute:
            await eventually(lambda: node.metric('hubbub_byes_total{reason="silent"}'))
            mute.head()
            kinds = [
                frame["type"]
                for frame in iter(mute.frame, {"type": "bye", "reason": "silent", "reconnect": True})
            ]
        assert set(kinds) == {"hello", "ping"}
        assert (await say(link, "show", "hi"))["status"] == "accepted"


async def test_connections_per_address(start_node, transport):
    node = start_node(limits__connections_per_address=2)
    await trio.sleep(0.2)  # for the probe that found it listening to be closed
    async with open_link(node.url), open_link(node.url, "stream"):
        with pytest.raises(Refusal, match="too many connections") as refusal:
            async with open_link(node.url, transport):
                pass
        assert refusal.value.status == 429
    await eventually(lambda: node.api.get("/healthz").is_success)


async def test_a_viewer_is_counted_once_until_all_tabs_have_gone(start_node, transport):
    node = start_node(rooms__lease=3)
    async with open_link(node.url, transport, rooms=["show"], token=node.token("ana")) as first:
        async with open_link(node.url, transport, rooms=["show"], token=node.token("ana")) as second:
            await next_frame(first, "batch"), await next_frame(second, "batch")
            assert node.room("show")["viewers"] == 1
        await trio.sleep(4)
        assert node.room("show")["viewers"] == 1
    await eventually(lambda: node.room("show") == {"viewers": 0, "buckets": []})
    await eventually(lambda: node.metric("hubbub_rooms") == node.metric("hubbub_sessions") == 0)
