"""Items that wait in the data folder, a file each, until something that is away has taken them."""

import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import trio

from ..datafolder import write_private
from ..logger import logger

MAX_ITEMS = 100_000


class Spool:
    """Processes may share a folder, so an item can be handed out more than once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._waiting = 0

    async def put(self, name: str, item: bytes) -> Path:
        path = self._folder / f"{time.time_ns():020}-{name}.v1"
        try:
            if self._waiting >= MAX_ITEMS:
                raise OSError(f"{MAX_ITEMS} files wait already")
            await trio.to_thread.run_sync(write_private, path, item)
            self._waiting += 1
        except OSError as error:
            logger.warning("an audit entry cannot be saved", folder=str(self._folder), problem=str(error))
        return path

    def remove(self, path: Path) -> bool:
        """False if it stays, as on a disk that has become read-only."""
        self._waiting = max(0, self._waiting - 1)
        with suppress(OSError):
            path.unlink(missing_ok=True)
            return True
        return False

    async def oldest(self, limit: int) -> list[tuple[Path, str, bytes]]:
        """Each one's file, name and content."""
        with suppress(OSError), os.scandir(self._folder) as listing:
            if next(listing, None):
                return await trio.to_thread.run_sync(self._read, limit)
        self._waiting = 0
        return []

    async def rewrite(self, change: Callable[[str, bytes], Awaitable[bytes]]) -> None:
        for path, name, item in await self.oldest(2 * MAX_ITEMS):
            if (changed := await change(name, item)) != item:
                await trio.to_thread.run_sync(write_private, path, changed)

    def _read(self, limit: int) -> list[tuple[Path, str, bytes]]:
        paths, items = sorted(self._folder.glob("*-*.v1")), []
        self._waiting = len(paths)
        for path in paths[:limit]:
            with suppress(OSError):  # another process has dealt with it
                items.append((path, path.stem.partition("-")[2], path.read_bytes()))
        return items
