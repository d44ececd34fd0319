"""What an address may keep open."""

from contextlib import ExitStack

import pytest

from tests.harness import Node, make_token
from tests.viewers import Raw, upgrade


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
