"""What a viewer is told of their own bans and held lines."""

from contextlib import AsyncExitStack

import pytest

from hubbub.client import open_client, open_link
from tests.moderation.helpers import call, send
from tests.shows.watching import WAYS, Viewer, hold_word, watch

pytestmark = pytest.mark.xdist_group("shows")


def ban(node, user, **terms):
    return call(node, "PUT", f"/v1/bans/{user}", **terms)


async def standing(viewer, **wanted):
    """A frame may come twice, so this waits until the latest is as wanted."""

    def is_so():
        return (frames := viewer.of_type("standing")) and wanted.items() <= frames[-1].items() and frames[-1]

    return await viewer.until(is_so)


async def test_a_timeout_is_told_at_once_and_so_is_its_lifting(nodes, room, way):
    async with watch(nodes[0], room, room, way) as viewer:
        until = ban(nodes[1], room, room=room, seconds=600, message="cool off", reason="private")["until"]
        banned = {"until": until, "message": "cool off"}
        assert await viewer.next("standing") == {
            "type": "standing",
            "room": room,
            "banned": banned,
            "held": [],
        }
        call(nodes[2], "DELETE", f"/v1/bans/{room}", room=room)
        await standing(viewer, banned=None)


async def test_a_timeout_that_ends_by_itself_is_told(nodes, room):
    async with AsyncExitStack() as stack:
        places = zip(nodes * 2, WAYS, strict=True)
        tabs = [await stack.enter_async_context(watch(node, room, room, way)) for node, way in places]
        ban(nodes[1], room, seconds=600)
        for tab in tabs:
            assert (await tab.next("standing"))["banned"]
        ban(nodes[1], room, seconds=0.5)
        for tab in tabs:
            await standing(tab, banned=None)
        assert (await tabs[0].ask("send", text="back"))["status"] == "accepted"


async def test_a_timeouts_end_is_told_after_a_large_import_of_others(start_node, room):
    async with watch(node := start_node(), room, room) as viewer:
        ban(node, room, seconds=4)
        assert (await viewer.next("standing"))["banned"]
        for prefix in "ab":
            call(node, "POST", "/v1/bans", subjects=[f"{prefix}{n}" for n in range(8000)], seconds=600)
        await standing(viewer, banned=None)


async def test_standing_is_told_again_after_its_node_is_killed(nodes, start_node, room):
    doomed, cursors, held = start_node(store__url=nodes[0].store.url), {}, {}
    word = hold_word(doomed, room)
    for way in WAYS:
        async with watch(doomed, room, room + way, way) as viewer:
            held[way] = [{"id": (await viewer.ask("send", text=word))["id"], "text": word}]
            await standing(viewer, held=held[way])
            cursors[way] = viewer.cursor
    call(doomed, "POST", "/v1/bans", subjects=[room + way for way in WAYS], message="goodbye")
    doomed.kill()
    newcomer = start_node(store__url=nodes[0].store.url)
    for node, way in zip([newcomer, *nodes, newcomer, nodes[0]], WAYS, strict=True):
        async with watch(node, room, room + way, way, cursors[way]) as viewer:
            await standing(viewer, held=held[way], banned={"until": None, "message": "goodbye"})


async def test_held_lines_are_listed_in_every_tab_until_they_are_decided(nodes, room, way):
    word = hold_word(nodes[0], room)
    async with watch(nodes[1], room, room, way) as viewer:
        send(nodes[0], f"other-{room}", room, word)
        lines = [
            {"id": send(nodes[0], room, room, text)["id"], "text": text} for text in (word, f"{word} too")
        ]
        await standing(viewer, held=lines, banned=None)
        call(nodes[2], "POST", f"/v1/rooms/{room}/held/{lines[0]['id']}/approve")
        await standing(viewer, held=lines[1:])
        call(nodes[2], "POST", f"/v1/rooms/{room}/held/{lines[1]['id']}/refuse")
        await standing(viewer, held=[])


async def test_the_longest_ban_is_shown_and_then_the_one_that_is_left(nodes, room):
    shorter = ban(nodes[0], room, room=room, seconds=600, message="here")
    ban(nodes[0], room, message="everywhere")
    async with watch(nodes[0], room, room) as viewer:
        await standing(viewer, banned={"until": None, "message": "everywhere"})
        call(nodes[1], "DELETE", f"/v1/bans/{room}")
        await standing(viewer, banned={"until": shorter["until"], "message": "here"})


async def test_an_address_ban_is_told_to_those_at_the_address(nodes, room, way):
    async with watch(nodes[0], room, room, way) as viewer:
        call(nodes[1], "PUT", "/v1/address-bans/127.0.0.1", room=room, force=True, message="raid")
        await standing(viewer, banned={"until": None, "message": "raid"})
        call(nodes[1], "DELETE", "/v1/address-bans/127.0.0.1", room=room)
        await standing(viewer, banned=None)


async def test_a_new_guest_learns_of_the_ban_that_it_inherits_but_not_the_message(nodes, room):
    async with open_link(nodes[0].url, rooms=[room]) as first:
        await Viewer(first, room).ask("send", text="trolling")
    ban(nodes[0], first.hello["user"], room=room, message="for the first guest")
    async with open_link(nodes[0].url, rooms=[room]) as second:
        viewer = Viewer(second, room)
        assert (await viewer.next("standing"))["banned"]["message"] == ""
        call(nodes[1], "DELETE", f"/v1/bans/{first.hello['user']}", room=room)
        await standing(viewer, banned=None)


async def test_a_viewer_hears_nothing_of_other_rooms_or_users(nodes, room):
    async with watch(nodes[0], room, room) as viewer:
        ban(nodes[0], room, room=f"{room}-2")
        ban(nodes[0], f"{room}-2", room=room)
        ban(nodes[0], room, room=room, message="this one")
        assert (await viewer.next("standing"))["banned"]["message"] == "this one"


async def test_a_join_with_nothing_to_say_asks_the_store_nothing_about_it(nodes, room):
    send(nodes[0], f"held-{room}", room, hold_word(nodes[0], room))
    ban(nodes[0], f"banned-{room}", room=room)
    async with watch(nodes[0], room, f"held-{room}") as held:
        await held.next("standing")
    with nodes[0].store.client.monitor() as monitor:
        async with watch(nodes[0], room, f"plain-{room}") as viewer:
            await viewer.ask("wave", to="nobody")
        nodes[0].store.client.echo("the end")
        commands = []
        while "the end" not in (command := monitor.next_command()["command"]):
            commands.append(command)
    assert [each for each in commands if f"plain-{room}" in each and "seats" in each]
    assert [each for each in commands if each.startswith(("HGET hb1:{ledger", "LRANGE hb1:{standing"))] == []
    assert viewer.of_type("standing") == []


async def test_the_python_client_knows_its_standing_and_reports(nodes, room):
    target = send(nodes[0], f"rude-{room}", room)["id"]
    async with open_client(nodes[1].url, [room], token=nodes[1].token(room)) as client:

        async def told():
            return await anext(frame async for frame in client if frame["type"] == "standing")

        assert (await client.report(room, target, "rude"))["status"] == "accepted"
        ban(nodes[0], room, message="goodbye")
        assert (await told())["banned"] == {"until": None, "message": "goodbye"}
        client.join(f"{room}-2")  # it reconnects, and a ban that had ended meanwhile would not be mentioned
        assert (await told())["banned"] is None
        assert (await told())["banned"]
