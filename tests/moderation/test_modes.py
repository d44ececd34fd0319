import json
from concurrent.futures import ThreadPoolExecutor

import redis

from hubbub.client import open_link
from tests.harness import wait_until
from tests.moderation.helpers import call, everywhere, fate, get, send
from tests.viewers import batches_until, next_frame, say


def set_modes(nodes, room, **modes):
    wanted = call(nodes[0], "PATCH", f"/v1/rooms/{room}/modes", **modes)
    for node in nodes:
        wait_until(lambda node=node: get(node, f"/v1/rooms/{room}/modes") == wanted)


def test_one_user_with_three_tabs_on_three_nodes_gets_one_line_through_slow_mode(nodes, user, room):
    set_modes(nodes, room, slow=600)
    with ThreadPoolExecutor(3) as pool:
        receipts = sorted(pool.map(lambda node: send(node, user, room), nodes), key=lambda r: r["status"])
    assert [receipt.get("reason") for receipt in receipts] == [None, "slow_mode", "slow_mode"]
    assert all(500 < receipt["retry_after"] <= 600 for receipt in receipts[1:])
    assert send(nodes[1], user, room, ref=receipts[0]["ref"]) == receipts[0]
    assert {fate(node, "mod", room, roles=["moderator"]) for node in nodes} == {"accepted"}
    assert fate(nodes[0], user, f"{room}-other") == "accepted"
    set_modes(nodes, room, slow=0.05)
    everywhere(nodes[:1], "accepted", user, room, ref=receipts[1]["ref"])


def test_a_plugin_changes_modes_by_announcing_it(nodes, room):
    request = json.dumps({"id": "once", "room": room, "modes": {"slow": 7}})
    with redis.Redis.from_url(nodes[0].settings["store__url"]) as store:
        store.spublish("hb1:{topic:modes.change}:messages", request)
    wait_until(lambda: get(nodes[2], f"/v1/rooms/{room}/modes")["slow"] == 7)


async def test_a_banned_spammer_cannot_return_as_a_guest_or_with_a_new_account(nodes, user, room):
    send(nodes[0], "regular", room)
    call(nodes[0], "PUT", f"/v1/bans/{user}", room=room)
    set_modes(nodes, room, signed_in_only=True, no_newcomers=True)
    async with open_link(nodes[1].url, rooms=[room]) as guest:
        assert (await say(guest, room, "back again"))["reason"] == "signed_in_only"
    assert [fate(node, f"{user}-2", room) for node in nodes] == ["no_newcomers"] * 3
    everywhere(nodes, "accepted", "regular", room)
    set_modes(nodes, room, newcomer_seconds=3600)
    assert fate(nodes[2], "regular", room) == "no_newcomers"
    assert fate(nodes[2], "new-vip", room, roles=["vip"]) == "accepted"


async def test_viewers_are_told_when_a_room_closes_and_opens(nodes, user, room, transport):
    async with open_link(nodes[2].url, transport, rooms=[room]) as link:
        await next_frame(link, "batch")
        set_modes(nodes, room, privileged_only=True)
        assert [fate(nodes[1], user, room, roles=roles) for roles in ([], ["vip"])] == [
            "privileged_only",
            "accepted",
        ]
        set_modes(nodes, room, closed=True)
        assert fate(nodes[1], user, room, roles=["host"], rooms=["*"]) == "room_closed"
        notice = (await batches_until(link, "Chat is closed."))[-1]["events"][-1]
        assert notice["data"]["modes"]["closed"] is True
        set_modes(nodes, room, closed=False, privileged_only=False)
        await batches_until(link, "Chat is open to everyone.")
        assert fate(nodes[1], user, room) == "accepted"


def test_the_command(nodes, room):
    assert nodes[0].cli("modes", room, "--slow", "5", "--no-newcomers") == (
        "Newcomers may not chat for now. Slow mode is on: one line every 5 s.\n"
    )
    assert nodes[0].cli("modes", room, "--reset") == "Chat is open to everyone.\n"


async def test_a_guest_cannot_outrun_slow_mode_with_new_ids(nodes, room):
    set_modes(nodes, room, slow=600)
    for node, expected in zip(nodes, ("accepted", "rejected"), strict=False):
        async with open_link(node.url, rooms=[room]) as guest:
            assert (await say(guest, room, "hi"))["status"] == expected
