"""Keeps a site from sending the crawler into the network that it runs in."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx
import trio

_NAT64 = ip_network("64:ff9b::/96")
# Python takes these for public, or did until lately.
_NOT_PUBLIC = ip_network("192.0.0.0/24"), ip_network("fec0::/10")


def is_public(address: str) -> bool:
    """An IPv6 address that stands for an IPv4 one is judged as that."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        ip = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour or ip
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or any(ip in net for net in _NOT_PUBLIC))


async def pin_to_public_address(request: httpx.Request) -> None:
    """Aims the request at the address that was checked, since a second look-up could give another.

    Raises ValueError if any of its host's addresses is private, and OSError if it has none.
    """
    url = request.url
    found = await trio.socket.getaddrinfo(url.raw_host, None, type=trio.socket.SOCK_STREAM)
    addresses = [str(address[0]) for *_, address in found]
    if not all(map(is_public, addresses)):
        raise ValueError(f"it leads to {url}, a private address that is not among the site's hosts")
    request.url = url.copy_with(host=addresses[0])
    request.extensions["sni_hostname"] = url.raw_host.decode()
    # Or a connection that was verified for this name could be reused for another at the same address.
    request.headers["Connection"] = "close"
