"""Who is taken for a proxy, and who for the node's own machine."""

import pytest
import trio

from hubbub.app.parts import Parts
from hubbub.app.serving import build_gate
from hubbub.cluster.proxies import MAX_NAMED, MAX_SUSPECTS, MEMORY_SECONDS, WITNESSES, UntrustedProxies
from hubbub.config import Config
from hubbub.datafolder import Secrets
from hubbub.transports.gate import Asking
from tests.harness import API_KEY, SECRET

PUBLIC = "93.184.216.34"


@pytest.fixture
def parts(tmp_path):
    config = Config(server={"data_dir": tmp_path, "trusted_proxies": ["10.0.0.1"]}, rooms={"archive": False})
    return Parts(config, Secrets(SECRET, API_KEY), "redis://127.0.0.1:1")


@pytest.mark.parametrize(
    ("peer", "host", "local"),
    [
        ("127.0.0.1", "127.0.0.1:8000", True),
        ("127.0.0.7", "localhost:8000", True),
        ("::1", "[::1]:8000", True),
        ("127.0.0.1", "chat.localhost:8000", True),
        ("127.0.0.1", "127.0.0.1.example.com:8000", False),
        ("127.0.0.1", "laptop:8000", True),
        ("127.0.0.1", "backend", False),
        ("127.0.0.1", "[", False),
        ("192.168.1.5", "localhost:8000", False),
        (PUBLIC, "127.0.0.1:8000", False),
    ],
)
async def test_only_loopback_under_its_own_name_is_local(parts, peer, host, local):
    assert build_gate(parts).arrival_of(Asking(peer, {"host": host})).local is local


@pytest.mark.parametrize(
    ("peer", "headers", "named"),
    [
        ("10.0.0.2", {"x-forwarded-for": PUBLIC}, True),
        ("10.0.0.2", {}, False),
        ("10.0.0.1", {"x-forwarded-for": PUBLIC}, False),
        ("10.0.0.1", {"x-forwarded-for": "10.0.0.1"}, False),
        ("10.0.0.1", {"x-real-ip": PUBLIC}, True),
        (PUBLIC, {"x-forwarded-for": "10.0.0.9"}, False),
    ],
)
async def test_one_request_names_a_proxy_only_on_a_private_network(parts, peer, headers, named):
    build_gate(parts).arrival_of(Asking(peer, headers))
    assert list(parts.proxies) == [peer] * named


@pytest.mark.parametrize(
    ("users", "origins"), [(1, 50), (50, 1), (WITNESSES - 1, 50), (WITNESSES, WITNESSES)]
)
async def test_a_public_address_needs_several_users_from_several_places(users, origins):
    proxies = UntrustedProxies()
    for number in range(50):
        proxies.note_user(PUBLIC, f"192.0.2.{number % origins}", f"user-{number % users}")
    assert (PUBLIC in proxies) == (min(users, origins) >= WITNESSES)


@pytest.mark.parametrize(("address", "named"), [("10.0.0.2", True), (PUBLIC, False)])
async def test_guests_name_only_a_balancer_on_a_private_network(address, named):
    proxies = UntrustedProxies()
    for number in range(50):
        proxies.note_user(address, f"192.0.2.{number}", f"guest:{number}")
    assert (address in proxies) == named


async def test_a_proxy_that_has_gone_is_forgotten(autojump_clock):
    proxies = UntrustedProxies()
    proxies.note_peer("10.0.0.2")
    await trio.sleep(MEMORY_SECONDS + 1)
    assert proxies.named() == []


async def test_what_is_remembered_is_bounded():
    proxies = UntrustedProxies()
    for number in range(MAX_SUSPECTS + 50):
        proxies.note_peer(f"10.0.{number // 256}.{number % 256}")
    assert (len(list(proxies)), len(proxies.named())) == (MAX_SUSPECTS, MAX_NAMED)
