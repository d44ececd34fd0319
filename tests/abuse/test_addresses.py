"""What an address is, and what it may keep open."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from hubbub import GUEST_PREFIX, Message, Outcome
from hubbub.cluster.proxies import UntrustedProxies
from hubbub.config import LimitsConfig
from hubbub.host.worker_pool import _suspects
from hubbub.store.traces import Traces
from hubbub.transports.occupancy import Occupancy
from hubbub_protocols.errors import Refusal
from tests.harness import Node, make_token
from tests.viewers import Raw, line, upgrade


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    limits = {"limits__connections_per_address": 2, "limits__connections_with_signed_in": 4}
    node = Node(tmp_path_factory.mktemp("small"), server__trusted_proxies=["127.0.0.1"], **limits).start()
    yield node
    node.stop()


def statuses(node, *viewers):
    """Of sockets that are all open at once. Each viewer is an address and a user, or None for a guest."""
    with ExitStack() as stack:
        found = []
        for address, user in viewers:
            request = upgrade(
                f"/v1/ws?token={make_token(user) if user else ''}", **{"X-Forwarded-For": address}
            )
            found.append(stack.enter_context(Raw(node.port, request)).head()[0])
        return found


def test_an_ipv6_network_is_one_address(small):
    addresses = ["2001:db8::1", "2001:db8::2", "2001:db8::ffff:3", "2001:db8:0:1::1"]
    assert statuses(small, *((address, None) for address in addresses)) == [101, 101, 429, 101]


@pytest.mark.parametrize(("each", "everyone"), [(50, 50), (1000, 10_000), (2000, 10_000), (20_000, 20_000)])
def test_raising_the_guests_limit_never_lowers_everyones(each, everyone):
    now = SimpleNamespace(config=SimpleNamespace(limits=LimitsConfig(connections_per_address=each)))
    sessions = SimpleNamespace(signed_in={"192.0.2.1": everyone})
    occupancy = Occupancy(SimpleNamespace(follow=lambda configure: configure(now)), sessions)
    occupancy.check_links("192.0.2.1", everyone - 1)
    with pytest.raises(Refusal, match="too many connections"):
        occupancy.check_links("192.0.2.1", everyone)


def as_new_guest(node, address, text):
    headers = {"X-Forwarded-For": address}
    session = node.api.get("/v1/poll", headers=headers | {"Authorization": ""}).json()[0]["session"]
    query, command = {"session": session}, line("show", text)
    return node.api.post(
        "/v1/send", params=query, headers=headers | {"Authorization": ""}, json=command
    ).json()


def test_an_ipv6_network_cannot_open_a_filters_breaker_for_all(start_node):
    node = start_node(filters=[{"use": "moody"}], server__trusted_proxies=["127.0.0.1"])
    for number in range(1, 9):
        assert as_new_guest(node, f"2001:db8::{number}", "raise")["reason"] == "filter_error"
    assert as_new_guest(node, "2001:db8:0:1::1", "calm")["status"] == "accepted"


def test_an_ipv6_network_is_one_suspect_when_a_worker_is_lost():
    def suspect(address):
        return _suspects(Message("crash", "show", f"{GUEST_PREFIX}{address}", address=address))[0]

    assert suspect("2001:db8::1") == suspect("2001:db8::2") != suspect("2001:db8:0:1::1")


async def test_an_ipv6_network_is_one_unlisted_proxy():
    proxies = UntrustedProxies()
    for address in ("fd00::1", "fd00::2", "fd00:0:0:1::1"):
        proxies.note_peer(address)
    assert proxies.named() == ["fd00:0:0:1::/64", "fd00::/64"]


async def test_new_guests_of_one_network_cannot_fill_the_traces(autojump_clock):
    traces = Traces(None, retention=60)
    for number in range(2000):
        message = Message("hi", "show", f"{GUEST_PREFIX}{number}", address=f"2001:db8::{number:x}")
        traces.add(Outcome(message, "rejected", None, None, "rate_limited"))
    assert len(traces._outcomes) == pytest.approx(500, abs=1)


def test_guests_cannot_shut_signed_in_users_out(small):
    users = [None, None, None, "ana", "bo", "cy"]
    assert statuses(small, *(("192.0.2.1", user) for user in users)) == [101, 101, 429, 101, 101, 429]


def test_one_user_cannot_take_an_addresses_room(small):
    assert statuses(small, *(("192.0.2.2", user) for user in ["di", "di", "di", "ed"])) == [
        101,
        101,
        429,
        101,
    ]
