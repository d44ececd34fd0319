"""Stages a busy cluster with made-up chat, and photographs the console.

python -m tests.browser.screenshots [FOLDER [LOOK...]]

It writes docs/console.png and, into FOLDER, every view in light and dark, at a desk's size and a phone's.
"""

import random
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

from tests.authors.manual import write_files
from tests.harness import ROOT, Node, Redis, require
from tests.viewers import upgrade

from .console import PHONE, ConsoleTab, report, say
from .test_console_rules import MODEL

ROOM = "spring-final"
AUDIENCES = {ROOM: 136, "ana-kitchen": 58, "深夜电台": 31, "lobby": 9}
CHAT = [
    ("pixelmoth", "here from the semi-final, what did I miss?"),
    ("Tomás", "two maps each, this one decides it"),
    ("小雨", "这波团战太精彩了"),
    ("quietfox", "that flank was planned three rounds ago"),
    ("Noor", "يا له من هدف رائع"),
    ("kettle_on", "the casters are losing their voices 😂"),
    ("Grumble", "the referee is a numbskull"),
    ("ハル", "最後まで分からない試合だね"),
    ("Ingrid", "audio is a little ahead of the video for me, anyone else?"),
    ("Tomás", "a reload fixed it here"),
    ("coins4u", "cheap coins in my profile, first 50 only"),
    ("Oluwaseun", "NO WAY he held that alone"),
    ("marguerite", "clip it clip it clip it"),
    ("小雨", "666666"),
    ("dev_null", "eleven seconds left and they go for the long route, brave"),
    ("quietfox", "overtime!! 🎉"),
    ("Ingrid", "my tea has gone cold and I regret nothing"),
    ("pixelmoth", "best final in years"),
]
HELD = [("lucky_lou", "giveaway on my channel after this"), ("Bea", "is the jersey giveaway still open?")]
LOOKS = {
    "light": {"viewport": {"width": 1280, "height": 800}},
    "dark": {"viewport": {"width": 1280, "height": 800}, "color_scheme": "dark"},
    "phone": PHONE,
    "phone-dark": PHONE | {"color_scheme": "dark"},
}
VIEWS = """rooms held reports trace?user=grumble users?user=coins4u&room=spring-final bans words words/insults
patterns patterns/links spam spam/adverts audit nodes switches plugins/raffle/raffle"""


def start_cluster(folder, cleanup):
    store = Redis(folder / "store").start()
    cleanup.callback(store.kill)
    plugins = {
        "plugins__folder": write_files(folder, "console") / "my-plugins",
        "plugins__enable": ["raffle"],
    }
    nodes = [Node(folder / name, store__url=store.url, rooms__bucket_size=50, **plugins) for name in "ab"]
    for node in nodes:
        cleanup.callback(node.start().kill)
    for room, size in AUDIENCES.items():
        for _ in range(size):
            viewer = cleanup.enter_context(socket.create_connection(("127.0.0.1", random.choice(nodes).port)))
            viewer.sendall(upgrade(f"/v1/ws?{urlencode({'room': room})}"))
            viewer.recv(1000)
    return nodes[0]


def stage(node):
    insults = ["numbskull", "dimwit", "笨蛋", *(f"pest{number}" for number in range(400))]
    for words in (insults[:3], insults):
        node.api.put("/v1/words/insults", json={"words": words, "category": "abuse"})
    node.api.put("/v1/words/promotion", json={"words": ["giveaway"], "action": "hold"})
    node.api.put("/v1/words/scams", json={"words": ["free skins"], "action": "reject"})
    node.api.put("/v1/words/spoilers", json={"words": ["overtime"], "room": ROOM, "trial": True})
    node.api.put("/v1/bans/skin_trader", json={"reason": "Phishing links"})
    node.api.put("/v1/bans/loudhailer", json={"reason": "Flooding several rooms", "seconds": 86_400})
    node.api.put("/v1/patterns/links", json={"patterns": [r"free \d+ coins"], "ready": ["links"]})
    node.api.put("/v1/spam/adverts", json=MODEL | {"thresholds": [{"flag": 0.9, "hold": 0.99}]})
    node.api.put(f"/v1/rooms/{ROOM}/words", json={"words": ["who wins", "final score"], "action": "hold"})
    for number, (name, text) in enumerate(CHAT + HELD):
        receipt = say(node, ROOM, name.lower(), text, name=name)
        time.sleep(0.4)
        if name == "coins4u":
            node.api.put(f"/v1/bans/{name}", json={"room": ROOM, "seconds": 600})
            advert = receipt["id"]
        if name == "Grumble":
            for viewer, reason in (("ingrid", "insults the referee"), ("noor", "")):
                report(node, ROOM, viewer, receipt["id"], reason)
        if number == 5:
            [notice] = node.publish(ROOM, "Last map. Keep it friendly!")
            node.api.put(f"/v1/rooms/{ROOM}/pin", json={"target": notice})
    asked = {"question": "Who takes the last map?", "options": ["Herons", "Foxes"], "seconds": 600}
    poll = node.api.post(f"/v1/rooms/{ROOM}/polls", json=asked).json()["id"]
    for number in range(13):
        vote = {"op": "vote", "room": ROOM, "poll": poll, "option": number % 3 % 2}
        node.api.post(
            "/v1/send", json=vote, headers={"Authorization": f"Bearer {node.token(f'fan{number}')}"}
        )
    return advert


def chatter(node, stop):
    while not stop.wait(random.uniform(0.02, 0.25)):
        name, text = random.choice([*CHAT, ("skin_trader", "hello")])
        say(node, "ana-kitchen", name.lower(), text, name=name)


def show_room(tab, node, advert):
    tab.go(f"rooms/{ROOM}")
    tab.line("best final").wait_for()
    node.api.delete(f"/v1/rooms/{ROOM}/events/{advert}")
    tab.page.get_by_text("Herons").wait_for()
    tab.page.wait_for_timeout(1200)
    tab.line("the referee").locator(".text").click()
    tab.line("the referee").get_by_label("Ban", exact=True).hover()


def photograph_every_view(tab, folder, look):
    def shoot(name):
        tab.page.wait_for_timeout(600)
        tab.page.screenshot(path=folder / f"{name}-{look}.png", full_page=True)

    tab.page.screenshot(path=folder / f"line-{look}.png")
    shoot("room")
    for key, name in (("w", "where"), ("?", "shortcuts")):
        tab.page.keyboard.press(key)
        shoot(name)
        tab.page.keyboard.press("Escape")
    for view in (*VIEWS.split(), "overview"):
        tab.go(view)
        if view == "words/insults":
            tab.add_word("muppet")
            tab.page.get_by_label("Line to try").fill("what a muppet")
            tab.page.get_by_text("Masked").wait_for()
        shoot("-".join(view.partition("?")[0].split("/")[:2]))
    tab.page.get_by_text("Sign out").dispatch_event("click")
    shoot("signin")


def main(folder=None, *looks):
    complaints = []
    with ExitStack() as cleanup:
        node = start_cluster(Path(cleanup.enter_context(tempfile.TemporaryDirectory())), cleanup)
        advert = stage(node)
        talker = threading.Thread(target=chatter, args=[node, stop := threading.Event()])
        talker.start()
        cleanup.callback(talker.join)
        cleanup.callback(stop.set)
        browser = cleanup.enter_context(sync_playwright()).chromium.launch(
            executable_path=require("chromium-headless-shell")
        )
        for look in (looks or LOOKS) if folder else ["light"]:
            tab = ConsoleTab(browser.new_context(**LOOKS[look]).new_page(), node.url)
            tab.sign_in(node.token("mia", name="Mia", roles=["moderator"]))
            show_room(tab, node, advert)
            if look == "light":
                tab.page.screenshot(path=ROOT / "docs" / "console.png")
            if folder:
                photograph_every_view(tab, Path(folder), look)
            tab.page.context.close()
            complaints += tab.complaints()
    assert not complaints, complaints


if __name__ == "__main__":
    main(*sys.argv[1:])
