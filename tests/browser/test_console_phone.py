"""A moderator on a phone, mid-show. Every press here is a touch."""

import pytest
from playwright.sync_api import expect

from tests.harness import API_KEY
from tests.moderation.helpers import call, get, texts

from .console import PHONE, ConsoleTab, report, say


@pytest.fixture(scope="module")
def shared_phone(browser, staffed):
    with browser.new_context(**PHONE) as context:
        tab = ConsoleTab(context.new_page(), staffed.url, "trace")
        tab.sign_in(API_KEY)
        yield tab


@pytest.fixture
def phone(shared_phone):
    yield shared_phone
    shared_phone.go("trace")
    shared_phone.page.evaluate("document.getElementById('toasts').replaceChildren()")
    assert shared_phone.complaints() == []


@pytest.fixture
def queue(phone, staffed, room):
    """Three held lines, with their card on the screen."""
    ids = [say(staffed, room, f"user{number}", f"doubtful {number}")["id"] for number in range(3)]
    phone.go(f"rooms/{room}")
    expect(phone.waiting("doubtful 2")).to_be_attached()
    return ids


def middle_of(control):
    control.evaluate("control => control.scrollIntoView({ block: 'center' })")
    expect(control.page.locator(".moved")).to_have_count(0)
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_double_tap_on_approve_publishes_one_line(phone, staffed, room, queue):
    place = middle_of(phone.waiting("doubtful 0").get_by_text("Approve"))
    phone.page.touchscreen.tap(*place)
    expect(phone.card("Held lines")).to_contain_text("2 waiting")
    phone.page.touchscreen.tap(*place)
    phone.tap("Refuse", phone.waiting("doubtful 2"))
    expect(phone.card("Held lines")).to_contain_text("1 waiting")
    assert texts(staffed, room) == ["doubtful 0"]


def test_a_colleagues_decision_moves_no_line(phone, staffed, room, queue):
    place = middle_of(phone.waiting("doubtful 1").get_by_text("Approve"))
    call(staffed, "POST", f"/v1/rooms/{room}/held/{queue[0]}/refuse")
    phone.hurry()
    expect(phone.waiting("doubtful 0")).to_contain_text("No longer waiting")
    phone.page.touchscreen.tap(*place)
    expect(phone.waiting("doubtful 1")).to_contain_text("Approved")
    assert texts(staffed, room) == ["doubtful 1"]


def test_a_row_that_has_just_slid_under_the_finger_takes_no_tap(phone, staffed, room):
    call(staffed, "POST", "/v1/bans", room=room, subjects=["ana", "bo"])
    phone.go(f"bans?room={room}")
    place = middle_of(phone.page.get_by_label("Lift the ban of ana"))
    # The page itself looks as soon as the list changes, since a tap from here could come late.
    phone.page.evaluate(
        """([x, y]) => void (window.underTheFinger = new Promise((resolve) => {
            const look = () => document.querySelectorAll("tbody tr").length === 1
                && resolve(document.elementFromPoint(x, y).tagName);
            new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
        }))""",
        place,
    )
    call(staffed, "DELETE", "/v1/bans/ana", room=room)
    phone.hurry()
    assert phone.page.evaluate("underTheFinger") == "TD"
    assert middle_of(phone.page.get_by_label("Lift the ban of bo")) == pytest.approx(place, abs=2)


def test_a_line_whose_sender_was_banned_is_not_approved_unawares(phone, staffed, room, queue):
    call(staffed, "PUT", "/v1/bans/user0", room=room)
    phone.tap("Approve", phone.waiting("doubtful 0"))
    expect(phone.dialog).to_contain_text("user0 is banned")
    phone.tap("Cancel", phone.dialog)
    expect(phone.waiting("doubtful 0").locator(".marks")).to_have_text("banned")
    assert texts(staffed, room) == []


def test_a_timeout_asks_before_it_shortens_a_ban(phone, staffed, room):
    phone.expected_failures.append(409)
    say(staffed, room, "troll", "bait")
    call(staffed, "PUT", "/v1/bans/troll", room=room)
    phone.go(f"rooms/{room}")
    expect(phone.line("bait").locator(".marks")).to_have_text("banned")
    phone.tap_line("bait", "Time out")
    expect(phone.dialog).to_contain_text("already banned for good")
    assert get(staffed, "/v1/bans/troll", room=room)["until"] is None
    phone.tap("Shorten it", phone.dialog)
    expect(phone.line("bait").locator(".marks")).to_have_text("timed out")


def test_a_lift_says_that_a_ban_for_every_room_stands(phone, staffed, room):
    for scope in (room, None):
        call(staffed, "PUT", f"/v1/bans/{room}", room=scope)
    phone.go(f"bans?room={room}")
    phone.tap(f"Lift the ban of {room}")
    expect(phone.toasts).to_contain_text("still banned in every room")


def test_an_ended_timeout_leaves_the_list(phone, staffed, room):
    call(staffed, "PUT", "/v1/bans/bo", room=room)
    phone.go(f"bans?room={room}")
    expect(phone.card("In force")).to_contain_text("for good")
    call(staffed, "PUT", "/v1/bans/bo", room=room, seconds=0.001)
    expect(phone.card("In force")).to_contain_text("No users are banned here")


def test_reports_are_upheld_and_dismissed(phone, staffed, room):
    for text in ("<b>rude</b>", "fine"):
        line = say(staffed, room, "bo", text)["id"]
        for viewer in ("cy", "di"):
            report(staffed, room, f"{viewer}-{room}", line, "<i>nasty</i>")
    phone.go("reports")
    expect(phone.waiting("<b>rude</b>")).to_contain_text("2 reports<i>nasty</i>")
    phone.tap("Delete", phone.waiting("<b>rude</b>"))
    phone.tap("Dismiss", phone.waiting("fine"))
    phone.eventually(lambda: get(staffed, f"/v1/rooms/{room}/reports")["total"], 0)
    phone.eventually(lambda: texts(staffed, room), ["fine"])


def test_a_user_is_found_by_name_and_shadow_banned_from_their_card(phone, staffed, room, side):
    say(staffed, room, user := f"u-{room}", "first", name=f"<b>Al</b> {room}")
    call(staffed, "PUT", f"/v1/bans/{user}", room=side, reason="elsewhere")
    phone.go("users")
    phone.page.get_by_label("Name or id").fill(f"<b>al</b> {room}")
    phone.tap("Find")
    phone.page.get_by_role("link", name=user).tap()
    expect(phone.card("Bans in force")).to_contain_text(f"{side}elsewhere")
    expect(phone.card("Recent lines")).to_contain_text("first")
    expect(phone.page.locator(".heading")).to_contain_text("from 127.0.0.1")
    phone.page.get_by_label("Shadow ban").tap()
    phone.tap("Ban in this room")
    expect(phone.card("Bans in force")).to_contain_text("shadow")
    assert get(staffed, f"/v1/bans/{user}", room=room)["shadow"]


def test_a_line_is_pinned_and_unpinned(phone, staffed, room):
    say(staffed, room, "bo", "<b>well said</b>")
    phone.go(f"rooms/{room}")
    phone.tap_line("well said", "Pin")
    expect(phone.card("Pin")).to_contain_text("<b>well said</b>")
    phone.tap("Unpin")
    expect(phone.card("Pin")).to_contain_text("Nothing is pinned")
    assert "pin" not in get(staffed, f"/v1/rooms/{room}/state")["state"]


def test_a_poll_is_started_followed_and_closed(phone, staffed, room):
    phone.go(f"rooms/{room}")
    phone.tap("New poll")
    phone.page.get_by_label("Question").fill("Which?")
    phone.page.get_by_label("Options").fill("<b>this</b>\n\nthat\n")
    phone.tap("Start the poll")
    expect(phone.card("Poll")).to_contain_text("Open")
    poll = get(staffed, f"/v1/rooms/{room}/state")["state"]["poll"]["id"]
    call(staffed, "POST", "/v1/send", staffed.token("bo"), op="vote", room=room, poll=poll, option=0)
    phone.tap("Close now")
    expect(phone.card("Poll")).to_contain_text("<b>this</b>1 · 100%that0 · 0%1 voteClosed")


def test_a_room_is_made_subscriber_only(phone, staffed, room):
    phone.go(f"rooms/{room}")
    phone.page.get_by_label("Subscribers only").tap()
    expect(phone.texts).to_contain_text(["subscriber"])
    assert say(staffed, room, "bo", "hello")["reason"] == "roles_only"


def test_a_room_is_cleared(phone, staffed, room):
    say(staffed, room, "bo", "raid")
    phone.go(f"rooms/{room}")
    expect(phone.texts).to_have_text(["raid"])
    phone.tap("Clear chat")
    phone.tap("Clear", phone.dialog)
    expect(phone.page.locator(".deleted .text")).to_have_text(["raid"])
    assert texts(staffed, room) == []
