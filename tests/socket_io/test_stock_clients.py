"""socket.io-client and python-socketio, unchanged."""

import queue
import signal

import httpx
import pytest
import socketio

from hubbub.client import open_link
from tests.harness import make_token, wait_until
from tests.proxies import ShippedNginx
from tests.viewers import PATIENCE, batches_until, line, next_frame, post, texts_of

from .clients import Stock

pytestmark = pytest.mark.xdist_group("socket.io")
WAYS = {"upgrading": ["polling", "websocket"], "polling": ["polling"], "websocket": ["websocket"]}


@pytest.fixture(scope="module")
def balancer(pair, tmp_path_factory):
    nginx = ShippedNginx(tmp_path_factory.mktemp("balancer") / "nginx", pair).start()
    yield nginx
    nginx.kill()


@pytest.mark.parametrize("way", WAYS)
def test_the_npm_client_chats_through_a_balancer_with_no_stickiness(start, pair, balancer, room, way):
    client = start(Stock, balancer.url, make_token("ana"), transports=WAYS[way])
    assert client.next("hello")["user"] == "ana"
    assert client.call("join", room=room) == {"type": "done"}

    receipt = client.call("send", room=room, ref="r1", text="</script>\x1e\u2028你好")
    assert receipt["status"] == "accepted"
    assert client.call("send", room=room, ref="r1", text="again") == receipt
    numbered = [str(number) for number in range(100)]
    for number, text in enumerate(numbered):
        pair[number % 2].publish(room, text)

    assert client.read_until("99") == ["</script>\x1e\u2028你好", *numbered]
    if way == "upgrading" and "upgrade" not in client.names:
        client.next("upgrade")
    assert "disconnect" not in client.names


@pytest.mark.parametrize("way", WAYS)
def test_the_python_client_chats_through_the_balancer(pair, balancer, room, way):
    texts, client = queue.Queue(), socketio.Client(reconnection=False)
    client.on("batch", lambda batch, offset: [texts.put(text) for text in texts_of(batch)])
    client.connect(
        balancer.url, auth={"token": make_token("bo")}, transports=WAYS[way], wait_timeout=PATIENCE
    )
    try:
        client.call("join", {"room": room})
        assert client.call("send", {"room": room, "text": "hello"})["status"] == "accepted"
        assert texts.get(timeout=PATIENCE) == "hello"
        assert client.transport() == WAYS[way][-1]
    finally:
        client.disconnect()


@pytest.mark.parametrize("way", ["polling", "websocket"])
@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM])
def test_a_client_recovers_its_rooms_on_another_node(start, start_node, pair, room, way, end):
    survivor, doomed = pair[0], start_node(store__url=pair[0].store.url)
    nginx = start(ShippedNginx, [doomed, survivor])
    client = start(Stock, nginx.url, transports=WAYS[way])
    doomed_id = httpx.get(f"{doomed.url}/v1/poll").json()[0]["node"]
    while (hello := client.next("hello"))["node"] != doomed_id:
        client.order("cut")
    rooms = [room, f"{room}-b", f"{room}-left"]
    for each in rooms:
        client.call("join", room=each)
    client.call("leave", room=rooms[2])
    survivor.publish(room, "before")
    client.read_until("before")

    client.signal(signal.SIGSTOP)
    doomed.signal(end)
    doomed.process.wait()
    for each in reversed(rooms):
        survivor.publish(each, f"missed in {each}")
    client.signal(signal.SIGCONT)

    assert client.next("disconnect")["active"]
    assert client.next("connect") == {"recovered": True}
    assert client.next("hello")["user"] == hello["user"]
    client.read_until(f"missed in {rooms[1]}")
    survivor.publish(room, "after")
    assert client.read_until("after") == ["before", *(f"missed in {each}" for each in rooms[:2]), "after"]


def test_recovery_checks_the_token_and_bans_again(start, node, room):
    client = start(Stock, node.url, make_token(room), transports=["websocket"])
    client.call("join", room=room)
    client.call("join", room=f"{room}-vip")
    node.api.put(f"/v1/bans/{room}", json={}).raise_for_status()

    client.order("auth", {"token": make_token(room, rooms=[room])})
    client.order("cut")
    assert client.next("connect") == {"recovered": True}
    assert client.next("error")["room"] == client.next("left")["room"] == f"{room}-vip"
    assert client.call("send", room=room, text="hi")["reason"] == "banned"

    client.order("auth", {"token": make_token(room, ttl=-1)})
    client.order("cut")
    assert client.next("connect_error").items() >= {"error": "token_expired", "active": False}.items()


def test_a_client_whom_a_moderator_disconnects_stays_away(start, node, room):
    client = start(Stock, node.url, make_token(room))
    client.call("join", room=room)
    node.api.post(f"/v1/users/{room}/disconnect", json={}).raise_for_status()
    assert client.next("bye")["reason"] == "disconnected"
    assert client.next("disconnect") == {"reason": "io server disconnect", "active": False}


async def test_it_sees_the_same_moderation_as_a_streaming_viewer(start, pair, room):
    here, there = pair
    here.api.put(f"/v1/words/{room}", json={"words": ["spoiler"], "room": room}).raise_for_status()
    client = start(Stock, here.url, make_token(f"{room}-ana"))
    client.call("join", room=room)
    async with open_link(there.url, "stream", rooms=[room]) as link:
        await next_frame(link, "batch")
        client.order("send", {"room": room, "text": "a spoiler"})
        [first] = wait_until(lambda: here.history(room))
        post(here, make_token(f"{room}-troll"), line(room, "rude"))
        streamed = await batches_until(link, "rude")
        seen = [client.next("batch")]
        while "rude" not in client.texts:
            seen.append(client.next("batch"))
        there.api.delete(f"/v1/rooms/{room}/events/{first['id']}").raise_for_status()
        there.api.put(f"/v1/bans/{room}-troll", json={"room": room, "purge": True}).raise_for_status()
        there.publish(room, "end")
        streamed += await batches_until(link, "end")
    while "end" not in client.texts:
        seen.append(client.next("batch"))

    events = [event for batch in seen for event in batch["events"]]
    assert events == [event for batch in streamed for event in batch["events"]]
    assert [event.get("text", event["kind"]) for event in events] == [
        "a *******",
        "rude",
        "delete",
        "delete",
        "end",
    ]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("place", ["query", "extraHeaders"])
def test_a_token_in_the_query_or_a_header_signs_the_npm_client_in(start, balancer, way, place):
    token = make_token("ana")
    given = {"query": {"token": token}, "extraHeaders": {"Authorization": f"Bearer {token}"}}[place]
    client = start(Stock, balancer.url, transports=WAYS[way], **{place: given})
    assert client.next("hello")["user"] == "ana"


def test_a_bad_token_in_the_query_makes_no_guest(start, balancer):
    assert start(Stock, balancer.url, query={"token": "a.b.c"}).next("connect_error")["error"] == "bad_token"


@pytest.mark.parametrize("way", ["polling", "websocket"])
def test_half_an_emoji_is_rejected_and_the_npm_client_stays(start, balancer, room, way):
    client = start(Stock, balancer.url, transports=WAYS[way])
    for fields in ({"text": "cut \ud83d"}, {"text": "hi", "data": {"\ude00": 1}}):
        receipt = client.call("send", room=room, ref="r1", **fields)
        assert (receipt["status"], receipt["reason"], receipt["ref"]) == ("rejected", "bad_text", "r1")
    assert client.call("join", room="\ud83d")["error"] == "bad_command"
    assert client.call("send", room=room, ref="r1", text="whole")["status"] == "accepted"
    assert "disconnect" not in client.names


def test_the_python_clients_nan_is_rejected_and_it_stays(balancer, room):
    client = socketio.Client(reconnection=False)
    client.connect(
        balancer.url, headers={"Authorization": f"Bearer {make_token('bo')}"}, wait_timeout=PATIENCE
    )
    try:
        sends = [{"room": room, "text": "hi", "data": {"time": value}} for value in (float("nan"), 1)]
        assert [client.call("send", each)["status"] for each in sends] == ["rejected", "accepted"]
    finally:
        client.disconnect()
