"""A banned guest who comes back under a new id."""

import itertools

import httpx
import pytest

from tests.harness import wait_until
from tests.viewers import line

from .helpers import call, fate, get, traced

_addresses = itertools.count(1)


@pytest.fixture
def address():
    return f"198.51.100.{next(_addresses)}"


class Guest:
    def __init__(self, node, address):
        self.node, self.address = node, address
        [hello] = node.api.get("/v1/poll", headers=self._headers()).json()
        self.user, self.session = hello["user"], hello["session"]

    def _headers(self):
        return {"Authorization": "", "X-Forwarded-For": self.address}

    def send(self, room, text="hello"):
        options = {"params": {"session": self.session}, "headers": self._headers()}
        return self.node.api.post("/v1/send", json=line(room, text), **options).json()

    def fate(self, room):
        return (receipt := self.send(room)).get("reason", receipt["status"])


def banned_guest(nodes, address, speaks_in, **terms):
    """It speaks on one node, and is banned on another."""
    troll = Guest(nodes[0], address)
    assert troll.fate(speaks_in) == "accepted"
    call(nodes[1], "PUT", f"/v1/bans/{troll.user}", **terms)
    return troll


def new_guests_are(expected, nodes, address, room):
    for node in nodes:
        wait_until(lambda node=node: Guest(node, address).fate(room) == expected)


@pytest.mark.parametrize("everywhere", [False, True])
def test_the_ban_holds_for_new_guests_at_the_address_in_its_own_scope(nodes, address, room, everywhere):
    banned_guest(nodes, address, room, room=None if everywhere else room)
    assert Guest(nodes[1], address).fate(room) == "banned"
    new_guests_are("banned", nodes, address, room)
    assert Guest(nodes[1], address).fate(f"{room}-2") == ("banned" if everywhere else "accepted")


def test_an_ipv6_guest_cannot_move_within_its_64(nodes, room):
    banned_guest(nodes, "2001:db8:5:5::1", room, room=room)
    fates = [Guest(nodes[1], other).fate(room) for other in ("2001:db8:5:5:ffff::9", "2001:db8:5:6::1")]
    assert fates == ["banned", "accepted"]


def test_signed_in_users_and_earlier_guests_at_the_address_are_unharmed(nodes, address, room, user):
    neighbour = Guest(nodes[1], address)
    banned_guest(nodes, address, room, room=room)
    assert (neighbour.fate(room), fate(nodes[1], user, room, address=address)) == ("accepted", "accepted")


def test_a_signed_in_users_ban_does_not_reach_guests(nodes, address, room, user):
    assert fate(nodes[0], user, room, address=address) == "accepted"
    call(nodes[0], "PUT", f"/v1/bans/{user}", room=room)
    assert (fate(nodes[0], user, room, address=address), Guest(nodes[0], address).fate(room)) == (
        "banned",
        "accepted",
    )


def test_the_address_is_free_once_each_of_its_guests_bans_is_lifted(nodes, address, room):
    second = Guest(nodes[0], address)
    second.send(room)
    first = banned_guest(nodes, address, room, room=room)
    call(nodes[1], "POST", "/v1/bans", subjects=[second.user], room=room)
    call(nodes[1], "DELETE", f"/v1/bans/{first.user}", room=room)
    assert Guest(nodes[1], address).fate(room) == "banned"
    call(nodes[1], "DELETE", f"/v1/bans/{second.user}", room=room)
    new_guests_are("accepted", nodes, address, room)


@pytest.mark.parametrize(("seconds", "held_for"), [(None, 3600), (600, 600)])
def test_it_holds_for_an_hour_at_most(nodes, address, room, seconds, held_for):
    banned_guest(nodes, address, room, room=room, seconds=seconds)
    assert held_for - 100 < Guest(nodes[1], address).send(room)["retry_after"] <= held_for


def test_a_banned_guest_takes_the_ban_to_where_it_next_speaks(nodes, address, room):
    troll = Guest(nodes[0], address)
    call(nodes[0], "PUT", f"/v1/bans/{troll.user}", room=room)
    assert troll.fate(room) == "banned"
    new_guests_are("banned", nodes, address, room)


def test_an_automatic_timeout_holds_too(nodes, address, room):
    troll = Guest(nodes[0], address)
    for _ in range(3):
        troll.send(room, "spam")
    new_guests_are("banned", nodes, address, room)


def test_a_trace_names_the_ban_to_lift(nodes, address, room):
    troll = banned_guest(nodes, address, room, room=room)
    (newcomer := Guest(nodes[1], address)).send(room)
    [trace] = traced(nodes[1], 1, user=newcomer.user)
    assert troll.user in trace["steps"][0]["causes"][0]["source"]
    assert [ban["user"] for ban in get(nodes[1], "/v1/bans", room=room)["bans"]] == [troll.user]


def test_a_ban_check_finds_an_inherited_ban(nodes, address, room):
    banned_guest(nodes, address, room, room=room)
    (newcomer := Guest(nodes[0], address)).send(room)
    [ban] = call(nodes[0], "POST", "/v1/ban-checks", room=room, users=[newcomer.user])["bans"]
    assert (ban["user"], ban["by_address"]) == (newcomer.user, True)


def test_a_guest_cannot_pose_as_a_proxy_to_be_spared(nodes, address, room):
    for number in range(20):
        Guest(nodes[0], f"192.0.2.{number}, {address}").send(room)
    banned_guest(nodes, address, room, room=room)
    assert Guest(nodes[1], address).fate(room) == "banned"
    call(nodes[0], "PUT", f"/v1/address-bans/{address}", room=room)


def test_a_banned_address_cannot_post_a_notice_by_token(nodes, address, room, user):
    call(nodes[0], "PUT", f"/v1/address-bans/{address}", room=room)
    token = nodes[0].token(user, roles=["host"], rooms=[room])
    headers = {"Authorization": f"Bearer {token}", "X-Forwarded-For": address}
    url, notice = f"{nodes[0].url}/v1/rooms/{room}/events", {"kind": "notice", "text": "hi"}
    answer = httpx.post(url, json=notice, headers=headers)
    assert (answer.status_code, "banned" in answer.text, nodes[0].history(room)) == (403, True, [])
