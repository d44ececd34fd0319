"""Tells whether a request came through a proxy, and remembers the proxies that the config does not list."""

import ipaddress
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ..api.filters import subscriber_of
from ..api.identity import PROXY_ADVICE
from ..logs import log

MEMORY_SECONDS = 3600
MAX_SUSPECTS = 1000
MAX_NAMED = 20
PUBLIC_EVIDENCE = 8
_NAMING_HEADERS = ("x-forwarded-for", "forwarded", "x-real-ip", "cf-connecting-ip", "true-client-ip")
_PROXY_HEADERS = frozenset({*_NAMING_HEADERS, "via", "x-forwarded-host", "x-forwarded-proto"})


def is_loopback(address: str) -> bool:
    return address == "::1" or (address.startswith("127.") and address.replace(".", "").isdecimal())


def is_proxied(peer: str, headers: Mapping[str, str], port: int) -> bool:
    """A proxy on this machine that adds no header still shows, if it passes on what the viewer dialled."""
    if not _PROXY_HEADERS.isdisjoint(headers):
        return True
    if not is_loopback(peer):
        return False
    try:
        dialled = urlsplit(f"//{headers.get('host', '')}")
        host, other_port = dialled.hostname or "", bool(port) and dialled.port not in (None, port)
    except ValueError:
        return True
    own = is_loopback(host) or host == "0.0.0.0" or host.endswith(".localhost") or not {".", ":"} & set(host)
    return other_port or not own


@dataclass(slots=True)
class _Suspect:
    needed: int
    """How many viewers it must speak for to be taken for a proxy."""
    viewers: set[int] = field(default_factory=set)
    seen_at: float = 0

    @property
    def is_proxy(self) -> bool:
        return len(self.viewers) >= self.needed and time.monotonic() - self.seen_at < MEMORY_SECONDS


class UntrustedProxies:
    """Everyone behind one of these has its address, so a ban of that address would hit them all."""

    def __init__(self) -> None:
        self._suspects: dict[str, _Suspect] = {}

    def note(self, address: str, peer: str, headers: Mapping[str, str]) -> None:
        """For a proxied request that the node takes to be from `address`."""
        subscriber = subscriber_of(address)
        if (suspect := self._suspects.pop(subscriber, None)) is None:
            # Anyone can write the headers, so one request proves nothing about a stranger.
            near = address == peer and not ipaddress.ip_address(address).is_global
            suspect = _Suspect(1 if near else PUBLIC_EVIDENCE)
            if len(self._suspects) >= MAX_SUSPECTS:
                del self._suspects[next(iter(self._suspects))]
        self._suspects[subscriber] = suspect
        suspect.seen_at = time.monotonic()
        if not suspect.is_proxy:
            suspect.viewers.add(hash(next(filter(None, map(headers.get, _NAMING_HEADERS)), "")))
            if suspect.is_proxy and len(self.named()) < MAX_NAMED:
                log.warning(f"all viewers behind a proxy share its address; {PROXY_ADVICE}", proxy=address)

    def __contains__(self, subscriber: str) -> bool:
        return subscriber in self._suspects and self._suspects[subscriber].is_proxy

    def named(self) -> list[str]:
        """Those that were seen last."""
        return sorted([name for name, suspect in self._suspects.items() if suspect.is_proxy][-MAX_NAMED:])
