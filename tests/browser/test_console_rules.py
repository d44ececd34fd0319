"""Lists, patterns and models in the console, and what it says that they do."""

import re

import pytest
from playwright.sync_api import expect

from tests.moderation.helpers import call, get

from .console import say, try_line

MODEL = {
    "labels": ["ham", "advert"],
    "lines": 2,
    "priors": [-693, -693],
    "stop_words": [],
    "weights": [],
    "lexicon": [],
    "evidence": [{"word:discount": [-60_000, 0]}],
}


@pytest.fixture
def switch(staffed):
    yield lambda **changes: call(staffed, "PATCH", "/v1/switches", **changes)
    call(staffed, "PATCH", "/v1/switches", read_only=False, bypass=[])


def test_a_save_outlives_a_colleagues_removal_and_odd_spaces(staffed, open_console, room):
    odd = ["two  spaces", "wide\u3000space"]
    call(staffed, "PUT", f"/v1/words/{room}", words=["both", "stays", *odd], room=room)
    tab = open_console(f"words/{room}")
    for word in ("both", "two spaces", "wide space"):
        tab.press(f"Remove {word}")
    tab.add_word("new")
    call(staffed, "POST", f"/v1/words/{room}/changes", remove=["both"])
    tab.press("Save")
    expect(tab.toasts).to_contain_text("Saved")
    assert get(staffed, f"/v1/words/{room}")["words"] == ["stays", "new"]


def test_a_removed_list_is_restored(staffed, open_console, room):
    call(staffed, "PUT", f"/v1/words/{room}", words=["heck"], room=room)
    staffed.api.delete(f"/v1/words/{room}")
    tab = open_console("words")
    tab.press(f"Restore {room}")
    expect(tab.toasts).to_contain_text("back in force")
    assert say(staffed, room, "bo", "heck")["text"] == "****"


def test_a_room_and_its_tried_line_follow_patterns_and_switches(staffed, open_console, room, switch):
    call(staffed, "PUT", f"/v1/patterns/{room}", patterns=["free coins"], action="reject", room=room)
    tab = open_console(f"rooms/{room}", staffed.token("ana", roles=["host"], rooms=[room]))
    expect(try_line(tab, "free coins")).to_contain_text(re.compile("Rejected.*patterns"))
    switch(bypass=["words"])
    expect(try_line(tab, "doubtful")).to_contain_text(re.compile("Unchanged.*skip words"))
    switch(read_only=True)
    expect(try_line(tab, "hello")).to_contain_text(re.compile("Rejected.*read-only"))
    tab.hurry()
    expect(tab.page.locator(".degraded")).to_contain_text("chat is read-only; lines skip words")


def test_a_host_keeps_their_rooms_list(staffed, open_console, room):
    tab = open_console(f"rooms/{room}", staffed.token("ana", roles=["host"], rooms=[room]))
    own = tab.card("This room's words")
    own.get_by_label("On a match").select_option("reject")
    for word in ("spoiler", "ending"):
        own.get_by_label("Word for this room").fill(word)
        tab.press("Add", own)
        expect(own.get_by_role("listitem").last).to_have_text(word)
    tab.press("Remove ending")
    expect(own.get_by_role("listitem")).to_have_text(["spoiler"])
    assert [say(staffed, room, "bo", text)["status"] for text in ("spoiler", "ending")] == [
        "rejected",
        "accepted",
    ]


def test_a_set_of_patterns_is_drafted_tried_and_saved(staffed, open_console, room):
    tab = open_console(f"patterns/{room}")
    tab.expected_failures.append(400)
    tab.page.get_by_label("Room", exact=True).fill(room)
    tab.page.get_by_label("Patterns, one").fill("(a)\\1")
    tab.press("Save")
    expect(tab.toasts).to_contain_text("Backreferences")
    tab.page.get_by_label("Patterns, one").fill("free \\d+")
    tab.page.get_by_label("Links").check()
    expect(try_line(tab, "free 50 at example.com")).to_contain_text("******* at ***********")
    tab.press("Save")
    expect(tab.page.locator(".heading")).to_contain_text("Version 1")
    assert say(staffed, room, "bo", "free 50!")["text"] == "*******!"


def test_a_spam_threshold_is_set_and_removed(staffed, open_console, room):
    call(staffed, "PUT", f"/v1/spam/{room}", room=room, **MODEL)
    tab = open_console(f"spam/{room}")
    tab.page.get_by_label("Reject from").fill("90.1")
    tab.press("Set")
    expect(tab.card("Thresholds")).to_contain_text("90.1%")
    assert say(staffed, room, "bo", "discount")["reason"] == "spam"
    tab.press("Remove any spam in all rooms")
    tab.press("Remove", tab.dialog)
    expect(tab.card("Thresholds").get_by_role("row")).to_have_count(0)
    assert say(staffed, room, "bo", "discount")["status"] == "accepted"


def test_a_colleagues_change_to_the_same_threshold_is_asked_about(staffed, open_console, room):
    call(staffed, "PUT", f"/v1/spam/{room}", room=room, thresholds=[{"hold": 0.9}], **MODEL)
    tab = open_console(f"spam/{room}")
    tab.expected_failures.append(409)
    tab.press("Edit any spam in all rooms")
    call(staffed, "PUT", f"/v1/spam/{room}/thresholds", hold=0.8)
    tab.press("Set")
    expect(tab.dialog).to_contain_text("Someone has saved version 2")


def test_a_line_has_one_story_of_who_what_and_why(staffed, open_console, room):
    call(staffed, "PUT", f"/v1/words/{room}", words=["darn", "heck", "drat"], room=room)
    line = say(staffed, room, "bo", "doubtful darn heck", name="Drat Bo")["id"]
    call(staffed, "POST", f"/v1/rooms/{room}/held/{line}/approve", staffed.token("mia", roles=["moderator"]))
    call(staffed, "DELETE", f"/v1/rooms/{room}/events/{line}", staffed.token("mo", roles=["moderator"]))
    tab = open_console(f"audit?room={room}")
    deletion = tab.page.get_by_role("row", name="line.delete")
    expect(deletion).to_contain_text("user botext doubtful **** ****")
    deletion.get_by_role("link", name="Trace").click()
    story = r"\(bo\)from127.0.0.1.*drat \S+ \(in the name\).*darn.*heck.*Approved bymia.*Deleted bymo"
    expect(tab.page.locator(".trace")).to_have_text([re.compile(story)])
