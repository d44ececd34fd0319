"""Store URLs: those of redis-py, with several hosts, and with schemes for Sentinel and Cluster."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from ..config import ConfigError
from .connection import Connection, make_connection

Address = tuple[str, int]
UNIX_SOCKET: Address = ("", 0)

# Deadlines are Trio's. The library's own retries would run a timed-out write again.
_FIXED: dict[str, Any] = {
    "protocol": 2,
    "driver_info": None,
    "health_check_interval": 0,
    "socket_timeout": None,
    "socket_connect_timeout": None,
    "retry": Retry(NoBackoff(), 0),
}


@dataclass(frozen=True)
class Dialer:
    """Makes connections, not yet open, with one set of credentials."""

    options: dict[str, Any] = field(repr=False)

    def __call__(self, address: Address) -> Connection:
        options = self.options | _FIXED
        if address != UNIX_SOCKET:
            options["host"], options["port"] = address
        return make_connection(**options)


@dataclass(frozen=True)
class StoreUrl:
    """With a `service`, the `seeds` are Sentinels."""

    seeds: list[Address]
    dial: Dialer
    dial_seed: Dialer
    service: str | None = None

    @property
    def is_local(self) -> bool:
        return self.seeds == [UNIX_SOCKET]

    @property
    def database(self) -> int:
        return int(self.dial.options.get("db", 0))


def parse_store_url(url: str) -> StoreUrl:
    try:
        parsed = _parse(url)
        parsed.dial(parsed.seeds[0])
    except (ValueError, TypeError):
        # The library's message may quote the URL, and so a password.
        raise ConfigError(
            "store.url: expected redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB], unix:///PATH, "
            "redis[s]+cluster://HOST:PORT,… or redis[s]+sentinel://HOST:PORT,…/SERVICE[/DB]"
        ) from None
    return parsed


def _parse(url: str) -> StoreUrl:
    scheme, _, rest = url.partition("://")
    scheme, _, kind = scheme.lower().partition("+")
    if scheme == "unix":
        dial = Dialer(dict(parse_url(url)))
        return StoreUrl([UNIX_SOCKET], dial, dial)
    location, _, query = rest.partition("?")
    authority, _, path = location.partition("/")
    credentials, at, hosts = authority.rpartition("@")
    service = None
    if kind == "sentinel":
        service, _, path = path.partition("/")
    if kind not in ("", "cluster", "sentinel") or service == "":
        raise ValueError
    seeds = [urlsplit(f"//{host}") for host in hosts.split(",")]
    addresses = [(seed.hostname or "localhost", seed.port or (26379 if service else 6379)) for seed in seeds]
    options: dict[str, Any] = dict(parse_url(f"{scheme}://{credentials}{at}host/{path}?{query}"))
    if service is None:
        return StoreUrl(addresses, Dialer(options), Dialer(options))
    own = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    return StoreUrl(addresses, Dialer(options), Dialer(options | own | {"db": 0}), unquote(service))
