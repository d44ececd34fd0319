"""Heavy but honest use goes unharmed under the default limits."""

import json
from collections import Counter
from contextlib import AsyncExitStack

import pytest
import trio

from hubbub.client import open_client, open_link
from tests.abuse.flooder import Flooder
from tests.abuse.floods import frame, while_flooding
from tests.harness import make_token
from tests.viewers import PATIENCE, eventually, get, line, next_frame, read_until, upgrade


def harm(node):
    """What the budget has refused or closed."""
    rows = node.api.get("/metrics").text.splitlines()
    return [row for row in rows if row.startswith("hubbub_budget_steps_total") and "slowed" not in row]


@pytest.fixture
def unharmed(guarded):
    before = harm(guarded)
    yield guarded
    assert harm(guarded) == before


async def gather(carrier, paths, then, text):
    """Each path's viewer comes from the one address. Once all are in, `then` must bring each the text."""
    arrived, refusals = [], Counter()

    async def read_to(stream, seen, wanted):
        while wanted not in seen:
            more = await stream.receive_some()
            assert more, seen
            seen += more

    async def view(path):
        while True:
            async with carrier.connect() as stream:
                status, seen = await carrier.ask(stream, upgrade(path))
                if status == 101:
                    await read_to(stream, seen, b'"batch"')
                    arrived.append(stream)
                    return await read_to(stream, b"", text.encode())
            refusals[(refusal := json.loads(seen))["message"]] += 1
            await trio.sleep(refusal["retry_after"])

    with trio.fail_after(2 * PATIENCE):
        async with trio.open_nursery() as nursery:
            for path in paths:
                nursery.start_soon(view, path)
            await eventually(lambda: len(arrived) == len(paths))
            await then(arrived)
    # The node's own queue of arrivals is no one's budget.
    assert refusals.keys() <= {"viewers are arriving too fast"}


async def test_a_thousand_signed_in_viewers_share_an_address(unharmed, room):
    async def chat(streams):
        for number, stream in enumerate(streams[:200]):
            await stream.send_all(frame(line(room, f"hello from {number}")))
        await eventually(lambda: len(unharmed.history(room)) == 200)
        unharmed.publish(room, "the end")

    paths = [f"/v1/ws?room={room}&token={make_token(f'fan-{number}')}" for number in range(1100)]
    await gather(Flooder(unharmed), paths, chat, "the end")


@pytest.mark.parametrize("signed_in", [True, False], ids=["signed in", "guests"])
async def test_a_whole_room_comes_back_after_a_deploy(unharmed, room, signed_in):
    unharmed.publish(room, "before")
    async with open_link(unharmed.url, rooms=[room]) as link:
        cursor = (await next_frame(link, "batch"))["cursor"]
    unharmed.publish(room, *(f"missed {number}" for number in range(20)))

    async def go_on(_):
        unharmed.publish(room, "the end")

    tokens = [make_token(f"back-{number}") if signed_in else "" for number in range(1000)]
    paths = [f"/v1/ws?cursor={cursor}&token={token}" for token in tokens]
    await gather(Flooder(unharmed), paths, go_on, "the end")


async def test_a_guest_talks_while_a_crowd_at_its_address_polls_a_busy_room(unharmed, room):
    school, slowed = Flooder(unharmed), 'hubbub_budget_steps_total{account="guests",step="slowed"}'
    before = unharmed.metric(slowed)

    async def keep_polling():
        async with school.connect() as stream:
            hello, batch = json.loads((await school.ask(stream, get(f"/v1/poll?room={room}")))[1])
            while True:
                path = f"/v1/poll?session={hello['session']}&cursor={batch['cursor']}"
                batch = [batch, *json.loads((await school.ask(stream, get(path)))[1])][-1]

    async def keep_publishing():
        while True:
            await trio.to_thread.run_sync(unharmed.publish, room, "news")
            await trio.sleep(0.1)

    async with school.connect() as stream, trio.open_nursery() as nursery:
        assert (await school.ask(stream, upgrade("/v1/ws")))[0] == 101
        nursery.start_soon(keep_publishing)
        for _ in range(400):
            nursery.start_soon(keep_polling)
            await trio.sleep(0.005)
        await eventually(lambda: unharmed.metric(slowed) > before + 800)
        for number in range(5):
            await stream.send_all(frame(line(room, f"line {number}")))
            while b"receipt" not in (answer := await stream.receive_some()):
                assert answer
            assert b"accepted" in answer
        nursery.cancel_scope.cancel()


async def test_a_viewer_has_eight_tabs(unharmed, room, transport):
    token, texts = make_token(room), [f"line {number}" for number in range(40)]
    async with AsyncExitStack() as stack:
        opening = [open_client(unharmed.url, [room], token=token, transport=transport) for _ in range(8)]
        tabs = [await stack.enter_async_context(tab) for tab in opening]
        for tab in tabs:
            await anext(tab)
        for number, text in enumerate(texts):
            if number % 5:
                unharmed.publish(room, text)
            else:
                assert (await tabs[number // 5].send(room, text))["status"] == "accepted"
            await trio.sleep(0.05)
        for tab in tabs:
            assert await read_until(tab, texts[-1]) == texts


async def test_a_bot_is_in_64_rooms(unharmed, room, transport):
    rooms = [f"{room}-{number}" for number in range(64)]
    async with open_client(unharmed.url, rooms, token=make_token(room), transport=transport) as bot:
        with trio.fail_after(PATIENCE):
            assert {(await anext(bot))["room"] for _ in rooms} == set(rooms)
            for name in rooms:
                unharmed.publish(name, name)
            heard = set()
            while heard != set(rooms):
                heard.update(event["text"] for event in (await anext(bot)).get("events", ()))
        for name in rooms[:8]:
            assert (await bot.send(name, "an answer"))["status"] == "accepted"


async def test_a_python_bot_adds_64_rooms_one_by_one(unharmed, room):
    async with open_client(unharmed.url, token=make_token(room)) as bot:
        with trio.fail_after(PATIENCE):
            for number in range(64):
                bot.join(name := f"{room}-{number}")
                while (await anext(bot))["room"] != name:
                    pass


async def test_a_signed_in_viewer_shares_an_address_with_a_flooding_guest(guarded, room):
    flooder = Flooder(guarded)

    async def talk():
        await eventually(lambda: flooder.heard["receipt rate_limited retry_after"] > 1000)
        async with flooder.connect() as stream:
            assert (await flooder.ask(stream, upgrade(f"/v1/ws?token={make_token(room)}")))[0] == 101
            await stream.send_all(frame(line(room, "still here")))
            await eventually(lambda: guarded.history(room))

    await while_flooding(flooder, "sends", talk)
