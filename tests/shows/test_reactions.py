"""Reactions, and the totals that they are built on."""

from itertools import pairwise
from types import SimpleNamespace

import pytest
import trio

from hubbub.api.node import StoreError
from hubbub.rooms.feed import Member
from hubbub.rooms.sinks import send_nothing
from hubbub.rooms.sweeper import Sweeper
from hubbub.rooms.totals import ShownTotals
from hubbub.store.client import StoreClient
from hubbub.store.totals import Adder, Sums
from hubbub.tasks import open_helpers
from hubbub_protocols.codecs import JSON
from hubbub_protocols.wires import BARE
from tests.harness import wait_until
from tests.shows.watching import bearer, watch
from tests.viewers import post

pytestmark = pytest.mark.xdist_group("shows")


def react(node, room, user, count=1, name="heart"):
    """The reason for its rejection, if any."""
    return post(node, node.token(user), {"op": "react", "room": room, "name": name, "count": count}).get(
        "reason"
    )


def totals_of(node, room):
    return node.api.get(f"/v1/rooms/{room}/reactions").raise_for_status().json()["totals"]


def shown(viewer):
    return [frame["totals"] for frame in viewer.of_type("reactions")]


async def test_a_viewer_gets_the_sum_over_all_nodes(nodes, room, way):
    async with watch(nodes[0], room, room, way) as viewer:
        await viewer.command("react", name="heart", count=3)
        for node in nodes[1:]:
            react(node, room, f"fan-of-{room}", 10)
        await viewer.until(lambda: {"heart": 23} in shown(viewer))
    assert (totals_of(nodes[1], room), nodes[1].history(room), viewer.events) == ({"heart": 23}, [], [])


async def test_a_resume_gets_the_totals_that_it_missed(nodes, room, way):
    async with watch(nodes[0], room, room, way) as viewer:
        react(nodes[1], room, room, 4)
    wait_until(lambda: totals_of(nodes[0], room))
    async with watch(nodes[2], room, room, way, viewer.cursor) as viewer:
        assert await viewer.next("reactions") == {"type": "reactions", "room": room, "totals": {"heart": 4}}


def test_a_poller_gets_once_what_changed_between_its_polls(nodes, room):
    api, headers = nodes[0].api, {"Authorization": ""}
    hello, batch = api.get("/v1/poll", params={"room": room}, headers=headers).json()
    react(nodes[0], room, room)
    wait_until(lambda: len(api.get("/v1/poll", params={"room": room}, headers=headers).json()) == 3)
    asked = {"room": room, "session": hello["session"], "cursor": batch["cursor"], "wait": 0}
    answers = [api.get("/v1/poll", params=asked, headers=headers).json() for _ in range(2)]
    assert [[frame["type"] for frame in answer] for answer in answers] == [["reactions"], []]


async def test_a_host_resets_them(nodes, room):
    async with watch(nodes[0], room, room) as viewer:
        react(nodes[1], room, room)
        await viewer.next("reactions")
        host = bearer(nodes[2], "host", roles=["host"], rooms=[room])
        nodes[2].api.delete(f"/v1/rooms/{room}/reactions", headers=host).raise_for_status()
        assert (await viewer.next("reactions"))["totals"] == {}


@pytest.mark.parametrize(
    ("fields", "reason"), [({"name": "sneer"}, "unknown_reaction"), ({"count": 101}, "bad_count")]
)
def test_a_bad_reaction_is_refused(nodes, room, fields, reason):
    assert react(nodes[0], room, room, **fields) == reason


def test_neither_a_banned_user_nor_one_over_the_allowance_counts(nodes, room):
    nodes[0].api.put(f"/v1/bans/troll-{room}", json={"room": room}).raise_for_status()
    reasons = [react(nodes[0], room, user, 100) for user in (f"troll-{room}", room, room)]
    assert reasons == ["banned", None, "rate_limited"]
    assert wait_until(lambda: totals_of(nodes[1], room)) == {"heart": 100}


def test_the_command(nodes, room):
    react(nodes[0], room, room, 7)
    wait_until(lambda: totals_of(nodes[0], room))
    assert nodes[0].cli("reactions", room).split() == ["Reaction", "Total", "heart", "7"]


async def test_an_addition_whose_answer_was_lost_counts_once(nodes, room):
    store, losses = StoreClient(nodes[0].store.url, 10), [StoreError("no answer")]

    async def script(*arguments):
        await store.script(*arguments)
        if losses:
            raise losses.pop()

    adder = Adder(SimpleNamespace(script=script), "a-node", 60)
    async with store.open():
        await store.wait_until_healthy(10)
        for _ in range(3):
            adder.add(room, "reactions heart", 5)
            await adder.flush()
    assert totals_of(nodes[0], room) == {"heart": 15}


async def test_viewers_are_told_only_of_changes_and_under_four_times_a_second(autojump_clock):
    sweeper, told = Sweeper(lambda: 0), []
    sink = SimpleNamespace(send_now=send_nothing, write=lambda data: told.append((trio.current_time(), data)))
    member = Member("bo", BARE[JSON], sink)
    member.feed = feed = SimpleNamespace(members=[member])
    totals = ShownTotals("show", {0: feed}, SimpleNamespace(sweeper=sweeper, now=trio.current_time))
    async with open_helpers() as nursery:
        nursery.start_soon(sweeper.run_sweeps)
        nursery.start_soon(sweeper.run_pacing)
        for stamp in range(1, 400):
            totals.hear(Sums(stamp, {"reactions": {"heart": min(stamp, 200)}}))
            await trio.sleep(0.01)
    assert min(later - earlier for (earlier, _), (later, _) in pairwise(told)) > 1 / 3
    hearts = [JSON.decode(data)["totals"]["heart"] for _, data in told]
    assert (hearts, hearts[-1]) == (sorted({*hearts}), 200)
