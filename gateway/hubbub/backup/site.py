"""The parts of a node that backups read and write."""

import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from ..cluster.switches import Switches
from ..host.context import Facilities
from ..privacy.jobs import Job, Jobs
from ..store.restoring import RestoringLogs
from ..store.states import States
from .catalogue import Catalogue
from .file import BackupError, Record

Emit = Callable[[Record], Awaitable[None]]


@dataclass(eq=False)
class Site:
    facilities: Facilities
    catalogue: Catalogue
    plugins: Sequence[str]
    logs: RestoringLogs
    states: States
    switches: Switches
    erasures: Jobs
    new_erasure: Callable[[str, str | None], Job]
    secret_checks: Callable[[str], list[bytes]]

    def __post_init__(self) -> None:
        self.store = self.facilities.store

    @asynccontextmanager
    async def losing_nothing(self) -> AsyncIterator[None]:
        """Fails at the block's end if the store may have lost writes during it."""
        mark, _ = await self.facilities.logs.history_mark()
        yield
        if (await self.facilities.logs.history_mark(mark))[1]:
            raise BackupError("the store restarted or failed over meanwhile")


def open_scratch(schema: str) -> sqlite3.Connection:
    """Makes a database for what may not fit in memory. Its file has no name, and goes when it is closed."""
    scratch = sqlite3.connect("", check_same_thread=False)
    scratch.executescript(f"PRAGMA temp_store = FILE; PRAGMA journal_mode = OFF; {schema}")
    return scratch
