"""The viewers' GETs that the door serves itself."""

import socket
from functools import partial

import pytest
import trio

from hubbub.transports.doorbell import AT_ONCE, Doorbell
from tests.harness import wait_until
from tests.viewers import PATIENCE, Raw, get, masked, upgrade


def test_one_connection_carries_polls_a_refusal_and_then_anything_else(node, room):
    requests = [
        f"/v1/poll?room={room}",
        "/v1/poll?room=@ana",
        f"/v1/poll?room={room}",
        "/healthz",
        "/v1/poll",
    ]
    with Raw(node.port, b"".join(map(get, requests))) as raw:
        assert [raw.response()[0] for _ in requests] == [200, 403, 200, 200, 200]


def test_a_poll_has_the_same_headers_at_the_door_and_behind_it(node):
    poll = get("/v1/poll", Origin="https://example.com")
    with Raw(node.port, poll) as direct, Raw(node.port, get("/healthz") + poll) as reused:
        reused.response()
        heads = [raw.head()[1] | {"date": "", "content-length": ""} for raw in (direct, reused)]
    assert heads[0] == heads[1]
    assert heads[0]["access-control-allow-origin"] == "https://example.com"


def test_a_poll_that_asks_for_it_has_its_connection_closed(node):
    with Raw(node.port, get("/v1/poll", Connection="close")) as raw:
        assert (raw.response()[0], raw.reader.read()) == (200, b"")


@pytest.mark.parametrize("transport", ["poll", "stream"])
def test_a_viewer_who_hangs_up_is_noticed_before_any_heartbeat(start_node, room, transport):
    node = start_node(server__heartbeat=3600)
    with Raw(node.port, get(f"/v1/poll?room={room}")) as raw:
        hello, batch = raw.response()[1]
        raw.send(get(f"/v1/{transport}?cursor={batch['cursor']}&session={hello['session']}"))
        wait_until(lambda: node.metric("hubbub_sessions") == 1)
    wait_until(lambda: node.metric("hubbub_sessions") == 0, seconds=15)


def test_commands_keep_their_order_when_the_library_takes_a_socket_over(node, room):
    plain, split = (b'{"op":"send","room":"%b","text":"%d"}' % (room.encode(), number) for number in (1, 2))
    frames = masked(plain) + masked(split[:9], 0x01) + masked(split[9:], 0x80) + masked(plain)
    with Raw(node.port, upgrade("/v1/ws") + frames) as raw:
        raw.head(), raw.frame()
        assert [raw.frame()["text"] for _ in range(3)] == ["1", "2", "1"]


async def test_sockets_that_always_have_more_do_not_shut_out_the_others(nursery):
    doorbell, rung = Doorbell(lambda: 0), set()
    await nursery.start(doorbell.run)
    pairs = [socket.socketpair() for _ in range(AT_ONCE + 10)]

    def ring(end):
        rung.add(end)
        doorbell.ring_once(end, partial(ring, end))

    for ours, theirs in pairs:
        theirs.send(b"x")
        doorbell.ring_once(ours, partial(ring, ours))
    with trio.fail_after(PATIENCE):
        while len(rung) < len(pairs):
            await trio.sleep(0.01)
    for ours, theirs in pairs:
        doorbell.forget(ours)
        ours.close(), theirs.close()
