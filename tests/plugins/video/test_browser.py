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
from tests.browser.pages import PATIENCE, DemoTab, publish
from tests.harness import API_KEY, ROOT, make_token, require, wait_until
from tests.plugins.archive.archived import line

from .conftest import GRANT_SECONDS
from .tools import Channel, Feeder, Publisher, Studio, Worker, node_settings, record_show

pytestmark = pytest.mark.xdist_group("video-rtmp")

expect.set_options(timeout=PATIENCE * 1000)

# A line that is sent while the stream is stalled has no time.
SEND_WHILE_LIVE = """() => document.getElementById("video-state").dataset.state === "live"
  && document.querySelector("video").readyState > 0
  && (document.querySelector("hubbub-chat").shadowRoot.getElementById("composer").requestSubmit(), true)"""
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


SEEK = """async (video, time) => {
  video.pause();
  video.currentTime = time;
  await new Promise((resolve) => video.addEventListener("seeked", resolve, { once: true }));
}"""
RECORD = """window.seen = { bullets: [], lines: [], statuses: [] };
const record = (root) => new MutationObserver((changes) => {
  for (const node of changes.flatMap((change) => [...change.addedNodes])) {
    if (node.matches?.(".bullet")) seen.bullets.push(node.textContent);
    for (const text of node.querySelectorAll?.(".text") ?? []) seen.lines.push(text.textContent);
    if (node.parentNode?.id === "status") seen.statuses.push(node.textContent);
  }
}).observe(root, { childList: true, subtree: true });
record(document);
const { attachShadow } = Element.prototype;
Element.prototype.attachShadow = function (options) {
  const root = attachShadow.call(this, options);
  record(root);
  return root;
};"""


@pytest.fixture(scope="module")
def browser():
    loopback_only = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    program, flags = require("chromium"), ["--disable-gpu", "--no-proxy-server", loopback_only]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=flags) as browser,
    ):
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 800, "height": 400}) as context:
        page, uncaught = context.new_page(), []
        page.on("pageerror", lambda error: uncaught.append(error))
        yield page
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
    (said,) = [event for event in origin.history(channel.room) if event["kind"] == "chat"]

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
    moment = said["data"]["time"] - replay["started_at"] / 1000
    assert 0 < moment < said["at"] / 1000 - replay["started_at"] / 1000
    tab.eventually(lambda: video("video.readyState") > 1)
    around = [moment - 0.4, moment + 0.4]
    tab.eventually(lambda: page.locator("video").evaluate(BULLETS_BETWEEN, around), ["look at that"])

    total = wait_until(lambda: (total := channel.call("GET", "quality")["total"])["stalled_share"] and total)
    assert (total["startup_ms"] > 0, total["load_ms"] is not None, total["minutes_played"] > 0) == (True,) * 3
    assert {"96p", "48p"} <= {row["value"] for row in channel.call("GET", "quality")["rows"]}


def test_a_private_rooms_player_renews_its_grant_until_it_is_revoked(start, origin, clip, page, room):
    channel, token, asked = Channel(origin, f"private-{room}"), make_token(room), []
    start(Worker, origin, "ingest", channel.room, clip, "--loop")
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{origin.url}/?room={channel.room}#token={token}")
    page.wait_for_function("() => document.querySelector('video')?.currentTime")
    source, began = page.locator("video").evaluate("video => [video.src, video.currentTime]")
    page.wait_for_function(
        "to => document.querySelector('video').currentTime > to", arg=began + GRANT_SECONDS + 1
    )
    assert page.locator("video").evaluate("video => video.src") == source
    assert len({url.partition("grant=")[2] for url in asked if ".ts?" in url}) > 1
    assert not [url for url in asked if "/v1/video/" in url and token in url]
    origin.api.post(f"/v1/users/{room}/disconnect", json={"revoke": True}).raise_for_status()
    expect(page.locator("#video-state")).to_have_text("Sign in again to watch")


def test_a_replay_has_its_own_chat_whole_and_in_step(origin, channel, page, tmp_path):
    def seek(position):
        page.locator("video").evaluate(SEEK, position)

    def seen(kind):
        return page.evaluate("kind => seen[kind]", kind)

    replay = record_show(channel, tmp_path, (4, 600), (4, 400))
    first, second = (part["at"] / 1000 for part in replay["parts"])
    crowd = [(f"crowd {number}", second + 1 + number / 2000) for number in range(1500)]
    timed = [
        ("before", first - 1),
        ("opening", first + 0.5),
        ("rude", first + 1),
        ("back", second + 0.2),
        *crowd,
    ]
    lines = [line(text, round(time * 1000) + 4000, time=time) for text, time in timed]
    untimed = [("stuck?", first + 10), ("still stuck", first + 150), ("bye", second + 30)]
    lines += [line(text, round(time * 1000)) for text, time in untimed]
    lines.append(line("written long after", replay["closed_at"] + 200_000, time=first + 0.7))
    origin.api.post(f"/v1/archive/{channel.room}", json={"events": lines}).raise_for_status()
    publish(origin, channel.room, "deleted later", data={"time": first + 0.8})
    publish(origin, channel.room, "today")
    doomed = next(each["id"] for each in origin.history(channel.room) if each.get("text") == "deleted later")

    page.add_init_script(RECORD)
    page.goto(f"{origin.url}/?room={channel.room}&replay={replay['id']}")
    tab = DemoTab(page)
    page.wait_for_function("() => document.querySelector('video')?.readyState")
    seek(2)
    tab.eventually(tab.texts, ["opening", "deleted later", "rude"])
    origin.api.delete(f"/v1/rooms/{channel.room}/events/{doomed}").raise_for_status()
    tab.eventually(tab.texts, ["opening", "rude"])

    seek(7)
    tab.eventually(tab.texts, [text for text, _ in crowd[-200:]])
    seek(4.5)
    tab.eventually(tab.texts, ["opening", "rude", "stuck?", "still stuck", "back"])
    seek(0.7)
    tab.eventually(tab.texts, ["opening"])

    page.reload()
    page.set_viewport_size({"width": 1000, "height": 700})  # for the lanes
    page.wait_for_function("() => document.querySelector('video')?.readyState")
    seek(3)
    page.locator("video").evaluate("video => video.play()")
    tab.eventually(lambda: {"stuck?", "still stuck", "back"} <= set(seen("bullets")))
    seek(7.7)
    page.locator("video").evaluate("video => video.play()")
    tab.eventually(lambda: tab.texts()[-2:], ["crowd 1499", "bye"])
    assert not {"before", "today", "written long after", "deleted later"} & {*seen("lines"), *seen("bullets")}
    assert set(seen("statuses")) <= {"Connecting…", "Replay"}
    expect(tab.input).to_be_hidden()

    channel.call("DELETE", f"replays/{replay['id']}")
    page.reload()
    expect(page.locator("#video-state")).to_have_text("No such replay")
    page.get_by_role("link", name="Back to live").click()
    tab.eventually(tab.texts, ["today"])
    expect(page.locator("#status")).to_contain_text("Live")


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
    assert tab.faults() == []
    for label in ("Stop", "Allow again"):
        card.get_by_role("button", name=label).click()
        tab.press(label, tab.dialog)
    expect(card).to_contain_text("ended")

    wait_until(lambda: channel.node.api.get("/v1/video/quality").json()["rows"])
    page.get_by_role("link", name="Playback").click()
    page.get_by_label("Grouped by").select_option("isp")
    expect(page.get_by_role("row").last).to_contain_text("<b>Telecom</b>")
    expect(page.get_by_role("img", name="Start-up by the minute, at most 640 ms")).to_be_visible()
    assert tab.faults() == []
    assert tab.complaints() == []


def test_the_console_pages_through_streams_and_gets_over_a_restart(start_node, start_redis, page):
    node = start_node(**node_settings(), store__url=start_redis().url)
    for number in range(21):
        Feeder(Channel(node, f"show-{number:02}")).feed().finish()
    tab = ConsoleTab(page, node.url, "video")
    tab.sign_in(API_KEY)
    tab.press("Next")
    expect(page.locator("main .card h2")).to_have_text(["show-20"])
    node.kill()
    tab.hurry()
    expect(page.locator("main").get_by_role("alert")).to_contain_text("The node does not answer")
    node.start()
    expect(page.locator("main").get_by_role("alert")).to_have_count(0)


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
