"""What the client and the demo do when a moderator acts."""

import time

import pytest
from playwright.sync_api import expect

from .pages import TRANSPORTS
from .test_demo import open_joined


@pytest.mark.parametrize(("revoke", "code"), [(False, "disconnected"), (True, "token_revoked")])
def test_a_moderator_ends_the_client_on_every_transport(staffed, open_site, room, revoke, code):
    minted = []

    def mint():
        minted.append(staffed.token(room, iat=int(time.time()) - 5))
        return minted[-1]

    tabs = [open_site(staffed.url, transport=transport, get_token=mint) for transport in TRANSPORTS]
    for tab in tabs:
        tab.wait_joined()
    # This one learns of it only from its POST, since its polls are never answered.
    sender = open_site(staffed.url, transport="poll", get_token=mint)
    sender.wait_joined()
    stalled = []
    sender.page.route("**/v1/poll?*", lambda route: stalled.append(route))
    staffed.publish(room, "ends the poll under way")
    sender.eventually(lambda: bool(stalled) or not staffed.publish(room, "and any after it"))

    staffed.api.post(f"/v1/users/{room}/disconnect", json={"revoke": revoke}).raise_for_status()
    sender.send("hello?")

    sender.eventually(sender.verdicts, [code])
    for tab in (*tabs, sender):
        tab.eventually(tab.state, "closed")
        assert tab.error_codes() == [code]
    assert len(minted) == 4
    stalled[0].abort()


def test_the_demo_shows_decisions_modes_and_the_end(staffed, open_demo, room):
    tab = open_joined(open_demo, staffed, room, token=staffed.token(room))
    verdicts = tab.page.locator(".verdict")
    tab.say("doubtful one")
    tab.say("doubtful two")
    expect(verdicts).to_have_text(["Waiting for a moderator"] * 2)

    held = staffed.api.get(f"/v1/rooms/{room}/held").json()["held"]
    for line, verdict in zip(held, ["refuse", "approve"], strict=True):
        staffed.api.post(f"/v1/rooms/{room}/held/{line['event']['id']}/{verdict}").raise_for_status()
    expect(verdicts).to_have_text(["Not sent: a moderator refused it.", "Approved by a moderator"])
    assert tab.texts() == ["welcome", "doubtful two"]

    staffed.api.patch(f"/v1/rooms/{room}/modes", json={"closed": True})
    expect(tab.input).to_have_attribute("placeholder", "Chat is closed")
    tab.say("anyone?")
    expect(verdicts.last).to_have_text("Not sent: chat is closed.")
    staffed.api.put(f"/v1/bans/{room}", json={"room": room, "seconds": 600})
    tab.say("please")
    expect(verdicts.last).to_contain_text("you are timed out. Try again in")

    staffed.api.post(f"/v1/users/{room}/disconnect")
    expect(tab.page.get_by_role("alert")).to_have_text("A moderator has disconnected you.")
