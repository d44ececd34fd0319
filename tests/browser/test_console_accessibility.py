"""axe-core on the console's pages. The optional plugins' own tests run it on theirs."""

import pytest
from playwright.sync_api import expect

from tests.harness import API_KEY
from tests.moderation.helpers import call

from .console import PHONE, ConsoleTab, report, say
from .test_console_rules import MODEL

ROOM = "accessible"
SUBJECTS = [
    *(f"{view}/{ROOM}" for view in ("words", "patterns", "spam")),
    *(f"bans?room={ROOM}", "trace?user=axe", "users?find=axe", f"users?user=axe&room={ROOM}"),
]


@pytest.fixture(scope="module")
def busy(staffed):
    """Every page has something to show."""
    call(staffed, "PUT", f"/v1/words/{ROOM}", words=["darn"], room=ROOM)
    call(staffed, "PUT", f"/v1/patterns/{ROOM}", ready=["links"], room=ROOM)
    call(staffed, "PUT", f"/v1/spam/{ROOM}", room=ROOM, thresholds=[{"hold": 0.9}], **MODEL)
    call(staffed, "PUT", f"/v1/rooms/{ROOM}/words", words=["spoiler"])
    kept, gone, held = (say(staffed, ROOM, "axe", text)["id"] for text in ("darn", "gone", "doubtful"))
    report(staffed, ROOM, "cy", kept, "rude")
    call(staffed, "PUT", f"/v1/rooms/{ROOM}/pin", target=kept)
    call(staffed, "POST", f"/v1/rooms/{ROOM}/polls", question="Which?", options=["a", "b"], seconds=600)
    call(staffed, "DELETE", f"/v1/rooms/{ROOM}/events/{gone}")
    call(staffed, "PUT", "/v1/bans/axe", room=ROOM, seconds=600)
    yield staffed
    call(staffed, "POST", f"/v1/rooms/{ROOM}/held/{held}/refuse")
    call(staffed, "POST", f"/v1/rooms/{ROOM}/reports/{kept}/dismiss")


@pytest.mark.parametrize(
    "look", [{"color_scheme": "light"}, PHONE | {"color_scheme": "dark"}], ids=["desk", "phone"]
)
def test_no_page_has_a_serious_fault_or_is_wider_than_the_screen(browser, busy, look):
    with browser.new_context(**look) as context:
        tab = ConsoleTab(context.new_page(), busy.url)
        expect(tab.page.get_by_label("API key or token")).to_be_visible()
        faults = {"sign-in": tab.faults()}
        tab.sign_in(API_KEY)
        listed = tab.page.locator("nav a").evaluate_all("links => links.map((link) => link.hash.slice(2))")
        for view in (*listed, *SUBJECTS, f"rooms/{ROOM}"):
            tab.go(view)
            faults[view] = tab.faults()
        tab.line("****").click()
        faults["a chosen line"] = tab.faults()
        tab.page.keyboard.press("Escape")
        tab.press("New poll")
        faults["a dialog"] = tab.faults()
        assert {view: found for view, found in faults.items() if found} == {}
        assert tab.complaints() == []
