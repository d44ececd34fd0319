"""Tells whether a request came through a proxy, and remembers the proxies that the config does not list."""

import ipaddress
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import urlsplit

import trio

from hubbub_protocols.names import GUEST_PREFIX

from ..api.filters import subscriber_of
from ..api.identity import PROXY_ADVICE
from ..logger import logger

MEMORY_SECONDS = 3600
MAX_SUSPECTS = 1000
MAX_NAMED = 20
MAX_HOST = 300
WITNESSES = 5
_LANS = tuple(map(ipaddress.ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")))
_NAMING_HEADERS = ("x-forwarded-for", "forwarded", "x-real-ip", "cf-connecting-ip", "true-client-ip")
_PROXY_HEADERS = frozenset({*_NAMING_HEADERS, "via", "x-forwarded-host", "x-forwarded-proto"})


def is_loopback(address: str) -> bool:
    return address == "::1" or (address.startswith("127.") and address.replace(".", "").isdecimal())


def is_proxied(peer: str, headers: Mapping[str, str], port: int) -> bool:
    """A proxy on this machine that adds no header shows in `Host`, by its own name or its upstream's."""
    if not _PROXY_HEADERS.isdisjoint(headers):
        return True
    return is_loopback(peer) and _names_a_proxy(headers.get("host", "")[:MAX_HOST], port)


@lru_cache(maxsize=64)
def _names_a_proxy(authority: str, port: int) -> bool:
    try:
        dialled = urlsplit(f"//{authority}")
        host, named_port = dialled.hostname or "localhost", dialled.port
    except ValueError:
        return True
    if port and named_port not in (None, port):
        return True
    # The machine's own name comes with a port, and the name of an upstream in nginx without one.
    own_name = named_port is not None and not {".", ":"} & set(host)
    return not (own_name or _names_this_machine(host))


def is_local_origin(origin: str, host: str) -> bool:
    """Says whether a page is the node's own, or was served by the machine that shows it."""
    try:
        page = urlsplit(origin)
        return page.netloc == host.lower() != "" or _names_this_machine(page.hostname or "")
    except ValueError:
        return False


def _names_this_machine(host: str) -> bool:
    return is_loopback(host) or host == "0.0.0.0" or f".{host}".endswith(".localhost")


def warning_about(proxy: str) -> str:
    return f"all viewers behind {proxy} share its address, its limits and its bans; {PROXY_ADVICE}"


def forwarded_for(headers: Mapping[str, str]) -> str:
    """Returns whom the request claims to speak for, in whatever form."""
    return next(filter(None, map(headers.get, _NAMING_HEADERS)), "")


@dataclass(slots=True)
class _Suspect:
    users: set[int] = field(default_factory=set)
    origins: set[int] = field(default_factory=set)
    proven: bool = False
    seen_at: float = 0


class UntrustedProxies:
    """Everyone behind one of these has its address, so a ban of that address would hit them all.

    Anyone can write a proxy's headers, in the hope of being spared such a ban. So one request is proof
    only from a peer on a private network, and any other address must have spoken for several users.
    """

    def __init__(self) -> None:
        self._suspects: dict[str, _Suspect] = {}

    def note_peer(self, peer: str) -> None:
        """It has sent a proxied request, and the node knows no address beyond it."""
        if not ipaddress.ip_address(peer).is_global:
            self._prove(peer, self._seen(peer))

    def note_user(self, address: str, origin: str, user: str) -> None:
        """A user has come from `address`, which says that it speaks for `origin`."""
        # Guests cost nothing to make, so they count only for a balancer on the operator's own network.
        if user.startswith(GUEST_PREFIX) and not any(ipaddress.ip_address(address) in lan for lan in _LANS):
            return
        if not (suspect := self._seen(address)).proven:
            for seen, value in ((suspect.users, user), (suspect.origins, origin)):
                if len(seen) < WITNESSES:
                    seen.add(hash(value))
            if len(suspect.users) == len(suspect.origins) == WITNESSES:
                self._prove(address, suspect)

    def _seen(self, address: str) -> _Suspect:
        suspect = self._suspects.pop(subscriber := subscriber_of(address), None) or _Suspect()
        if len(self._suspects) >= MAX_SUSPECTS:
            del self._suspects[next(iter(self._suspects))]
        self._suspects[subscriber] = suspect
        suspect.seen_at = trio.current_time()
        return suspect

    def _prove(self, address: str, suspect: _Suspect) -> None:
        if not suspect.proven and len(self.named()) < MAX_NAMED:
            logger.warning(warning_about(subscriber_of(address)))
        suspect.proven = True

    def __iter__(self) -> Iterator[str]:
        since = trio.current_time() - MEMORY_SECONDS
        return (name for name, each in self._suspects.items() if each.proven and each.seen_at > since)

    def named(self) -> list[str]:
        """Lists the proxies that were seen last."""
        return sorted(list(self)[-MAX_NAMED:])
