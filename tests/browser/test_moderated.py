"""What the client does when a moderator acts."""

import time

import pytest

from .pages import TRANSPORTS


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
