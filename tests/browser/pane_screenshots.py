"""Stages a show with made-up chat, and photographs the viewers' pages.

python -m tests.browser.pane_screenshots [FOLDER]

It writes docs/demo.png and, into FOLDER, each page at each size, in light and dark, in English and Chinese.
"""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.harness import ROOT, Node, require

from .pages import DemoTab, publish
from .screenshots import CHAT, ROOM

SIZES = {"desktop": (1280, 800), "phone": (390, 664), "landscape": (740, 340)}
ROLES = {"Tomás": ["moderator"], "小雨": ["vip"]}


def say(node, lines, **fields):
    for name, text in lines:
        profile = {"profile": {"level": 12}} if name == "quietfox" else {}
        publish(node, ROOM, text, user=name, name=name, roles=ROLES.get(name, []), **profile, **fields)


def stage(node):
    node.api.put("/v1/words/promotion", json={"words": ["giveaway"], "action": "hold"})
    node.api.put(f"/v1/rooms/{ROOM}/state/pin", json={"text": "Last map. Keep it friendly!"})
    poll = {"question": "Who takes the final?", "options": ["Northern Lights", "Red Kites"], "seconds": 300}
    poll_id = node.api.post(f"/v1/rooms/{ROOM}/polls", json=poll).json()["id"]
    for number in range(13):
        headers = {"Authorization": f"Bearer {node.token(f'fan{number}')}"}
        for command in (
            {"op": "vote", "poll": poll_id, "option": int(number % 3 == 0)},
            {"op": "react", "name": "heart", "count": 97},
        ):
            node.api.post("/v1/send", json={"room": ROOM} | command, headers=headers)


def main(folder=None):
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        node = Node(Path(scratch)).start()
        try:
            photograph(
                playwright.chromium.launch(executable_path=require("chromium-headless-shell")), node, folder
            )
        finally:
            node.kill()


def photograph(browser, node, folder):
    stage(node)
    token = node.token("ingrid", name="Ingrid", roles=["moderator"])
    tab = DemoTab(page := browser.new_page(viewport={"width": 1280, "height": 800}))
    page.goto(f"{node.url}/?room={ROOM}#token={token}")
    page.get_by_role("button", name="Northern Lights").click()
    for pair, color in zip([CHAT[:2], CHAT[2:4], CHAT[4:6]], ["#ffffff", "#ffd84d", "#6fd3ff"], strict=True):
        say(node, pair, data={"color": color})
        page.wait_for_timeout(1200)
    tab.act_on("that flank", "Reply")
    tab.say("I never saw it coming")
    tab.lines.filter(has_text="never saw").wait_for()
    say(node, [("marguerite", "@Ingrid clip it!")])
    page.get_by_label("Send a heart").click(click_count=5, delay=110)
    page.screenshot(path=ROOT / "docs" / "demo.png")
    for path in ("", "embed", "overlay") if folder else ():
        for scheme, lang in (("light", "en"), ("dark", "zh")):
            page.emulate_media(color_scheme=scheme)
            page.goto(f"{node.url}/{path}?room={ROOM}&lang={lang}" + f"#token={token}" * (path == "embed"))
            tab.lines.first.wait_for()
            if not path:
                page.locator("#text").fill("giveaway?")
                page.locator("#send").click()
            for size, (width, height) in SIZES.items():
                page.set_viewport_size({"width": width, "height": height})
                if path == "embed" and size == "phone":
                    tab.act_on("clip it")
                page.wait_for_timeout(300)
                page.screenshot(path=Path(folder) / f"{path or 'demo'}-{size}-{scheme}.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
