"""Where each key lives, and how to connect there."""

from typing import Any

from redis.asyncio.connection import AbstractConnection, Connection, parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from ..config import ConfigError

Shard = tuple[str, int] | None


class Topology:
    """One server."""

    def __init__(self, url: str) -> None:
        try:
            options: dict[str, Any] = dict(parse_url(url))
            self._connection_class = options.pop("connection_class", Connection)
            # Deadlines are Trio's. The library's own retries would run a timed-out write again.
            self._options = options | {
                "protocol": 2,
                "socket_timeout": None,
                "socket_connect_timeout": None,
                "retry": Retry(NoBackoff(), 0),
            }
            self.connection(None)
        except (ValueError, TypeError):
            # The library's message may quote the URL, and so a password.
            raise ConfigError(
                "store.url: expected redis://[USER:PASSWORD@]HOST[:PORT][/DB], rediss://… or unix:///PATH"
            ) from None

    def shard_of(self, key: str) -> Shard:
        return None

    def connection(self, shard: Shard) -> AbstractConnection:
        """A new connection, not yet open."""
        connection: AbstractConnection = self._connection_class(**self._options)
        return connection
