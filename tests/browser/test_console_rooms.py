"""Moderating a room from the console."""

import re

from playwright.sync_api import expect

from tests.harness import API_KEY

from .console import ConsoleTab, say
from .pages import numbered, publish
from .test_demo import HOSTILE_TEXTS


def test_one_click_actions(staffed, open_console, room):
    for user, text in [("ana", "keep"), ("bo", "rude"), ("c/y ?#", "loud"), ("di", "advert"), ("di", "more")]:
        say(staffed, room, user, text)
    tab = open_console("rooms")
    tab.page.get_by_label("Room name").fill(room)
    tab.press("Open")

    tab.act("rude", "Delete")
    tab.act("advert", "Purge")
    expect(tab.page.locator(".deleted .text")).to_have_text(["rude", "advert", "more"])
    assert [event["text"] for event in staffed.history(room) if "text" in event] == ["keep", "loud"]

    tab.act("loud", "Time out")
    expect(tab.toasts).to_contain_text("Timed out c/y ?# for 10 min")
    tab.toasts.hover()  # which keeps it there
    assert 0 < say(staffed, room, "c/y ?#", "again")["retry_after"] <= 600
    tab.press("Lift", tab.toasts)
    expect(tab.toasts).to_contain_text("Any ban of their address, or one inherited as a guest, stays.")
    assert say(staffed, room, "c/y ?#", "again")["status"] == "accepted"
    tab.hurry()
    expect(tab.texts.last).to_have_text("again")

    tab.act("rude", "Ban")
    expect(tab.toasts).to_contain_text("Banned bo")
    assert staffed.api.get("/v1/bans/bo", params={"room": room}).json()["until"] is None

    tab.act("keep", "Where did it go?")
    expect(tab.dialog).to_contain_text("Delivered to bucket 0")


def test_lines_stay_still_under_the_pointer_and_the_focus(staffed, open_console, room):
    publish(staffed, room, "first", "second")
    tab = open_console(f"rooms/{room}")
    state = tab.page.locator(".flow")

    tab.line("second").hover()
    place = tab.line("second").bounding_box()
    say(staffed, room, "bo", "third")
    say(staffed, room, "cy", "regretted")
    tab.hurry()
    expect(state).to_have_text("Paused · 2 new")
    staffed.api.post("/v1/users/cy/purge", json={"room": room})
    assert tab.line("second").bounding_box() == place
    tab.hurry()
    tab.page.mouse.move(0, 0)
    expect(tab.texts).to_have_text(["first", "second", "third", "regretted"])
    expect(tab.page.locator(".deleted .text")).to_have_text(["regretted"])

    tab.page.keyboard.type("jk")
    publish(staffed, room, *numbered(400))
    tab.hurry()
    expect(state).to_have_text("Paused · 300+ new")
    expect(tab.line("third")).to_be_focused()
    tab.page.keyboard.press("b")
    expect(tab.toasts).to_contain_text("Banned bo")
    tab.page.keyboard.press("u")
    expect(tab.toasts).to_contain_text("Lifted the ban of bo")
    tab.page.keyboard.press("Escape")
    tab.eventually(tab.texts.all_text_contents, numbered(400)[-300:])


def test_notices_modes_and_a_lost_connection(staffed, open_console, room):
    tab = open_console(f"rooms/{room}")
    tab.expected_failures.append("ERR_FAILED")
    expect(tab.card("Live chat")).to_contain_text("Nothing has been said")
    tab.page.get_by_label("Notice").fill("Be kind")
    tab.press("Post notice")
    expect(tab.texts).to_have_text(["Be kind"])
    tab.page.get_by_label("Slow mode").select_option("30 s")
    expect(tab.texts).to_have_text(["Be kind", "Slow mode is on: one line every 30 s."])

    tab.page.route("**/history?*", lambda route: route.abort())
    tab.hurry()
    expect(tab.card("Live chat").get_by_role("alert")).to_contain_text("does not answer")
    staffed.api.patch(f"/v1/rooms/{room}/modes", json={"closed": True})
    tab.page.unroute_all(behavior="wait")
    tab.hurry()
    expect(tab.texts.last).to_have_text("Chat is closed.")
    expect(tab.page.get_by_role("alert")).to_have_count(0)
    expect(tab.page.get_by_label("Closed")).to_be_checked()


def test_the_hold_queue_by_keyboard_and_with_a_rival(staffed, open_console, room):
    *_, contested = [say(staffed, room, "bo", f"doubtful {number}") for number in range(3)]
    tab = open_console("held", staffed.token("mia", roles=["moderator"], rooms=[room]))
    tab.expected_failures.append(409)
    expect(tab.card("Waiting")).to_contain_text("3 waiting")

    tab.page.keyboard.type("jar")
    expect(tab.card("Waiting")).to_contain_text("1 waiting")

    def decide_first(route):
        staffed.api.post(f"/v1/rooms/{room}/held/{contested['id']}/refuse").raise_for_status()
        route.continue_()

    tab.page.route("**/approve", decide_first)
    tab.page.keyboard.press("a")
    expect(tab.page.locator(".queue")).to_contain_text("Another moderator was first")
    assert [event["text"] for event in staffed.history(room)] == ["doubtful 0"]


def test_hostile_text_stays_text_in_every_view(staffed, open_console, room):
    user, reversing = "<i>eve</i>", "\u2069\u202c\u202eright to left"
    texts = [*HOSTILE_TEXTS, reversing]
    for text in texts:
        publish(staffed, room, text, name=text)
    say(staffed, room, user, f"doubtful {texts[0]}", name=texts[0], ref="<b>")
    staffed.api.put(f"/v1/bans/{user}", json={"room": room, "reason": texts[0]}).raise_for_status()
    tab = open_console(f"rooms/{room}")

    tab.eventually(tab.texts.all_text_contents, texts)
    assert tab.page.locator(".lines .name").all_text_contents() == texts
    parts = [tab.line("right to left").locator(part).bounding_box() for part in ("time", ".name", ".text")]
    assert parts == sorted(parts, key=lambda box: box["x"])
    for view in ("held", f"trace?user={user}&ref=<b>", f"bans?room={room}", f"audit?room={room}"):
        tab.go(view)
        expect(tab.page.get_by_role("main")).to_contain_text(texts[0])
        expect(tab.page.locator("main :is(img, b, script)")).to_have_count(0)


def test_on_a_phone_a_tap_shows_the_actions_and_no_view_overflows(staffed, browser, room):
    say(staffed, room, "u" * 128, "w" * 200)
    staffed.api.put(f"/v1/bans/{'u' * 128}", json={"room": room, "reason": "r" * 500})
    with browser.new_context(viewport={"width": 360, "height": 700}, has_touch=True) as phone:
        tab = ConsoleTab(phone.new_page(), staffed.url)
        tab.sign_in(API_KEY)
        scoped = [f"{view}?room={room}" for view in ("bans", "audit")]
        for view in ("overview", "held", "words/doubts", "nodes", "switches", *scoped, f"rooms/{room}"):
            tab.go(view)
            expect(tab.page.locator(".loading")).to_have_count(0)
            assert tab.page.evaluate("document.documentElement.scrollWidth") == 360, view

        tab.texts.tap()
        tab.tap("Delete", tab.line("www"))
        expect(tab.line("www")).to_have_class(re.compile("deleted"))
        assert tab.complaints() == []
