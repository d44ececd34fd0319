"""What viewers and backends meet after a reload."""

import json
import time

import h2.connection
import h2.events
import httpx
import jwt
import pytest

from hubbub.client import Refusal, open_link
from tests.harness import API_KEY, SECRET, TRUSTING_NO_ONE, make_token, wait_until
from tests.reloading.conftest import NEW_KEY, NEW_SECRET, FileNode
from tests.viewers import (
    Raw,
    batches_until,
    frames_to_the_end,
    line,
    masked,
    next_frame,
    say,
    send,
    texts_of,
    texts_until,
    upgrade,
)

PLUGINS = {
    "measuring": """
from hubbub import Reject, hookimpl

@hookimpl
def make_filter(node):
    def check(message):
        if message.text == "measure":
            return Reject(f"length_{node.settings_for(message.room).text_length}")
    return check
""",
    "noting": """
import trio
from hubbub import follow_settings, hookimpl

@hookimpl
def background(settings, node):
    word = follow_settings(settings, lambda new: new["word"], "word")

    async def note():
        node.data_dir.mkdir(parents=True, exist_ok=True)
        while True:
            (node.data_dir / f"{word.now}-{node.settings_for('a').text_length}").touch()
            await trio.sleep(0.1)
    return [note]
""",
}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    plugins = tmp_path_factory.mktemp("plugins")
    for name, code in PLUGINS.items():
        (plugins / f"{name}.py").write_text(code)
    node = FileNode(
        tmp_path_factory.mktemp("node"),
        plugins__folder=plugins,
        plugins__enable=["noting"],
        plugins__settings__noting__word="old",
        filters=[{"use": "measuring", "worker": True, "processes": 1, "deadline": 20}],
    )
    yield node.start()
    node.kill()
    assert not any(secret in node.log for secret in (SECRET, NEW_SECRET, API_KEY, NEW_KEY))
    assert '"level": "error"' not in node.log


@pytest.fixture
def node(running):
    yield running
    running.reload()


def status_with(node, key):
    return node.api.get("/v1/rooms", headers={"Authorization": f"Bearer {key}"}).status_code


def poll(node, token=None, **query):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.get(
        f"{node.url}/v1/poll", params={"wait": 0, **query}, headers=headers, verify=TRUSTING_NO_ONE
    )


async def test_a_viewer_stays_through_the_rotation_of_the_secret(node, room, transport):
    async with open_link(node.url, transport, rooms=[room], token=make_token("ana")) as viewer:
        await next_frame(viewer, "batch")
        node.reload(auth__secret=NEW_SECRET, auth__extra_secrets=[SECRET])
        node.publish(room, "after")
        assert await texts_until(viewer, "after") == ["after"]


def test_a_new_key_works_and_a_removed_one_does_not(node):
    node.reload(auth__api_key=NEW_KEY, auth__keys=[{"name": "a", "key": "k" * 16, "scopes": ["read"]}])
    assert [status_with(node, key) for key in (API_KEY, NEW_KEY, "k" * 16)] == [401, 200, 200]
    node.reload()
    assert [status_with(node, key) for key in (API_KEY, NEW_KEY, "k" * 16)] == [200, 401, 401]


async def test_a_removed_secret_opens_nothing_that_it_had_signed(node, room):
    async with open_link(node.url, rooms=[room], token=(token := make_token("ana"))) as link:
        session, cursor = link.hello["session"], (await next_frame(link, "batch"))["cursor"]
    node.reload(auth__secret=NEW_SECRET)
    answers = poll(node, token, room=room), poll(node, session=session, room=room), poll(node, cursor=cursor)
    assert [each.json()["error"] for each in answers] == ["bad_token", "bad_session", "bad_cursor"]


async def test_a_newcomer_to_an_open_room_gets_a_cursor_of_the_new_secret(node, room):
    token = jwt.encode({"sub": "ana", "exp": time.time() + 3600}, NEW_SECRET)
    async with open_link(node.url, rooms=[room], token=make_token("ana")) as first:
        await next_frame(first, "batch")
        node.reload(auth__secret=NEW_SECRET)
        async with open_link(node.url, rooms=[room], token=token) as second:
            assert poll(node, token, cursor=(await next_frame(second, "batch"))["cursor"]).status_code == 200


def test_a_socket_io_poller_keeps_its_sid_when_the_secret_is_replaced(node):
    query = {"EIO": 4, "transport": "polling"}
    sid = node.api.get("/socket.io/", params=query).text.split('"sid":"')[1].split('"')[0]
    node.reload(auth__secret=NEW_SECRET)
    assert node.api.post("/socket.io/", params=query | {"sid": sid}, content="3").status_code == 200


async def test_a_class_applies_to_a_room_that_is_open(node, room):
    async with open_link(node.url, rooms=[room]) as viewer:
        assert (await say(viewer, room, "long enough"))["status"] == "accepted"
        node.reload(rooms__classes=[{"match": room, "text_length": 5}])
        assert (await say(viewer, room, "long enough"))["status"] == "rejected"


async def test_a_newcomer_to_an_open_room_gets_the_new_amount_of_history(node, room):
    node.publish(room, "a", "b")
    async with open_link(node.url, rooms=[room], token=make_token("ana")) as first:
        await next_frame(first, "batch")
        node.reload(rooms__history_on_join=1)
        async with open_link(node.url, rooms=[room], token=make_token("ana")) as second:
            assert texts_of(await next_frame(second, "batch")) == ["b"]


@pytest.mark.parametrize(
    ("setting", "value", "reason"),
    [
        ("limits__sends_per_second", 0.001, "rate_limited"),
        ("limits__room_lines_per_second", 0.001, "room_busy"),
        ("limits__data_bytes", 2, None),
        ("auth__guests_may_send", False, None),
    ],
)
async def test_a_limit_is_set_and_lifted_for_a_viewer_who_is_connected(node, room, setting, value, reason):
    async with open_link(node.url) as viewer:
        node.reload(**{setting: value})
        receipt = [await say(viewer, room, text, data={"a": 1}) for text in "ab"][-1]
        assert (receipt["status"], receipt["reason"]) == ("rejected", reason or receipt["reason"])
        node.reload()
        assert (await say(viewer, room, "c", data={"a": 1}))["status"] == "accepted"


async def test_a_budget_that_is_turned_on_charges_a_viewer_who_is_connected(node, room):
    async with open_link(node.url, token=make_token("ana")) as viewer:
        node.reload(limits__sends_per_second=5, limits__joins_per_second=500, limits__rooms_per_session=1)
        for number in range(20):
            await viewer.command({"op": "join", "room": f"{room}-{number}"})
            await viewer.command({"op": "leave", "room": f"{room}-{number}"})
        while (frame := await viewer.receive())["type"] != "error":
            pass
        assert frame["error"] == "too_many_joins"


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ({"limits__connections_per_address": 1}, "too_many_connections"),
        ({"auth__providers": ["jwt"]}, "token_required"),
        ({"auth__guest_rooms": ["lobby", "first"]}, "forbidden"),
    ],
)
async def test_a_newcomer_is_refused_by_a_new_setting(node, room, setting, code):
    async with open_link(node.url, rooms=["first"]):
        node.reload(**setting)
        with pytest.raises(Refusal) as refused:
            async with open_link(node.url, rooms=[room]):
                pass
        assert refused.value.code == code


async def test_a_guest_is_put_out_of_a_room_that_is_closed_to_guests(node, room):
    async with open_link(node.url, rooms=[room]) as guest, open_link(node.url, rooms=["open"]) as other:
        await next_frame(guest, "batch")
        node.reload(auth__guest_rooms=["open"])
        assert (await frames_to_the_end(guest))[-1]["reason"] == "forbidden"
        assert [(await say(other, each, "hi"))["status"] for each in ("open", room)] == [
            "accepted",
            "rejected",
        ]


async def test_only_the_viewers_of_a_removed_provider_are_put_out(node, room):
    async with open_link(node.url) as guest, open_link(node.url, token=make_token("ana")) as signed_in:
        node.reload(auth__providers=["jwt"])
        assert (await frames_to_the_end(guest))[-1]["reason"] == "forbidden"
        assert (await say(signed_in, room, "hi"))["status"] == "accepted"


async def test_a_rate_for_viewers_applies_to_a_room_that_is_open(node, room):
    async with open_link(node.url, rooms=[room]) as viewer, open_link(node.url) as sender:
        await next_frame(viewer, "batch")
        node.reload(rooms__viewer_rate=0.01)
        for text in "abcde":
            await say(sender, room, text)
        node.publish(room, "end")
        assert any(batch.get("skipped") for batch in await batches_until(viewer, "end"))


def test_an_origin_that_is_no_longer_allowed_is_refused(node):
    node.reload(server__allowed_origins=["https://example.com"])
    with Raw(node.port, upgrade("/v1/ws", Origin="https://example.org")) as raw:
        assert b" 403 " in raw.reader.readline()


def test_a_new_public_role_is_shown(node, room):
    node.reload(auth__public_roles=["fan"])
    headers = {"Authorization": f"Bearer {make_token('ana', roles=['fan'])}"}
    node.api.post("/v1/send", json=line(room, "hi"), headers=headers).raise_for_status()
    assert node.history(room)[-1]["roles"] == ["fan"]


def test_bodies_meet_the_new_limits(node, room):
    node.reload(limits__upload_bytes=100, limits__frame_bytes=100)
    assert node.api.post(f"/v1/rooms/{room}/events", json=[{"text": "a" * 100}]).status_code == 413
    headers = {"Authorization": f"Bearer {make_token('ana')}"}
    assert node.api.post("/v1/send", json=line(room, "a" * 100), headers=headers).status_code == 413


def long_command(room, size):
    return json.dumps(line(room, "hi")).encode().ljust(size)


def receipt_or_close(raw):
    while (message := raw.message())[0] != 8:
        if b'"accepted"' in message[1]:
            return "accepted"
    return int.from_bytes(message[1][:2])


@pytest.mark.parametrize("opening", [b"", masked(b"", 0x89)], ids=["plain", "after_a_ping"])
def test_an_open_socket_meets_a_higher_and_then_a_lower_frame_limit(node, room, opening):
    with Raw(node.port, upgrade("/v1/ws")) as raw:
        raw.head()
        raw.send(opening + masked(long_command(room, 200)))
        assert receipt_or_close(raw) == "accepted"
        node.reload(limits__frame_bytes=70_000)
        raw.send(masked(long_command(room, 70_000)))
        assert receipt_or_close(raw) == "accepted"
        node.reload(limits__frame_bytes=199)
        raw.send(masked(long_command(room, 200)))
        assert receipt_or_close(raw) == 1009


def test_an_open_socket_over_http2_meets_a_lower_frame_limit(node, room):
    peer = h2.connection.H2Connection()
    peer.initiate_connection()
    request = {":method": "CONNECT", ":protocol": "websocket", ":scheme": "http", ":authority": "localhost"}
    peer.send_headers(1, [*request.items(), (":path", "/v1/ws"), ("sec-websocket-version", "13")])

    def next_data(raw):
        raw.send(peer.data_to_send())
        events = peer.receive_data(raw.socket.recv(65_536))
        return b"".join(e.data for e in events if isinstance(e, h2.events.DataReceived)) or next_data(raw)

    with Raw(node.port) as raw:
        assert b"hello" in next_data(raw)
        node.reload(limits__frame_bytes=199)
        peer.send_data(1, masked(long_command(room, 200)))
        assert next_data(raw) == b"\x88\x02" + (1009).to_bytes(2)


def test_a_socket_io_poller_meets_a_higher_frame_limit(node, room):
    query = {"EIO": 4, "transport": "polling"}
    query["sid"] = node.api.get("/socket.io/", params=query).text.split('"sid":"')[1].split('"')[0]
    node.reload(limits__frame_bytes=70_000)
    auth = json.dumps({"token": make_token("ana")}).ljust(69_000)
    node.api.post("/socket.io/", params=query, content=f"40{auth}")
    assert node.api.get("/socket.io/", params=query).text.startswith('40{"sid"')


def test_a_filter_s_worker_follows(node, room):
    node.reload(limits__text_length=77)
    assert send(node, room, "measure")["reason"] == "length_77"


def test_a_background_process_follows(node):
    node.reload(limits__text_length=78, plugins__settings__noting__word="new")
    assert wait_until((node.folder / "hubbub-data/plugins/noting/new-78").exists)
