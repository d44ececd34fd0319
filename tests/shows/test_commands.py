"""Plugins' own commands and frames."""

import pytest

from hubbub_protocols.frames import check_frame
from tests.harness import run_cli
from tests.shows.watching import watch
from tests.viewers import post

pytestmark = pytest.mark.xdist_group("shows")


async def test_a_command_gets_a_receipt(nodes, room, way):
    async with watch(nodes[0], room, room, way) as viewer:
        receipt = await viewer.ask("wave", to="nobody", ref="w1")
    assert receipt == {"type": "receipt", "status": "accepted", "ref": "w1", "op": "wave"}


async def test_a_malformed_command_is_refused_with_its_ref(nodes, room, way):
    async with watch(nodes[0], room, room, way) as viewer:
        error = await viewer.ask("wave", to=1, ref="w1")
    assert (error["error"], error["ref"], "$.to" in error["message"]) == ("bad_command", "w1", True)


@pytest.mark.parametrize("way", ["websocket", "socketio"])
async def test_a_socket_hears_only_the_refusals_of_a_quiet_command(nodes, room, way):
    async with watch(nodes[0], room, room, way) as viewer:
        await viewer.command("nod")
        answer = await viewer.ask("nod", how="badly")
    assert answer == {"type": "error", "error": "bad_nod", "message": "nod well", "op": "nod"}


def test_a_flood_is_refused_past_the_allowance(nodes, room):
    receipts = [post(nodes[0], nodes[0].token(room), {"op": "nod", "room": room}) for _ in range(6)]
    assert [receipt.get("reason") for receipt in receipts] == [None] * 5 + ["rate_limited"]
    assert receipts[-1]["retry_after"] > 0


def test_a_command_needs_access_to_its_room(nodes, room):
    token = nodes[0].token(room, rooms=["elsewhere"])
    assert post(nodes[0], token, {"op": "nod", "room": room})["reason"] == "forbidden"


def test_a_banned_user_is_refused(nodes, room):
    nodes[0].api.put(f"/v1/bans/{room}", json={"room": room}).raise_for_status()
    assert post(nodes[0], nodes[0].token(room), {"op": "nod", "room": room})["reason"] == "banned"


async def test_a_handler_that_fails_leaves_the_socket_open(nodes, room):
    async with watch(nodes[0], room, room) as viewer:
        assert (await viewer.ask("nod", how="fatally"))["error"] == "plugin_error"
        assert (await viewer.ask("send", text="still here"))["status"] == "accepted"


async def test_a_viewer_is_greeted_on_joining_and_on_resuming(nodes, room, way):
    cursor = None
    for node in nodes[:2]:
        async with watch(node, room, f"dear-{room}", way, cursor) as viewer:
            assert await viewer.next("welcome") == {"type": "welcome", "again": False, "room": room}
            cursor = viewer.cursor


async def test_frames_reach_a_user_on_another_node(nodes, room, way):
    async with watch(nodes[0], room, f"dear-{room}", way) as viewer, watch(nodes[1], room, room) as other:
        await viewer.next("welcome")
        await other.ask("wave", to=f"dear-{room}")
        assert await viewer.next("wave") == {"type": "wave", "from": room, "room": room}
        assert (await viewer.next("welcome"))["again"]
        assert other.of_type("wave", "welcome") == []


def test_frames_wait_for_a_pollers_next_poll_and_come_once(nodes, room):
    node, headers = nodes[0], {"Authorization": ""}
    hello, batch, _ = node.api.get(
        "/v1/poll", params={"room": room, "token": node.token(f"dear-{room}")}, headers=headers
    ).json()
    post(node, node.token(room), {"op": "wave", "room": room, "to": f"dear-{room}"})
    asked = {"room": room, "session": hello["session"], "cursor": batch["cursor"]}
    types = []
    while "welcome" not in types:
        types += [frame["type"] for frame in node.api.get("/v1/poll", params=asked, headers=headers).json()]
    assert [each for each in types if each != "presence"] == ["wave", "welcome"]
    assert node.api.get("/v1/poll", params=asked | {"wait": 0}, headers=headers).json() == []


@pytest.mark.parametrize(
    "frame",
    [{}, {"type": "batch"}, {"type": 'a"b'}, {"type": "a", "b": b""}, {"type": "a", "b": "c" * 70_000}],
)
def test_a_frame_that_a_client_would_misread_is_refused(frame):
    with pytest.raises(ValueError, match="frame"):
        check_frame(frame)


def test_a_command_that_is_taken_stops_the_start(tmp_path):
    (tmp_path / "thief.py").write_text(
        "from hubbub import *\n"
        "class Mine(RoomCommand, tag='send'): pass\n"
        "@hookimpl\n"
        "def viewer_commands(): return [CommandHandler(Mine, print)]\n"
    )
    result = run_cli("check", cwd=tmp_path, plugins__folder=tmp_path, plugins__enable=["thief"])
    assert "'thief' adds the command 'send', which is taken" in result.stderr
