"""The demo page and the console, in Chromium."""

import io
import json
import re
import time

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from hubbub_plugins.video.wire import Flagged
from tests.browser.console import ConsoleTab
from tests.browser.pages import PATIENCE, DemoTab
from tests.harness import API_KEY, ROOT, require, wait_until

from .tools import Channel, Feeder, Publisher, Studio

pytestmark = pytest.mark.xdist_group("video-rtmp")

expect.set_options(timeout=PATIENCE * 1000)

# A line that is sent while the stream is stalled has no time.
SEND_WHILE_LIVE = """() => document.getElementById("video-state").dataset.state === "live"
  && document.querySelector("video").readyState > 0
  && (document.getElementById("composer").requestSubmit(), true)"""
BULLETS_BETWEEN = """async (video, [from, to]) => {
  async function seek(time) {
    video.currentTime = time;
    await new Promise((resolve) => video.addEventListener("seeked", resolve, { once: true }));
    for (const _ of "12") await new Promise(requestAnimationFrame);
  }
  video.pause();
  await seek(from);
  const before = new Set(document.querySelectorAll(".bullet"));
  await seek(to);
  return [...document.querySelectorAll(".bullet")]
    .filter((each) => !before.has(each)).map((each) => each.textContent);
}"""


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        flags = [
            "--disable-gpu",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        browser = playwright.chromium.launch(executable_path=require("chromium"), args=flags)
        page, uncaught = browser.new_page(viewport={"width": 800, "height": 400}), []
        page.on("pageerror", lambda error: uncaught.append(error))
        yield page
        browser.close()
    assert uncaught == []


def test_rtmp_plays_switches_rendition_survives_a_reconnect_and_replays_with_its_chat(
    start, origin, channel, clip, page
):
    def video(expression):
        return page.locator("video").evaluate(f"video => {expression}")

    def plays_on():
        position = video("video.currentTime")
        tab.eventually(lambda: video("video.currentTime") > position + 1)

    def stall_until_advised():  # stalls do not count while a busy machine stalls the stream itself
        beacon = {"rendition": "96p", "stalls": 1, "device": "desktop"}
        answers = [channel.call("POST", "quality", beacon | {"session": viewer}) for viewer in "abc"]
        return answers[-1]["max_rendition"] or time.sleep(0.5)

    channel.call("PATCH", "options", {"keep": True})
    studio, tab = start(Studio, origin), DemoTab(page)
    page.goto(f"{origin.url}/?room={channel.room}")
    tab.wait_live()
    publisher = start(Publisher, clip, url := studio.url_for(channel))
    expect(page.locator("#video-state")).to_have_text("Live")
    wait_until(stall_until_advised)
    plays_on()
    for name, height in [("48p", 48), ("96p", 96), ("Auto", 48)]:  # left to itself, it takes the advice
        page.get_by_label("Quality").select_option(name)
        tab.eventually(lambda: video("video.videoHeight"), height)
    tab.input.fill("look at that")
    page.wait_for_function(SEND_WHILE_LIVE)
    expect(tab.bullets).to_have_text(["look at that"])
    (line,) = [event for event in origin.history(channel.room) if event["kind"] == "chat"]

    source = video("video.src")
    publisher.kill()
    expect(page.locator("#video-state")).to_have_attribute("data-state", "stalled")
    tab.eventually(lambda: video("video.readyState") < 3)
    stuck_at = video("video.buffered.end(video.buffered.length - 1)")
    start(Publisher, clip, url)
    tab.eventually(lambda: video("video.currentTime") > stuck_at + 2)
    frames = video("video.getVideoPlaybackQuality().totalVideoFrames")
    tab.eventually(lambda: video("video.getVideoPlaybackQuality().totalVideoFrames") > frames + 5)
    assert video("video.src") == source  # the same player, which was not started again

    channel.call("POST", "end")
    page.get_by_label("Replays").select_option(index=1)
    expect(page.locator("#video-state")).to_have_text("Replay")
    (replay,) = channel.call("GET", "replays")["replays"]
    moment = line["data"]["time"] - replay["started_at"] / 1000
    assert 0 < moment < line["at"] / 1000 - replay["started_at"] / 1000
    tab.eventually(lambda: video("video.readyState") > 1)
    around = [moment - 0.4, moment + 0.4]
    tab.eventually(lambda: page.locator("video").evaluate(BULLETS_BETWEEN, around), ["look at that"])

    total = wait_until(lambda: (total := channel.call("GET", "quality")["total"])["stalled_share"] and total)
    assert (total["startup_ms"] > 0, total["load_ms"] is not None, total["minutes_played"] > 0) == (True,) * 3
    assert {"96p", "48p"} <= {row["value"] for row in channel.call("GET", "quality")["rows"]}


def test_the_console_shows_health_thumbnails_and_charts(holding, page, room):
    channel, tab = Channel(holding, room), ConsoleTab(page, holding.url, "")
    tab.sign_in(API_KEY)
    channel.call("PATCH", "options", {"title": "<img src=x>"})
    feeder = Feeder(channel, seconds=6).feed(picture="black")
    Image.new("RGB", (32, 18), "red").save(jpeg := io.BytesIO(), "JPEG")
    assert feeder.post("flag", Flagged(0.8, jpeg.getvalue())).json() == {"action": "warn"}
    channel.call("POST", "quality", {"startup_ms": 640, "isp": "<b>Telecom</b>"})

    page.set_viewport_size({"width": 1100, "height": 700})
    page.get_by_role("link", name="Video").click()
    card = page.get_by_role("region", name=room)
    expect(card).to_contain_text(re.compile("<img src=x>.*picture: it is black"))
    expect(card.get_by_label("A frame that scored 0.8")).to_have_js_property("width", 32)
    page.on("dialog", lambda dialog: dialog.accept())
    card.get_by_role("button", name="Stop").click()
    card.get_by_role("button", name="Allow again").click()
    expect(card).to_contain_text("ended")

    wait_until(lambda: channel.node.api.get("/v1/video/quality").json()["rows"])
    page.get_by_role("link", name="Playback").click()
    page.get_by_label("Grouped by").select_option("isp")
    expect(page.get_by_role("row").last).to_contain_text("<b>Telecom</b>")
    expect(page.get_by_role("img", name="Start-up by the minute, at most 640 ms")).to_be_visible()
    assert tab.complaints() == []


def test_hls_js_is_the_locked_packages_own(origin):
    package = ROOT / "node_modules/hls.js"
    if not package.exists():
        pytest.skip("npm ci has not been run")
    locked = json.loads((ROOT / "package-lock.json").read_text())["packages"]["node_modules/hls.js"]
    assert json.loads((package / "package.json").read_text())["version"] == locked["version"]
    for served, original in [
        ("hls.light.min.mjs", "dist/hls.light.min.mjs"),
        ("hls.js-LICENSE.txt", "LICENSE"),
    ]:
        assert origin.api.get(f"/video/{served}").content == (package / original).read_bytes()
