"""Which region, ISP, CDN and kind of device a report is from."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hubbub.kit import UnreadableFile, find_headers, plain_heading, read_table

from ..settings import Quality
from .beacons import MAX_LABEL, Beacon

if TYPE_CHECKING:
    from werkzeug.datastructures import Headers

UNKNOWN = "unknown"
_DEVICES = {
    "tv": re.compile(r"TV\b|Roku|CrKey|\bAFT|PlayStation|Xbox|Web0S"),
    "tablet": re.compile(r"iPad|Tablet|Android(?!.*Mobile).*Safari"),
    "phone": re.compile(r"iPhone|Android|Mobile"),
    "desktop": re.compile(r"Windows|Macintosh|X11|CrOS"),
}


class Group(NamedTuple):
    region: str
    isp: str
    cdn: str
    device: str


class Networks:
    """The operator's table, with the columns `network`, `region` and `isp`. The narrowest network wins."""

    def __init__(self, path: Path | None) -> None:
        self._places: dict[tuple[int, int, int], dict[str, str]] = {}
        for network, place in _read_networks(path) if path else ():
            host_bits = network.max_prefixlen - network.prefixlen
            self._places[network.version, host_bits, int(network.network_address) >> host_bits] = place
        self._host_bits = sorted({host_bits for _, host_bits, _ in self._places})

    def find(self, address: str) -> Mapping[str, str]:
        with suppress(ValueError):
            parsed = ip_address(address)
            for host_bits in self._host_bits:
                if place := self._places.get((parsed.version, host_bits, int(parsed) >> host_bits)):
                    return place
        return {}


def _read_networks(path: Path) -> Iterator[tuple[IPv4Network | IPv6Network, dict[str, str]]]:
    if not (header := next(find_headers(read_table(path).rows, ["network"], ["region", "isp"]), None)):
        raise UnreadableFile(path, "no row names the columns: `network`, and `region` or `isp`")
    columns = list(map(plain_heading, header.row.cells))
    for number, cells in header.below:
        place = {column: cell.strip() for column, cell in zip(columns, cells, strict=False)}
        try:
            yield ip_network(place.pop("network", ""), strict=False), place
        except ValueError:
            raise UnreadableFile(path, f"line {number} has no network such as 192.0.2.0/24") from None


class Groups:
    def __init__(self, settings: Quality) -> None:
        self._headers: Mapping[str, str] = {str(name): header for name, header in settings.headers.items()}
        self._networks = Networks(settings.networks)

    def of(self, beacon: Beacon, headers: "Headers", address: str) -> Group:
        """What the operator's own sources say comes before what the player claims."""
        place = self._networks.find(address)

        def label(name: str) -> str:
            header = headers.get(self._headers[name]) if name in self._headers else None
            return " ".join((header or place.get(name) or getattr(beacon, name)).split())[:MAX_LABEL]

        agent = headers.get("User-Agent", "")[:300]
        device = label("device") or next(
            (kind for kind, signs in _DEVICES.items() if signs.search(agent)), ""
        )
        return Group(*(value or UNKNOWN for value in (label("region"), label("isp"), label("cdn"), device)))
