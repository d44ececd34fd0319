"""The demo page."""

import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from .pages import TRANSPORTS, numbered, publish

HOSTILE_TEXTS = [
    "<img src=x onerror=\"document.title='run'\"><b>bold</b>",
    "</script><script>document.title='run'</script>",
    'one\ndata: {"type":"bye","reconnect":false}\n\nid: two\r\n',
    "line\u2028separator\u2029and\u0085more",
    "nul\x00byte",
    '&amp; &lt;escaped&gt; \\n "once"',
]


def open_on_each_transport(open_demo, node, room):
    """Returns once each tab has joined, so that what follows is news to it and not history."""
    publish(node, room, "welcome")
    tabs = [open_demo(node.url, transport=transport) for transport in TRANSPORTS]
    for tab, transport in zip(tabs, TRANSPORTS, strict=True):
        tab.wait_live(transport)
        expect(tab.lines).to_have_text(["welcome"])
    return tabs


def open_joined(open_demo, node, room, **query):
    publish(node, room, "welcome")
    tab = open_demo(node.url, **query)
    expect(tab.lines).to_have_text(["welcome"])
    return tab


def test_three_tabs_chat_while_a_pushed_list_masks_their_lines(start_node, open_demo, tmp_path, room, side):
    node = start_node()
    tabs = open_on_each_transport(open_demo, node, room)
    tabs[0].say("a scam")
    expect(tabs[2].lines).to_have_text(["welcome", "a scam"])

    words = tmp_path / "words.txt"
    words.write_text("scam\n赌博\n", encoding="utf-8")
    node.cli("words", "push", "house", str(words))

    def is_enforced():
        command = {"op": "send", "room": side, "text": "scam"}
        token = {"Authorization": f"Bearer {node.token('probe')}"}
        return node.api.post("/v1/send", json=command, headers=token).json()["text"] == "****"

    tabs[0].eventually(is_enforced)
    expected = ["welcome", "a scam"]
    for tab, transport in zip(tabs, TRANSPORTS, strict=True):
        tab.say(f"{transport} scam 来赌博吧")
        expected.append(f"{transport} **** 来**吧")
        for reader in tabs:
            expect(reader.lines).to_have_text(expected)
            expect(reader.bullets.last).to_have_text(expected[-1])


def test_hostile_lines_and_names_stay_text(node, open_demo, room):
    tabs = open_on_each_transport(open_demo, node, room)

    for text in HOSTILE_TEXTS:
        publish(node, room, text, name=text, user='"] , body [x="', data={"color": "red;background:url(x)"})

    for tab in tabs:
        tab.eventually(tab.texts, ["welcome", *HOSTILE_TEXTS])
        assert tab.page.locator(".name").all_text_contents() == ["Ana", *HOSTILE_TEXTS]
        assert tab.bullets.all_text_contents() == HOSTILE_TEXTS
        expect(tab.page.locator(".name *, .text *, .bullet *")).to_have_count(0)
        expect(tab.bullets.first).to_have_css("color", "rgb(255, 255, 255)")
        assert tab.page.title() == f"{room} · Hubbub"


def test_a_hidden_tab_stays_connected_and_returns_without_stale_bullets(start_node, context, open_demo, room):
    node = start_node(server__heartbeat=0.5)
    context.add_init_script(path=Path(__file__).with_name("hidden_tab.js"))
    tabs = open_on_each_transport(open_demo, node, room)
    # The last of these gets no long-lived connection, so its polls wait for its timers.
    tabs += [open_demo(node.url, transport="poll") for _ in range(2)]
    for tab in tabs:
        expect(tab.lines).to_have_text(["welcome"])
        tab.page.locator("#status").evaluate("""status => {
            window.statusChanges = 0;
            new MutationObserver(() => statusChanges++).observe(status, { attributes: true });
            return setHidden(true);
        }""")
    publish(node, room, *numbered(20))
    # Longer than a bullet counts as fresh, and than the client puts up with silence at this heartbeat.
    time.sleep(5.5)

    for tab in tabs[:3]:
        expect(tab.lines).to_have_count(21)
    for tab in tabs:
        tab.page.evaluate("setHidden(false)")
        tab.eventually(tab.texts, ["welcome", *numbered(20)])
        assert tab.bullets.count() == 0
    publish(node, room, "fresh")
    for tab in tabs:
        expect(tab.bullets).to_have_text(["fresh"])
        assert tab.page.evaluate("statusChanges") == 0


def test_notices_appear_and_deletions_apply(node, open_demo, room):
    tab = open_joined(open_demo, node, room)
    publish(node, room, "regret", "keep")
    publish(node, room, "spam", "more spam", user='spam"mer')
    expect(tab.bullets).to_have_count(4)

    events = [
        {"kind": "delete", "target": node.history(room)[1]["id"]},
        {"kind": "delete", "user": 'spam"mer'},
        {"kind": "notice", "text": "<b>Be kind</b>"},
    ]
    node.api.post(f"/v1/rooms/{room}/events", json=events).raise_for_status()

    expect(tab.page.locator(".notice")).to_have_text("<b>Be kind</b>")
    assert tab.texts() == ["welcome", "keep"]
    assert tab.bullets.all_text_contents() == ["keep"]


def test_gaps_and_skipped_lines_are_shown(node, open_demo, room):
    tab = open_joined(open_demo, node, room, transport="websocket")

    def add_losses(route):
        cursor = parse_qs(urlsplit(route.request.url).query)["cursor"][0]
        batch = {"type": "batch", "room": room, "cursor": cursor, "events": []}
        route.fulfill(json=[batch | {"gap": True, "skipped": 5}, batch | {"skipped": 7}])

    tab.page.route("**/v1/poll?*", add_losses, times=1)
    tab.page.get_by_text("Polling").click()

    expect(tab.page.locator(".marker")).to_have_text(["Some messages were missed", "Busy room: 12 skipped"])
    tab.wait_live("poll")
    assert tab.page.url.endswith("&transport=poll")


def test_a_flood_leaves_the_page_bounded_and_at_the_latest_line(node, open_demo, room):
    tab = open_joined(open_demo, node, room)

    for burst in range(6):
        publish(node, room, *numbered(100, f"burst {burst}"))

    expect(tab.lines.last).to_have_text("burst 5 99")
    expect(tab.lines.last).to_be_in_viewport()
    assert tab.lines.count() == 200
    assert 0 < tab.bullets.count() <= 120


def test_works_on_a_phone_under_a_path_prefix_with_a_token(start_node, start_proxy, context, open_demo):
    node = start_node(auth__guest_rooms=[], server__demo=True)
    proxy = start_proxy(node, prefix="/chat")
    complaints = []
    context.on("console", lambda message: complaints.append(message.text))
    tab = open_demo(proxy.url, token=node.token("bo", name="Bo"), room=None)
    tab.page.set_viewport_size({"width": 320, "height": 600})
    tab.page.emulate_media(reduced_motion="reduce")

    tab.page.get_by_label("Yellow").check()
    tab.say("w" * 300)

    expect(tab.page.locator(".bullet.standing")).to_have_css("color", "rgb(255, 216, 77)")
    expect(tab.page.locator(".name")).to_have_text("Bo")
    expect(tab.page.get_by_role("button", name="Send", exact=True)).to_be_in_viewport(ratio=1)
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 320
    assert node.history("lobby")[0]["data"] == {"color": "#ffd84d"}
    assert complaints == []

    guest = open_demo(proxy.url)
    expect(guest.page.get_by_role("alert")).to_contain_text("Cannot join this room")
    expect(guest.input).to_be_disabled()


def test_the_enter_that_ends_a_composition_does_not_send(node, context, open_demo, room):
    tab = open_joined(open_demo, node, room)
    keyboard = context.new_cdp_session(tab.page)
    tab.input.focus()

    keyboard.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    tab.page.keyboard.press("Enter")
    keyboard.send("Input.insertText", {"text": "你好"})
    expect(tab.input).to_have_value("你好")
    tab.page.keyboard.press("Enter")

    expect(tab.lines).to_have_text(["welcome", "你好"])


def test_the_sample_show_has_a_pin_and_a_poll(start_node, open_demo):
    tab = open_demo(start_node(flags=["--sample-show"], auth__guest_rooms=None).url, room="")
    expect(tab.page.locator(".pin-text")).to_contain_text("Welcome")
    expect(tab.page.locator(".options bdi")).to_have_text(["WebSocket", "Streaming", "Polling"])
