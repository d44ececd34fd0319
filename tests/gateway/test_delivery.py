"""What viewers get. Every test here runs over all three transports."""

import time

import pytest
import trio

from hubbub.client import open_client, open_link
from tests.viewers import batches_until, eventually, line, next_frame, post, say, texts_of, texts_until

AWKWARD = [
    "<b>x</b> &amp;",
    "</script>",
    "a\ndata: b\n\nid: c\r\n",
    "a\u2028b\u2029\x85",
    "a\0b",
    "\\u0041 😀",
]


async def test_hello_then_a_cursor_even_in_a_silent_room(node, room, transport):
    async with open_link(node.url, transport, rooms=[room], token=node.token("ana")) as link:
        assert link.hello["user"] == "ana"
        assert link.hello["node"] == node.api.get("/healthz").json()["node"]
        batch = await link.receive()
    assert (batch["type"], batch["room"], batch["events"]) == ("batch", room, [])
    assert batch["cursor"]
    assert not {"gap", "skipped"} & batch.keys()


@pytest.mark.parametrize("msgpack", [False, True])
async def test_a_line_arrives_as_its_receipt_says(node, room, transport, msgpack):
    data = {"color": "#ff0000", "time": 1.5, "tags": [1, None, True]}
    # A stream is text, so it has no MessagePack form.
    options = {"msgpack": msgpack and transport != "stream"}
    async with (
        open_link(node.url, transport, rooms=[room], **options) as viewer,
        open_link(node.url, transport, token=node.token("u1", name="Ana"), msgpack=msgpack) as sender,
    ):
        await next_frame(viewer, "batch")
        receipt = await say(sender, room, "你好", "c1", data=data)
        [event] = (await next_frame(viewer, "batch"))["events"]
    assert receipt == {
        "type": "receipt",
        "ref": "c1",
        "status": "accepted",
        "id": event["id"],
        "text": "你好",
    }
    assert abs(event.pop("at") / 1000 - time.time()) < 60
    assert event == {
        "kind": "chat",
        "id": event["id"],
        "user": "u1",
        "name": "Ana",
        "text": "你好",
        "data": data,
    }


async def test_awkward_text_stays_text(node, room, transport):
    name = "".join(AWKWARD)
    async with (
        open_link(node.url, transport, rooms=[room]) as viewer,
        open_client(node.url, transport=transport, token=node.token("u", name=name)) as sender,
    ):
        await sender.send_many(room, AWKWARD)
        batches = await batches_until(viewer, AWKWARD[-1])
    events = [event for batch in batches for event in batch["events"]]
    assert [(event["name"], event["text"]) for event in events] == [(name, text) for text in AWKWARD]
    assert node.history(room) == events


async def test_a_burst_from_many_senders_arrives_once_and_in_the_logs_order(node, room, transport):
    async def chatter(user):
        async with open_client(node.url, token=node.token(user)) as sender:
            await sender.send_many(room, [f"{user} {number}" for number in range(400)])

    async with open_link(node.url, transport, rooms=[room]) as viewer:
        await next_frame(viewer, "batch")
        async with trio.open_nursery() as nursery:
            for user in "abc":
                nursery.start_soon(chatter, user)
        node.publish(room, "end")
        texts = await texts_until(viewer, "end")
    assert texts == [event["text"] for event in node.history(room)]
    for user in "abc":
        assert [text for text in texts if text[0] == user] == [f"{user} {number}" for number in range(400)]


async def test_several_rooms_share_a_session(node, room, transport):
    rooms = [room, f"{room}:直播"]
    async with open_link(node.url, transport, rooms=rooms) as link:
        assert [(await next_frame(link, "batch"))["room"] for _ in rooms] == rooms
        node.publish(f"{room}-other", "unseen")
        for name in rooms:
            node.publish(name, f"for {name}")
            batch = await next_frame(link, "batch")
            assert (batch["room"], texts_of(batch)) == (name, [f"for {name}"])


async def test_a_newcomer_gets_recent_history(node, room, transport):
    node.publish(room, *map(str, range(100)))
    async with open_link(node.url, transport, rooms=[room]) as link:
        batch = await next_frame(link, "batch")
    assert texts_of(batch) == [str(number) for number in range(70, 100)]
    assert batch["history"]


async def cursor_of(node, room):
    async with open_link(node.url, rooms=[room]) as link:
        return (await next_frame(link, "batch"))["cursor"]


@pytest.mark.parametrize("missed", [1, 3000])
async def test_a_cursor_resumes_exactly_on_any_transport(node, room, transport, missed):
    node.publish(room, "seen")
    cursor = await cursor_of(node, room)
    texts = [f"{number} {'x' * 500}" for number in range(missed)]
    node.publish(room, *texts)
    async with open_link(node.url, transport, rooms=[room], cursors=[cursor]) as link:
        node.publish(room, "live")
        assert await texts_until(link, "live") == [*texts, "live"]


async def test_a_cursor_resumes_from_the_store_on_a_node_that_never_saw_the_room(
    start_node, start_redis, transport
):
    url = start_redis().url
    first, second = start_node(store__url=url), start_node(store__url=url)
    cursor = await cursor_of(first, "show")
    texts = [str(number) for number in range(2000)]
    first.publish("show", *texts)
    async with open_link(second.url, transport, rooms=["show"], cursors=[cursor]) as link:
        first.publish("show", "live")
        assert await texts_until(link, "live") == [*texts, "live"]


async def test_gap_is_said_exactly_when_history_no_longer_reaches_the_cursor(start_node, transport):
    node = start_node(rooms__log_size=50)
    cursors = {room: await cursor_of(node, room) for room in ("fits", "overflows")}
    node.publish("fits", *map(str, range(1, 51)))
    node.publish("overflows", *map(str, range(51)))
    node.stop()
    node.start()
    async with open_link(node.url, transport, rooms=["fits"], cursors=[cursors["fits"]]) as link:
        assert await texts_until(link, "50") == [str(number) for number in range(1, 51)]
    async with open_link(node.url, transport, rooms=["overflows"], cursors=[cursors["overflows"]]) as link:
        batch = await next_frame(link, "batch")
        assert (batch["gap"], texts_of(batch)[-1]) == (True, "50")
        node.publish("overflows", "live")
        assert await texts_until(link, "live") == ["live"]


async def test_a_private_room_reaches_its_user(node, transport):
    user = f"tenant/{transport}|{{1}}"
    async with open_link(
        node.url, transport, rooms=[f"@{user}"], token=node.token(user, rooms=["show"])
    ) as link:
        node.publish(f"@{user}", "for you")
        assert await texts_until(link, "for you") == ["for you"]


async def test_lines_stay_in_their_bucket_unless_privileged(start_node, transport):
    node = start_node(rooms__bucket_size=1)
    ana, bo, host = node.token("ana"), node.token("bo"), node.token("h", room_roles={"sh*": ["host"]})
    async with open_link(node.url, transport, rooms=["show"], token=ana) as first:
        await next_frame(first, "batch")
        async with open_link(node.url, transport, rooms=["show"], token=bo) as second:
            await next_frame(second, "batch")
            assert node.room("show") == {
                "viewers": 2,
                "buckets": [{"id": 0, "viewers": 1}, {"id": 1, "viewers": 1}],
            }
            for token, text in ((ana, "ana"), (bo, "bo"), (host, "host")):
                post(node, token, line("show", text))
            node.publish("show", "notice")
            assert await texts_until(first, "notice") == ["ana", "host", "notice"]
            assert await texts_until(second, "notice") == ["bo", "host", "notice"]


async def test_a_flood_is_sampled_and_counted(start_node, transport):
    node = start_node(rooms__viewer_rate=20)
    async with (
        open_link(node.url, transport, rooms=["show"]) as viewer,
        open_client(node.url, token=node.token("flooder")) as flooder,
    ):
        await next_frame(viewer, "batch")
        await flooder.send_many("show", ["spam"] * 500)
        post(node, node.token("quiet"), line("show", "my one line"))
        node.publish("show", "end")
        batches = await batches_until(viewer, "end")
    texts, skipped = texts_of(*batches), sum(batch.get("skipped", 0) for batch in batches)
    assert len(texts) + skipped == 502
    assert skipped
    assert texts[-2:] == ["my one line", "end"]


async def test_viewers_are_told_when_the_node_stops(start_node, transport):
    node = start_node()
    async with open_link(node.url, transport, rooms=["show"]) as link:
        await next_frame(link, "batch")
        await eventually(lambda: node.metric("hubbub_sessions") == 1)
        exit_status = await trio.to_thread.run_sync(node.stop)
        assert await next_frame(link, "bye") == {"type": "bye", "reason": "draining", "reconnect": True}
    assert exit_status == 0
