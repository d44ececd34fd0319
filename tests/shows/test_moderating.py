"""Rooms for some roles only, clearing a room, and looking a user up."""

import json

import pytest

from hubbub.intake.clearing import MAX_TOLD
from tests.moderation.helpers import call, everywhere, fate, get, send, texts
from tests.shows.watching import bearer, hold_word, watch

pytestmark = pytest.mark.xdist_group("shows")


async def test_a_room_for_subscribers_rejects_others(nodes, room, way):
    call(nodes[0], "PATCH", f"/v1/rooms/{room}/modes", roles_only=["subscriber", "founder"])
    everywhere(nodes, "roles_only", room, room, roles=["follower"])
    async with (
        watch(nodes[1], room, room, way) as other,
        watch(nodes[2], room, "s", way, roles=["founder"]) as paid,
    ):
        assert other.state["modes"]["roles_only"] == ["subscriber", "founder"]
        assert (await other.ask("send", text="let me in"))["reason"] == "roles_only"
        assert (await paid.ask("send", text="hello"))["status"] == "accepted"


def test_a_role_counts_only_in_its_own_rooms_and_staff_need_none(nodes, room):
    call(nodes[0], "PATCH", f"/v1/rooms/{room}/modes", roles_only=["subscriber"])
    claims = [{"room_roles": {where: ["subscriber"]}} for where in (room, "elsewhere")] + [{"roles": ["vip"]}]
    assert [fate(nodes[0], room, room, **each) for each in claims] == ["accepted", "roles_only", "accepted"]


def test_the_command_turns_roles_only_on_and_off(nodes, room):
    on = nodes[0].cli("modes", room, "--roles-only", "subscriber")
    assert on == "Only viewers with the role subscriber may chat.\n"
    assert get(nodes[0], "/v1/audit", room=room)["entries"][0]["details"] == {"roles_only": ["subscriber"]}
    nodes[0].cli("modes", room, "--any-role")
    everywhere(nodes, "accepted", room, room)


@pytest.mark.parametrize("roles", ["subscriber", [""], ["a"] * 21, ["a" * 129], ["a" * 100] * 10, [1], None])
def test_bad_roles_are_refused(nodes, room, roles):
    assert nodes[0].api.patch(f"/v1/rooms/{room}/modes", json={"roles_only": roles}).status_code == 400


def test_the_longest_roles_fit_in_the_notice_and_the_state(nodes, room):
    roles = [chr(0x1F600 + number) * 24 for number in range(10)]
    assert call(nodes[0], "PATCH", f"/v1/rooms/{room}/modes", roles_only=roles)["roles_only"] == roles


def shown(viewer):
    """Gives what a client would show that knows only of `delete`."""
    lines = []
    for event in viewer.events:
        if event["kind"] == "chat":
            lines.append(event)
        elif event["kind"] == "delete":
            lines = [
                each
                for each in lines
                if event.get("user", event.get("target")) not in (each["user"], each["id"])
            ]
    return [each["text"] for each in lines]


async def test_clearing_reaches_live_viewers_resumes_and_newcomers(nodes, room, way):
    async with watch(nodes[1], room, room, way) as live:
        cursor = live.cursor
        for node, user in zip(nodes, "abc", strict=True):
            send(node, user, room, "before")
        cleared = call(nodes[0], "POST", f"/v1/rooms/{room}/clear")["id"]
        send(nodes[2], "a", room, "after")
        await live.until(lambda: "after" in shown(live))
    assert shown(live) == texts(nodes[0], room) == ["after"]
    assert [event["id"] for event in live.events if event["kind"] == "clear"] == [cleared]
    for node, start in ((nodes[1], cursor), (nodes[2], cursor), (nodes[0], None)):
        async with watch(node, room, room, way, start) as viewer:
            await viewer.until(lambda: "after" in shown(viewer))
            assert "before" not in str(viewer.frames)
            assert not viewer.opening.get("gap")


async def test_clearing_many_lines_sends_viewers_only_the_latest_deletions(nodes, room):
    crowd = [{"kind": "chat", "user": f"u{number}", "text": "before"} for number in range(MAX_TOLD + 150)]
    nodes[0].api.post(f"/v1/rooms/{room}/events", json=crowd).raise_for_status()
    async with watch(nodes[1], room, room) as live:
        nodes[0].cli("clear", room)
        await live.until(lambda: live.events[-1]["kind"] == "clear")
    assert (shown(live), sum(event["kind"] == "delete" for event in live.events)) == ([], MAX_TOLD)
    assert get(nodes[2], f"/v1/rooms/{room}/earlier")["events"] == []
    assert [entry["action"] for entry in get(nodes[2], "/v1/audit", room=room)["entries"]] == ["room.clear"]


async def test_clearing_names_a_shadowed_sender_to_no_one_else(nodes, room):
    call(nodes[0], "PUT", "/v1/bans/troll", room=room, shadow=True)
    send(nodes[0], "troll", room, "bait")
    async with watch(nodes[1], room, "troll") as own, watch(nodes[1], room, room) as other:
        call(nodes[0], "POST", f"/v1/rooms/{room}/clear")
        for viewer in (own, other):
            await viewer.until(lambda viewer=viewer: "clear" in [event["kind"] for event in viewer.events])
    assert (shown(own), "troll" in str(other.frames)) == ([], False)


@pytest.fixture
def offender(nodes, room):
    """It has a past in two rooms."""
    word = hold_word(nodes[0], room)
    call(nodes[0], "POST", f"/v1/rooms/{room}/held/{send(nodes[0], room, room, word)['id']}/refuse")
    call(nodes[1], "DELETE", f"/v1/rooms/{room}/events/{send(nodes[1], room, room, 'gone')['id']}")
    call(nodes[0], "PUT", f"/v1/bans/{room}", room=room, seconds=0.001, reason="a warning")
    call(nodes[2], "PUT", f"/v1/bans/{room}", room=f"{room}-2", shadow=True)
    send(nodes[2], room, f"{room}-2", "unseen")
    return room


def test_a_lookup_has_lines_and_sanctions_from_all_rooms_and_nodes(nodes, room, offender):
    record = json.loads(nodes[2].cli("lookup", offender, "--json"))
    assert [(ban["room"], ban["shadow"]) for ban in record["bans"]] == [(f"{room}-2", True)]
    assert [each["action"] for each in record["sanctions"]] == ["ban", "ban", "line.delete", "held.refuse"]
    fates = [(line["status"], line["shadowed"], line["deleted"]) for line in record["lines"]]
    assert fates == [("accepted", True, False), ("accepted", False, True), ("rejected", False, False)]
    [entry] = get(nodes[0], "/v1/audit", limit=1)["entries"]
    assert (entry["action"], entry["details"]) == ("user.lookup", {"user": offender})


def test_a_rooms_moderator_looks_up_only_that_room(nodes, room, offender):
    staff = bearer(nodes[0], "staff", roles=["moderator"], rooms=[room])
    record = nodes[0].api.get(f"/v1/users/{offender}/record", headers=staff).json()
    assert {item["room"] for name in ("bans", "sanctions", "lines") for item in record[name]} == {room}
    assert "127.0.0.1" not in str(record)


def test_the_lookup_command_tells_the_story(nodes, room, offender):
    printed = nodes[2].cli("lookup", offender)
    for part in (f"is shadow-banned in {room}-2 for good", "reason='a warning'", "[accepted, deleted]  gone"):
        assert part in printed
