"""<hubbub-chat>, on the pages that a node serves."""

import time

import pytest
from playwright.sync_api import expect

from .pages import TRANSPORTS, numbered, publish, serious_faults
from .test_demo import open_joined


@pytest.fixture
def open_pane(open_demo, staffed, room):
    def open_pane(path="embed", **query):
        return open_joined(open_demo, staffed, room, path=path, **query)

    return open_pane


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_guest_is_told_the_same_before_and_after_a_reload(staffed, open_pane, room, transport):
    tab, api = open_pane(transport=transport), staffed.api
    verdicts, reason = tab.page.locator(".verdict"), tab.page.locator("#reason")
    for text in ("regret", "doubtful one", "doubtful two"):
        tab.say(text)
    expect(verdicts).to_have_text(["Waiting for a moderator"] * 2)
    regret = staffed.history(room)[1]
    first, second = (line["event"]["id"] for line in api.get(f"/v1/rooms/{room}/held").json()["held"])
    api.delete(f"/v1/rooms/{room}/events/{regret['id']}").raise_for_status()
    api.post(f"/v1/rooms/{room}/held/{first}/refuse").raise_for_status()
    ban = {"room": room, "seconds": 86_400, "message": "<i>Rest</i>"}
    api.put(f"/v1/bans/{regret['user']}", json=ban).raise_for_status()
    told = [
        "A moderator deleted your message.",
        "Not sent: a moderator refused it.",
        "Waiting for a moderator",
    ]

    for reloaded in (False, True):
        if reloaded:
            tab.page.reload()
        expect(reason).to_have_text("You are timed out for 1 day. <i>Rest</i>")
        tab.eventually(lambda: sorted(verdicts.all_text_contents()), told)
        assert tab.texts() == ["welcome"]

    api.delete(f"/v1/bans/{regret['user']}", params={"room": room}).raise_for_status()
    api.post(f"/v1/rooms/{room}/held/{second}/approve").raise_for_status()
    expect(reason).to_be_empty()
    expect(verdicts.last).to_have_text("Approved by a moderator")


def test_modes_are_shown_as_they_are_now(staffed, open_pane, room):
    tab = open_pane(token=staffed.token(room))
    reason = tab.page.locator("#reason")
    staffed.api.patch(f"/v1/rooms/{room}/modes", json={"closed": True})
    expect(reason).to_have_text("Chat is closed.")
    tab.say("anyone?")
    expect(tab.page.locator(".verdict")).to_have_text("Not sent: chat is closed.")
    staffed.api.patch(f"/v1/rooms/{room}/modes", json={"closed": False, "slow": 3600})
    expect(reason).to_have_text("Slow mode: one message every 1 hour.")
    tab.page.get_by_role("button", name="Edit").click()
    tab.input.press("Enter")
    expect(reason).to_have_text("Slow mode: you can send again in 1 hour.")
    tab.page.reload()
    expect(reason).to_contain_text("you can send again in")


@pytest.mark.parametrize("path", ["", "embed"])
def test_a_token_in_the_address_signs_in_an_open_tab(staffed, open_pane, room, path):
    tab = open_pane(path)
    address = tab.page.url
    tab.page.goto(f"{address}#token={staffed.token(room, name='Bo')}%0A")
    expect(tab.page.locator("#viewer")).to_have_text("as Bo")
    tab.page.goto(f"{address}#token={staffed.token(room, exp=int(time.time()) - 600)}")
    expect(tab.page.get_by_role("alert")).to_contain_text("Your sign-in has expired")


def test_lines_that_are_typed_in_an_outage_all_arrive(start_node, open_demo, room):
    node = start_node(limits__sends_per_second=5)
    tab = open_joined(open_demo, node, room, path="embed", transport="poll")
    tab.page.route("**/v1/*", lambda route: route.abort())
    publish(node, room, "ends the poll")
    expect(tab.page.locator("#reason")).to_contain_text("Reconnecting")
    tab.page.evaluate(
        "texts => texts.forEach((text) => document.querySelector('hubbub-chat').store.send(text))",
        numbered(14),
    )
    tab.page.unroute("**/v1/*")
    tab.eventually(lambda: [event["text"] for event in node.history(room)[2:]], numbered(14))


def test_a_store_can_share_a_room_that_its_client_is_in(staffed, open_site, room):
    publish(staffed, room, "welcome")
    tab = open_site(staffed.url)
    tab.wait_joined()
    staffed.api.put(f"/v1/rooms/{room}/state/pin", json="Hello").raise_for_status()
    tab.eventually(lambda: sum(len(batch["events"]) for batch in tab.batches()), 2)
    tab.page.evaluate(
        "async ([url, room]) => void (window.store = (await import(url)).openRoom(client, room))",
        [f"{staffed.url}/hubbub.js", room],
    )
    read = "[store.getSnapshot().lines.map(({text}) => text), store.getSnapshot().state.pin]"
    tab.eventually(lambda: tab.page.evaluate(read), [["welcome"], "Hello"])
    tab.page.evaluate("store.close()")
    publish(staffed, room, "still heard")
    tab.eventually(lambda: tab.batches()[-1]["events"][-1].get("text"), "still heard")


def test_a_long_paste_is_kept_and_explained(open_pane):
    tab = open_pane()
    tab.say("x" * 3000)
    expect(tab.page.locator("#excess")).to_have_text("Too long by 1,000. Shorten it to send.")
    expect(tab.input).to_have_value("x" * 3000)


def test_a_viewer_replies_by_keyboard(staffed, open_pane, room):
    tab = open_pane()
    tab.page.locator("#scroller").focus()
    tab.page.keyboard.press("ArrowUp")
    tab.page.keyboard.press("Enter")
    expect(tab.page.get_by_role("dialog").get_by_role("button")).to_have_text(
        ["Cancel", "Reply", "Mention", "Mute", "Report"]
    )
    tab.page.keyboard.type("\nthanks\n")
    expect(tab.page.locator("[data-id] .quote")).to_have_text("Ana: welcome")
    staffed.api.delete(f"/v1/rooms/{room}/events/{staffed.history(room)[0]['id']}")
    expect(tab.page.locator(".quote")).to_have_text("an earlier message")


def test_a_viewer_reports_and_mutes(staffed, open_pane, room):
    tab = open_pane(token=staffed.token(room))
    tab.act_on("welcome", "Report", "Spam")
    expect(tab.page.locator("#toast")).to_have_text("Reported to the moderators.")
    assert len(staffed.api.get(f"/v1/rooms/{room}/reports").json()["reports"]) == 1
    tab.act_on("welcome", "Mute")
    expect(tab.lines).to_have_count(0)
    tab.page.get_by_role("button", name="Unmute").click()
    expect(tab.lines).to_have_text(["welcome"])


def test_a_host_acts_on_a_line(staffed, open_pane, room):
    tab = open_pane(token=staffed.token(room, roles=["host"], rooms=[room]))
    tab.act_on("welcome", "Pin")
    expect(tab.page.locator(".pin-text")).to_have_text("welcome")
    tab.act_on("welcome", "Time out 10 min")
    tab.eventually(lambda: len(staffed.api.get("/v1/bans", params={"room": room}).json()["bans"]), 1)
    tab.act_on("welcome", "Delete")
    expect(tab.lines).to_have_count(0)
    expect(tab.page.locator("#pin")).to_be_hidden()


def test_a_reader_who_scrolls_back_keeps_their_place(staffed, open_demo, room):
    publish(staffed, room, *numbered(60))
    tab = open_demo(staffed.url, path="embed")
    tab.page.get_by_role("button", name="Earlier messages").click()
    tab.eventually(lambda: tab.texts()[:1], ["line 0"])
    place = tab.lines.nth(45).bounding_box()
    publish(staffed, room, *numbered(30, "later"))
    expect(tab.page.locator("#latest")).to_have_text("↓ 30 new")
    assert tab.lines.nth(45).bounding_box() == place
    tab.page.locator("#latest").click()
    expect(tab.lines.filter(has_text="later 29")).to_be_in_viewport()


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_an_overlay_is_not_counted(staffed, open_pane, open_demo, room, transport):
    overlay = open_pane("overlay", transport=transport)
    assert staffed.room(room)["viewers"] == 0
    viewer = open_demo(staffed.url, path="embed")
    viewer.say("hello")
    expect(overlay.lines).to_have_text(["welcome", "hello"])
    expect(viewer.page.locator("#audience")).to_have_text("1 watching")


def test_an_overlay_leaves_a_bucket_that_has_emptied(start_node, open_demo, room):
    node = start_node(rooms__bucket_size=1, rooms__lease=3)
    publish(node, room, "welcome")
    tabs = []
    for path in ("overlay", "embed", "embed"):
        tabs.append(open_demo(node.url, path=path))
        expect(tabs[-1].page.locator("#pane")).to_have_attribute("data-state", "open")
        tabs[-1].eventually(lambda: node.room(room)["viewers"], len(tabs) - 1)
    overlay, first, second = tabs
    first.page.close()
    second.eventually(lambda: node.room(room)["buckets"], [{"id": 1, "viewers": 1}])

    second.eventually(lambda: second.say("anyone?") or "anyone?" in overlay.texts())


@pytest.mark.parametrize(("path", "lang"), [("", "en"), ("embed", "zh"), ("overlay", "en")])
def test_a_full_page_is_accessible_and_has_only_text(staffed, open_pane, room, path, lang):
    tab, markup = open_pane(path, lang=lang, token=staffed.token(room, name="Bo")), "<u>u</u>"
    profile = {"avatar": "javascript:alert(1)", "badges": [markup, {}], "level": 3}
    publish(staffed, room, f"@Bo {markup}", "مرحبا بكم", roles=["moderator"], profile=profile)
    staffed.api.put(f"/v1/rooms/{room}/state/pin", json={"name": markup, "text": markup}).raise_for_status()
    poll = {"question": markup, "options": [markup, "No"], "seconds": 600}
    staffed.api.post(f"/v1/rooms/{room}/polls", json=poll).raise_for_status()
    expect(tab.page.locator(".options bdi")).to_have_text(poll["options"])
    expect(tab.lines.last).to_have_css("direction", "rtl")
    expect(tab.page.locator("#pane u, #pane img")).to_have_count(0)
    if path == "embed":
        tab.act_on("welcome")
        expect(tab.page.get_by_role("button", name="回复")).to_be_focused()

    for scheme in ("light", "dark"):
        tab.page.emulate_media(color_scheme=scheme)
        assert serious_faults(tab.page) == []
