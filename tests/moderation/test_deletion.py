from contextlib import AsyncExitStack

import pytest

from hubbub.client import open_link
from hubbub.rooms.pacing import Pacer
from tests.gateway.test_feed import make_line
from tests.moderation.helpers import call, get, send, texts
from tests.viewers import batches_until, next_frame, texts_of


async def test_a_deleted_line_is_gone_in_every_bucket_and_from_resume_and_history(nodes, room, transport):
    async with AsyncExitStack() as stack:
        links, cursors = [], []
        for node in (*nodes[:2], nodes[1]):
            links.append(await stack.enter_async_context(open_link(node.url, transport, rooms=[room])))
            cursors.append((await next_frame(links[-1], "batch"))["cursor"])
        assert len(nodes[0].room(room)["buckets"]) == 2
        target = send(nodes[0], "host", room, "oops", roles=["host"], rooms=["*"])["id"]
        nodes[0].publish(room, "kept")
        for link in links:
            await batches_until(link, "kept")
        # A newcomer's batch is now encoded and cached, with the line in it.
        async with open_link(nodes[1].url, transport, rooms=[room]) as early:
            assert texts_of(await next_frame(early, "batch")) == ["oops", "kept"]
        call(nodes[2], "DELETE", f"/v1/rooms/{room}/events/{target}")
        nodes[2].publish(room, "end")
        for link in links:
            events = [event for batch in await batches_until(link, "end") for event in batch["events"]]
            assert (events[0]["kind"], events[0]["target"]) == ("delete", target)
    # The last node has not had the room open, and reads it from the store.
    for node in nodes[1:]:
        for resumed in ([cursors[0]], []):
            async with open_link(
                node.url, transport, rooms=[room], cursors=resumed, msgpack=transport != "stream"
            ) as link:
                batches = await batches_until(link, "end")
                assert texts_of(*batches) == ["kept", None, "end"]
                assert not any(batch.get("gap") or batch.get("skipped") for batch in batches)
    assert texts(nodes[0], room) == ["kept", "end"]


async def test_a_purge_reaches_far_back_and_spares_what_follows(nodes, user, room):
    async with open_link(nodes[0].url, rooms=[room]) as link:
        cursor = (await next_frame(link, "batch"))["cursor"]
    events = [
        {"kind": "chat", "user": (user, "ana")[number % 2], "text": str(number)} for number in range(1200)
    ]
    nodes[0].api.post(f"/v1/rooms/{room}/events", json=events).raise_for_status()
    call(nodes[1], "POST", f"/v1/users/{user}/purge", room=room)
    send(nodes[1], user, room, "sorry", roles=["vip"])
    left = [*map(str, range(1, 1200, 2)), "sorry"]
    assert texts(nodes[2], room) == left
    assert [event.get("text") for event in nodes[2].history(room, limit=4)] == ["1197", "1199", None, "sorry"]
    for node in (nodes[0], nodes[2]):
        async with open_link(node.url, rooms=[room], cursors=[cursor]) as link:
            assert list(filter(None, texts_of(*await batches_until(link, "sorry")))) == left


def test_history_can_be_followed(nodes, room):
    nodes[0].publish(room, "one")
    after = get(nodes[1], f"/v1/rooms/{room}/history")["next"]
    assert get(nodes[1], f"/v1/rooms/{room}/history", after=after) == {"events": [], "next": after}
    nodes[0].publish(room, "two")
    assert texts_of(get(nodes[2], f"/v1/rooms/{room}/history", after=after)) == ["two"]


def test_a_deletion_does_not_wait_in_a_busy_bucket_and_the_rate_still_holds():
    pacer, sent = Pacer(0), 0
    for tick in range(100):
        lines = [make_line(tick * 100 + number, sender=f"s{number}") for number in range(100)]
        lines[-1].json, lines[-1].sender = b'{"kind":"delete"}', ""
        pacer.add(lines)
        due = pacer.release(tick / 10, rate=10)
        assert due[-1] is lines[-1]
        sent += len(due) - 1
    assert sent == pytest.approx(10 * 10 + 20, abs=5)
