"""A show through a killed node, an emptied store and an erasure."""

from contextlib import AsyncExitStack

import pytest

from hubbub.store.keys import room_key
from tests.harness import wait_until
from tests.moderation.helpers import call, get, send, traced
from tests.shows.watching import WAYS, chat, put, start_poll, state_of, vote, watch

pytestmark = pytest.mark.xdist_group("shows")


async def test_a_show_goes_on_exactly_after_its_node_is_killed(nodes, start_node, room):
    doomed, cursors = start_node(store__url=nodes[0].store.url), {}
    poll = start_poll(doomed, room)
    put(doomed, room, "card", "kettle")
    rude = f"rude-{room}"
    seen = send(doomed, rude, room, "seen")["id"]
    async with AsyncExitStack() as stack:
        viewers = {way: await stack.enter_async_context(watch(doomed, room, room + way, way)) for way in WAYS}
        for viewer in viewers.values():
            await viewer.command("react", name="heart")
        for way, viewer in viewers.items():
            await viewer.until(lambda viewer=viewer: {"heart": 6} in [f.get("totals") for f in viewer.frames])
            cursors[way] = viewer.cursor
        for way in WAYS:
            assert vote(doomed, room, room + way, poll, 1) is None
        # The viewers' cursors are from before all of this.
        send(doomed, rude, room, "missed")
        cleared = call(doomed, "POST", f"/v1/rooms/{room}/clear")["id"]
        target = send(doomed, rude, room, "reported")["id"]
        for viewer in viewers.values():
            assert (await viewer.ask("report", target=target, reason="rude"))["status"] == "accepted"
        call(doomed, "PATCH", f"/v1/rooms/{room}/modes", roles_only=["subscriber"])
        call(doomed, "PUT", f"/v1/bans/{rude}", room=room)
        traced(nodes[0], 3, user=rude)
        doomed.kill()

    for node, way in zip(nodes * 2, WAYS, strict=True):
        async with watch(node, room, room + way, way, cursors[way]) as viewer:
            assert (await viewer.ask("vote", poll=poll, option=0))["reason"] == "already_voted"
            assert (await viewer.next("reactions"))["totals"] == {"heart": 6}
            await viewer.until(lambda: viewer.state.get("poll", {}).get("votes") == [0, 6])
            assert not viewer.opening.get("gap")
            await viewer.until(lambda: viewer.state.get("modes", {}).get("roles_only") == ["subscriber"])
            assert (await viewer.ask("send", text="let me in"))["reason"] == "roles_only"
            shown = [each["id"] for each in viewer.events if each["kind"] in ("clear", "chat")]
            assert shown == [cleared, target]
            assert seen in [each["target"] for each in viewer.events if each["kind"] == "delete"]
            assert (await viewer.ask("report", target=target, reason="again"))["status"] == "accepted"
    assert state_of(nodes[0], room)["card"] == "kettle"
    [reported] = get(nodes[1], f"/v1/rooms/{room}/reports")["reports"]
    assert (reported["target"], reported["count"]) == (target, len(WAYS))
    record = get(nodes[2], f"/v1/users/{rude}/record")
    assert [ban["room"] for ban in record["bans"]] == [room]
    assert [each["action"] for each in record["sanctions"]] == ["ban"]
    assert [each["deleted"] for each in record["lines"]] == [False, True, True]


def test_a_poll_closes_though_the_node_that_started_it_is_dead(nodes, start_node, room):
    doomed = start_node(store__url=nodes[0].store.url)
    counted = vote(doomed, room, room, start_poll(doomed, room, seconds=1), 0) is None
    doomed.kill()
    wait_until(lambda: state_of(nodes[0], room)["poll"]["closed"])
    assert state_of(nodes[0], room)["poll"]["votes"] == [counted, 0]


async def test_state_and_an_open_poll_survive_an_emptied_store(start_redis, start_node, room):
    store = start_redis()
    node = start_node(store__url=store.url)
    put(node, room, "card", "kettle")
    vote(node, room, "ana", poll := start_poll(node, room), 1)
    async with watch(node, room, "bo") as viewer:
        await viewer.until(lambda: viewer.state["poll"]["votes"] == [0, 1])
        before = viewer.state
        store.client.flushall()
        chat(node, room, "after")
        [gap] = await viewer.until(lambda: [frame for frame in viewer.frames if frame.get("gap")])
        assert gap["state"] == before
        assert (await viewer.ask("vote", poll=poll, option=0))["status"] == "accepted"
        await viewer.until(lambda: viewer.state["poll"]["votes"] == [1, 1])
        assert viewer.state["poll"]["inexact"]
    wait_until(lambda: store.client.hexists("hb1:{ledger:room-state}:entries", room))
    assert state_of(start_node(store__url=store.url), room) == viewer.state


def test_a_users_vote_and_pinned_line_are_exported_and_erased(nodes, room):
    node, user = nodes[0], f"leaver-{room}"
    [line] = chat(node, room, "my own words", user=user)
    node.api.put(f"/v1/rooms/{room}/pin", json={"target": line}).raise_for_status()
    vote(node, room, user, start_poll(node, room), 1)
    wait_until(lambda: state_of(node, room)["poll"]["votes"] == [0, 1])
    node.store.client.delete(room_key(room, "log"))  # which a pin outlives

    exported = nodes[1].api.get(f"/v1/users/{user}/export").text
    assert ('"kind":"vote"' in exported, '"key":"pin"' in exported) == (True, True)
    erased = nodes[1].api.delete(f"/v1/users/{user}").raise_for_status().json()["erased"]

    assert (erased["polls"], erased["state"]) == ({"vote": 1}, {"value": 1})
    wait_until(lambda: state_of(node, room)["poll"]["votes"] == [0, 0])
    assert b"my own words" not in node.store.client.hget("hb1:{ledger:room-state}:entries", room)
    assert "pin" not in state_of(nodes[2], room)


def test_a_purge_of_all_rooms_unpins_a_line_whose_log_has_expired(nodes, room):
    node, user = nodes[0], f"purged-{room}"
    [line] = chat(node, room, "pinned", user=user)
    node.api.put(f"/v1/rooms/{room}/pin", json={"target": line}).raise_for_status()
    notes = node.store.client.keys(f"*:rooms:{user}")
    assert node.store.client.delete(room_key(room, "log"), room_key(room, "state"), *notes) == 3
    nodes[1].api.post(f"/v1/users/{user}/purge", json={}).raise_for_status()
    assert state_of(nodes[1], room) == {}
