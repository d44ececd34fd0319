import time

import pytest
from playwright.sync_api import expect

from tests.harness import wait_until

from ..archived import chat, line
from .site import PLAYERS

pytestmark = pytest.mark.xdist_group("archive-players")
each_player = pytest.mark.parametrize("kind", PLAYERS)

MARKUP = '<img src=x onerror="throw 1"></script> &amp; \'</b>'


def texts(shown):
    return [comment["text"] for comment in shown]


@each_player
def test_players_3_and_20_seconds_behind_live_show_a_comment_at_the_same_moment(watch, node, room, kind):
    start = int(time.time()) - 30
    near, far = (watch(kind, live=start, delay=delay) for delay in (3, 20))
    ahead = near.run("video.currentTime")
    assert ahead - far.run("video.currentTime") > 12

    # One from a player, and one from a client that knows nothing of the video.
    near.run("video.pause()")
    near.run("comments.send('goal')")
    node.send(room, "no time")
    goal, untimed = node.history(room)
    moments = {"goal": goal["data"]["time"] - start, "no time": untimed["at"] / 1000 - start}
    assert moments["goal"] == pytest.approx(near.run("video.currentTime"), abs=0.05)
    near.run("video.play()")
    near.wait_for(1)
    assert far.run("shown") == []

    far.seek(moments["goal"] - 1)  # rather than wait
    for player in (near, far):
        shown = player.wait_for(2)
        assert texts(shown) == list(moments)
        assert all(-0.05 <= each["position"] - moments[each["text"]] < 2 for each in shown)


@each_player
def test_markup_is_text_with_its_colour_and_mode_until_it_is_deleted(watch, node, room, kind):
    player = watch(kind)
    events = [
        chat(MARKUP, "troll", color="red", mode="top"),
        chat("black", color=0, mode=4),
        chat("unchecked", color='x" onclick="throw 1', mode={}),
        chat("[0,0]", mode=7),
    ]
    _, black, *_ = node.post(room, *events)
    assert [(each["text"], each["color"], each["mode"]) for each in player.wait_for(3)] == [
        (MARKUP, "rgb(255, 0, 0)", "top"),
        ("black", "rgb(0, 0, 0)", "bottom"),
        ("unchecked", "rgb(255, 255, 255)", "scroll"),
    ]
    player.run("(player.pause ? player : video).pause()")
    assert MARKUP in player.run("box.innerText")
    assert player.box.locator("img[src=x]").count() == 0
    node.post(room, {"kind": "delete", "target": black}, {"kind": "delete", "user": "troll"})
    player.wait_until("!/black|onerror/.test(box.innerText)")


@each_player
def test_a_replay_follows_seeks_and_shows_each_line_once_a_pass(watch, node, room, kind):
    node.add(room, *(line(text, time=at) for text, at in {"skipped": 60, MARKUP: 100.5, "next": 101}.items()))
    player = watch(kind, archive=True, offline=True)
    player.run("video.pause()")
    with player.page.expect_response(lambda response: "from=100000" in response.url):
        player.seek(100)
    player.run("video.play()")
    for passes in (1, 2):
        assert texts(player.wait_for(2 * passes)) == [MARKUP, "next"] * passes
        player.wait_until("video.currentTime > 101.5")
        player.seek(100)


@pytest.mark.parametrize("kind", ["dplayer", "artplayer"])
def test_the_players_own_box_sends_through_the_filters(watch, node, room, kind):
    player = watch(kind, token=node.token(room))
    box = player.box.locator(".dplayer-comment-input, .apd-input")

    def type_(text):
        if kind == "dplayer":
            player.run("player.comment.show()")
        box.fill(text, force=True)
        box.press("Enter")

    node.api.put(f"/v1/bans/{room}", json={}).raise_for_status()
    type_("refused")
    expect(player.box).to_contain_text("Not sent: banned")
    expect(box).to_have_value("refused")

    node.api.delete(f"/v1/bans/{room}").raise_for_status()
    type_("<i>a</i> spoiler")
    expect(box).to_have_value("")
    node.post(room, chat("last"))
    assert texts(player.wait_for(2)) == ["<i>a</i> *******", "last"]
    data = node.history(room)[0]["data"]
    assert (data["color"], data["mode"]) == ("#ffffff", "scroll")
    assert 0 < data["time"] <= player.run("video.currentTime")


def test_ones_own_comments_outlast_a_pause_in_artplayer(watch):
    player = watch("artplayer")
    queue = "player.plugins.artplayerPluginDanmuku.config({}).queue"
    player.run("player.pause()")
    for text in ("first", "second"):
        player.run(f"comments.send('{text}')")
        player.wait_until(f"{queue}.at(-1)?.text === '{text}'")
        # Past the wait for a free lane, which others' comments do not outlast.
        time.sleep(1.1 if text == "first" else 0)
    player.run("player.play()")
    assert texts(player.wait_for(2)) == ["first", "second"]


def test_an_unchanged_dplayer_reads_the_archive(watch, node, room):
    node.add(room, line(MARKUP, time=100.2, mode="bottom", color="#00ff00"))
    player = watch("dplayer", stock={"api": f"{node.url}/v1/archive/{room}/dplayer/", "id": room})
    player.wait_until("player.danmaku.dan.length")
    player.run("player.seek(100)")
    [shown] = player.wait_for(1)
    assert (shown["text"], shown["color"], shown["mode"]) == (MARKUP, "rgb(0, 255, 0)", "bottom")


def test_a_player_on_a_stock_socket_io_client_sends_and_outlasts_a_lost_connection(watch, node, room):
    player = watch("dplayer", socketIo=True, token=node.token("ana"))
    assert player.run("comments.send('a spoiler', {mode: 'top'})")["status"] == "accepted"
    player.wait_for(1)
    assert player.box.locator(".dplayer-danmaku-top > span").count() == 1  # outlined, as the viewer's own
    player.run("void socket.io.engine.close()")
    node.post(room, chat("meanwhile", time=100))
    player.run("video.pause()")
    player.wait_until("socket.connected")
    player.run("comments.send('back')")
    player.wait_for(2)
    player.seek(99.5)
    player.run("video.play()")
    assert texts(player.wait_for(3)) == ["a *******", "back", "meanwhile"]


def test_danmakus_canvas_engine(watch, node, room):
    player = watch("danmaku", engine="canvas", style={"font": "40px sans-serif"})
    pixels = "box.querySelector('canvas').getContext('2d').getImageData(0, 0, 640, 60).data"
    red = f"{pixels}.some((value, index) => value && index % 4 == 0)"
    [sent] = node.post(room, chat("HHH", color="red", mode="top"))
    player.wait_until(red)
    node.post(room, {"kind": "delete", "target": sent})
    player.wait_until("player._.runningList[0].text === ''")
    wait_until(lambda: not player.run(red))


@pytest.mark.parametrize(
    ("kind", "kept"),
    [("artplayer", "player.plugins.artplayerPluginDanmuku.config({}).queue"), ("danmaku", "player.comments")],
)
def test_a_flood_does_not_pile_up_in_the_player(watch, node, room, kind, kept):
    player = watch(kind)
    node.post(room, *(chat(str(number), mode="top") for number in range(50)))
    player.wait_for(1)
    player.wait_until("video.currentTime > shown[0].position + 1.5")
    node.post(room, chat("last"))
    player.wait_until("shown.at(-1).text === 'last'")
    assert player.run(f"{kept}.length") < 20
