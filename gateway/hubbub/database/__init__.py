"""SQLite or PostgreSQL. SQLAlchemy is slow to import, so it is loaded on first use, and in a thread."""

from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from ..api.database import Args, DatabaseError, Result
from ..config import Config, ConfigError

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from .engine import SqlEngine

FILE_NAME = "hubbub.sqlite3"
READERS = 4
WRITERS = 4


def database_url(config: Config) -> str | None:
    """Nodes that share a store must share the database, so they get none of their own."""
    if config.database.url is None:
        return None if config.store.url else f"sqlite:///{config.server.data_dir.resolve() / FILE_NAME}"
    url = config.database.url.get_secret_value()
    if url.startswith("postgres") and not find_spec("psycopg"):
        raise ConfigError("database.url: PostgreSQL needs `pip install 'hubbub[postgres]'`")
    return url


def reason_unreachable(config: Config) -> str | None:
    """Tries a PostgreSQL server, and changes nothing there. Trying SQLite would make its file."""
    if (url := database_url(config)) and url.startswith("postgres"):
        from .engine import SqlEngine

        try:
            with closing(SqlEngine(url, pool_size=1)) as engine:
                engine.read(lambda _: None)
        except DatabaseError as error:
            return str(error)
    return None


class PluginDatabase:
    def __init__(self, url: str, plugin: str, migrations: Path, *, abandon: bool = False) -> None:
        """With `abandon`, a caller that is cancelled leaves its transaction to end by itself."""
        self._abandon = abandon
        self._url = url
        self._plugin = plugin
        self.migrations = migrations
        self._engine: SqlEngine | None = None
        self._opening = trio.CapacityLimiter(1)
        self._readers = trio.CapacityLimiter(READERS)
        self._writers = trio.CapacityLimiter(1 if url.startswith("sqlite") else WRITERS)

    async def open(self) -> "SqlEngine":
        return self._engine or await self._in_thread(self._open, self._opening)

    async def _in_thread(self, work: Callable[[], Result], limiter: trio.CapacityLimiter) -> Result:
        return await trio.to_thread.run_sync(work, limiter=limiter, abandon_on_cancel=self._abandon)

    def _open(self) -> "SqlEngine":
        from .engine import SqlEngine

        if self._engine is None:
            engine = SqlEngine(self._url, pool_size=READERS + WRITERS)
            engine.migrate(self._plugin, self.migrations)
            self._engine = engine
        return self._engine

    async def read(self, work: "Callable[[Connection, *Args], Result]", *args: *Args) -> Result:
        engine = await self.open()
        return await self._in_thread(lambda: engine.read(work, *args), self._readers)

    async def write(self, work: "Callable[[Connection, *Args], Result]", *args: *Args) -> Result:
        engine = await self.open()
        return await self._in_thread(lambda: engine.write(work, *args), self._writers)

    async def scrub(self) -> None:
        engine = await self.open()
        await self._in_thread(engine.scrub, self._writers)
