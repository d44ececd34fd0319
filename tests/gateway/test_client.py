"""The Python client."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import trio

from hubbub.client import LinkLost, Refusal, open_client
from hubbub.client.viewer import Client
from tests.harness import free_port
from tests.viewers import read_until


async def test_it_resumes_and_resends_across_a_killed_node(start_node, start_redis, transport):
    node = start_node(store__url=start_redis().url)
    texts = [str(number) for number in range(300)]
    async with open_client(node.url, ["show"], transport=transport) as client, trio.open_nursery() as nursery:
        user = client.user
        nursery.start_soon(client.send_many, "show", texts)
        before = await read_until(client, "3")
        node.kill()
        await trio.to_thread.run_sync(node.start)
        await client.send("show", "end")
        assert [text for text in before + await read_until(client, "end") if text != "end"][:4] == texts[:4]
    assert [event["text"] for event in node.history("show") if event["text"] != "end"] == texts
    assert {event["user"] for event in node.history("show")} == {user}


async def test_it_outlives_its_tokens(node, room, transport):
    async def fresh_token():
        return node.token("ana", ttl=2)

    async with open_client(node.url, [room], token=fresh_token, transport=transport) as client:
        texts = [str(number) for number in range(8)]
        for text in texts:
            assert (await client.send(room, text))["status"] == "accepted"
            await trio.sleep(0.5)
        assert await read_until(client, texts[-1]) == texts


async def test_join_and_leave(node, room, transport):
    async with open_client(node.url, [room], transport=transport) as client:
        await anext(client)
        client.join("@someone-else")
        assert (await anext(client))["error"] == "forbidden"
        client.leave(room)
        client.join(f"{room}-2")
        node.publish(room, "left")
        node.publish(f"{room}-2", "joined")
        assert await read_until(client, "joined") == ["joined"]


async def test_it_says_why_it_cannot_start(node, transport):
    with pytest.raises(Refusal, match="expired"):
        async with open_client(node.url, token=node.token("ana", ttl=-5), transport=transport):
            pass
    with pytest.raises(LinkLost):
        async with open_client(f"http://127.0.0.1:{free_port()}", transport=transport):
            pass


async def test_a_line_that_cannot_be_sent_fails_alone(node, room, transport):
    async with open_client(node.url, transport=transport) as client:
        with pytest.raises(Refusal) as refusal:
            await client.send(room, "x" * 70_000)
        with pytest.raises(UnicodeError):
            await client.send(room, "\ud800")
        assert (refusal.value.code, (await client.send(room, "hi"))["status"]) == ("too_large", "accepted")


@pytest.mark.parametrize(
    "frame",
    [
        {"type": "bye", "reason": "rate_limited", "reconnect": True},
        {"type": "error", "error": "rate_limited"},
    ],
    ids=["bye", "error"],
)
async def test_it_stays_away_for_as_long_as_it_is_told(autojump_clock, frame):
    connected_at = []

    async def receive():
        return frame | {"retry_after": 5}

    @asynccontextmanager
    async def connect(**_):
        connected_at.append(trio.current_time())
        yield SimpleNamespace(hello={"user": "ana", "session": "s"}, receive=receive)

    with trio.move_on_after(8):
        await Client(connect, ["show"], None, get=None)._run()
    assert connected_at == [0, pytest.approx(5.5, abs=0.5)]
