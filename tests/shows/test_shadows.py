"""Shadow bans: the sender sees all as usual, and no one else sees anything."""

from contextlib import AsyncExitStack

import pytest

from tests.harness import wait_until
from tests.moderation.helpers import call, get, send, texts
from tests.shows.watching import WAYS, bearer, hold_word, start_poll, state_of, vote, watch
from tests.viewers import line, post

pytestmark = pytest.mark.xdist_group("shows")


@pytest.fixture
def troll(nodes, room):
    call(nodes[0], "PUT", f"/v1/bans/troll-{room}", room=room, shadow=True, message="never shown")
    for node in nodes:
        wait_until(lambda node=node: get(node, "/v1/bans", room=room)["bans"])
    return f"troll-{room}"


def said(viewer):
    return [event["text"] for event in viewer.events if event["kind"] == "chat"]


async def said_until(viewer, text):
    await viewer.until(lambda: text in said(viewer))
    return said(viewer)


async def test_only_the_senders_tabs_get_the_line(nodes, room, troll, way):
    async with (
        watch(nodes[0], room, troll, way) as sender,
        watch(nodes[1], room, troll, way) as tab,
        watch(nodes[0], room, room, way) as other,
    ):
        receipt = await sender.ask("send", text="bait", ref="r")
        send(nodes[2], room, room, "end")
        assert await said_until(sender, "end") == await said_until(tab, "end") == ["bait", "end"]
        assert await said_until(other, "end") == ["end"]
    usual = {"type": "receipt", "status": "accepted", "ref": "r", "text": "bait"}
    assert receipt == usual | {"id": sender.events[0]["id"]}
    assert sender.events[0].keys() == sender.events[1].keys()
    assert sender.of_type("standing") == []
    assert not any(batch.get("skipped") for batch in other.of_type("batch"))


async def test_the_sender_has_the_line_after_its_node_is_killed(nodes, start_node, room, troll):
    doomed, cursors = start_node(store__url=nodes[0].store.url), {}
    async with AsyncExitStack() as stack:
        for way in WAYS:
            cursors[way] = (await stack.enter_async_context(watch(doomed, room, troll, way))).cursor
        send(doomed, troll, room, "bait")
    doomed.kill()
    send(nodes[0], room, room, "end")
    for node, way in zip(nodes * 2, WAYS, strict=True):
        for cursor in (cursors[way], None):
            async with (
                watch(node, room, troll, way, cursor) as own,
                watch(node, room, room, way, cursor) as other,
            ):
                assert await said_until(own, "end") == ["bait", "end"]
                assert await said_until(other, "end") == ["end"]


async def test_another_shadowed_user_does_not_push_the_line_out_of_history(nodes, room, troll):
    call(nodes[0], "PUT", f"/v1/bans/{room}", room=room, shadow=True)
    send(nodes[0], troll, room, "bait")
    for number in range(31):
        send(nodes[0], room, room, f"more {number}")
    async with watch(nodes[1], room, troll) as viewer:
        assert said(viewer) == ["bait"]


async def test_a_shadow_ban_comes_and_goes_with_no_frame(nodes, room):
    async with watch(nodes[0], room, room) as viewer:
        for seconds in (0.01, None):
            call(nodes[0], "PUT", f"/v1/bans/{room}", shadow=True, seconds=seconds)
        call(nodes[0], "DELETE", f"/v1/bans/{room}")
        call(nodes[0], "PUT", f"/v1/bans/{room}", room=room, message="a plain one")
        assert (await viewer.next("standing"))["banned"]["message"] == "a plain one"


async def test_a_shadow_ban_in_the_place_of_a_plain_one_looks_like_freedom(nodes, room):
    call(nodes[0], "PUT", f"/v1/bans/{room}", room=room)
    async with watch(nodes[0], room, room) as viewer:
        call(nodes[1], "PUT", f"/v1/bans/{room}", room=room, shadow=True)
        await viewer.until(lambda: None in [frame["banned"] for frame in viewer.of_type("standing")])


def test_a_timeout_beside_a_shadow_ban_says_only_its_own_end(nodes, room, troll):
    call(nodes[0], "PUT", f"/v1/bans/{troll}", seconds=60)
    receipt = send(nodes[0], troll, room)
    assert (receipt["reason"], 0 < receipt["retry_after"] <= 60) == ("banned", True)


def test_other_rules_still_answer_the_sender(nodes, room, troll):
    call(nodes[0], "PATCH", f"/v1/rooms/{room}/modes", slow=600)
    assert [send(nodes[0], troll, room).get("reason") for _ in range(2)] == [None, "slow_mode"]


@pytest.mark.parametrize("ban", ["of the address, beforehand", "of the user, meanwhile"])
async def test_an_approved_line_still_reaches_only_its_sender(nodes, room, ban):
    if "address" in ban:
        call(nodes[0], "PUT", "/v1/address-bans/127.0.0.1", room=room, shadow=True, force=True)
    held = send(nodes[0], troll := f"troll-{room}", room, word := hold_word(nodes[0], room))
    if "user" in ban:
        call(nodes[1], "PUT", f"/v1/bans/{troll}", room=room, shadow=True)
    call(nodes[1], "POST", f"/v1/rooms/{room}/held/{held['id']}/approve")
    async with watch(nodes[2], room, troll) as own, watch(nodes[2], room, room) as other:
        assert (said(own), said(other)) == ([word], [])


async def test_a_screened_line_reaches_only_its_sender(nodes, room, troll):
    events = [{"kind": "chat", "user": user, "text": user} for user in (troll, room)]
    options = {"params": {"screen": "true"}, "headers": {"Idempotency-Key": "paid"}}
    nodes[0].api.post(f"/v1/rooms/{room}/events", json=events, **options).raise_for_status()
    async with watch(nodes[2], room, troll) as own, watch(nodes[2], room, room) as other:
        assert (said(own), said(other)) == ([troll, room], [room])


def test_a_shadowed_host_cannot_speak_through_a_notice(nodes, room, troll):
    staff = bearer(nodes[0], troll, roles=["host"], rooms=[room])
    answer = nodes[0].api.post(
        f"/v1/rooms/{room}/events", json={"kind": "notice", "text": "bait"}, headers=staff
    )
    assert (answer.status_code, "ban" in answer.text) == (403, False)


def test_moderators_find_the_line_in_a_trace_and_not_in_history(nodes, room, troll):
    line_id = send(nodes[0], troll, room, "bait")["id"]
    assert texts(nodes[1], room) == []
    assert "bans: shadow" in nodes[0].cli("trace", "--id", line_id)


def test_the_command_makes_a_shadow_ban_that_is_audited(nodes, room):
    assert "is shadow-banned" in nodes[0].cli("bans", "add", room, "--room", room, "--shadow")
    assert get(nodes[1], "/v1/audit", room=room)["entries"][0]["details"]["shadow"] is True


def test_only_the_sender_can_reply_to_the_line_or_report_it(nodes, room, troll):
    target = send(nodes[0], troll, room, "bait")["id"]
    for command in (
        line(room, "again") | {"reply_to": target},
        {"op": "report", "room": room, "target": target},
    ):
        reasons = [post(nodes[1], nodes[1].token(user), command).get("reason") for user in (troll, room)]
        assert reasons == [None, "unknown_target"]
    assert get(nodes[0], f"/v1/rooms/{room}/reports")["reports"] == []


def test_votes_are_answered_as_usual_and_not_counted(nodes, room, troll):
    poll = start_poll(nodes[0], room)
    for user in (troll, room):
        answers = [
            vote(node, room, user, poll, option) for node, option in zip(nodes, (9, 1, 0), strict=True)
        ]
        assert answers == ["unknown_option", None, "already_voted"]
    wait_until(lambda: sum(state_of(nodes[0], room)["poll"]["votes"]))
    assert state_of(nodes[0], room)["poll"]["votes"] == [0, 1]


def test_reactions_are_answered_as_usual_and_not_counted(nodes, room, troll):
    for user in (troll, room):
        commands = [{"op": "react", "room": room, "name": name} for name in ("boo", "heart")]
        answers = [post(nodes[0], nodes[0].token(user), command).get("reason") for command in commands]
        assert answers == ["unknown_reaction", None]
    assert wait_until(lambda: get(nodes[0], f"/v1/rooms/{room}/reactions")["totals"]) == {"heart": 1}


def test_a_plugin_that_knows_nothing_of_shadows_never_gets_the_command(nodes, room, troll):
    fatal = {"op": "nod", "room": room, "how": "fatally"}
    assert post(nodes[0], nodes[0].token(troll), fatal)["status"] == "accepted"
