"""Makes the server refuse chat before its memory or its disk runs out, while moderators can still act."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import trio

from ...api.node import StoreError
from ...logger import logger
from ..keys import REFUSAL_NOTE, URGENT
from ..lineage import ask_server
from .files import AppendOnlyFiles

MB = 1 << 20
DEFAULT_MEMORY_MB = 1024
LOW_DISK_BYTES = 64 * MB
SPARE_BYTES = 2 * MB
LOOK_INTERVAL = 0.25
MEMORY_FULL = "the store is out of memory (OOM), at its cap of store.memory_mb"
DISK_FULL = "the store's disk is full, or has almost no space left"
_SET = URGENT + "redis.call('SET', KEYS[1], ARGV[1])"
_KEEP_SIZE = 1
# The standard library's posix_fallocate would lengthen the file.
_fallocate = getattr(ctypes.CDLL(None), "fallocate64", None) or getattr(ctypes.CDLL(None), "fallocate", None)


def default_memory_mb(root: Path = Path("/")) -> int:
    """At most a quarter of what there is, since a rewrite can double it, and the node needs the rest."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(DEFAULT_MEMORY_MB, min([machine, *_container_limits(root)]) // 4 // MB)


def _container_limits(root: Path) -> Iterator[int]:
    """The limits of this process's control group and those above it, in either version of the kernel's."""
    with suppress(OSError):
        for row in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = row.split(":", 2)
            if controllers in ("", "memory"):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                group = Path(path.lstrip("/"))
                for each in (group, *group.parents):
                    with suppress(OSError, ValueError):
                        yield int((root / "sys/fs/cgroup" / controllers / each / name).read_text())


class Capacity:
    """A full disk is made to look like a full memory, in which the server runs only urgent scripts.

    Another program can fill the disk between two looks. So the append-only file has room allotted past its
    end, and a reserve file is given up for the node's other files.
    """

    def __init__(self, url: str, files: AppendOnlyFiles, memory_mb: int) -> None:
        self._url = url
        self._files = files
        self._memory_mb = memory_mb
        self._folder = files.folder.parent
        self._reserve = self._folder / "reserve"
        disk = os.statvfs(self._folder)
        self._disk_bytes = disk.f_blocks * disk.f_frsize
        self._low = min(LOW_DISK_BYTES, self._disk_bytes // 16)
        self._spare = min(SPARE_BYTES, self._low // 2)
        self._full = False
        self._told: bool | None = None
        self._allotted: tuple[Path, int] | None = None

    @property
    def options(self) -> dict[str, str]:
        return {
            "maxmemory": "1" if self._full else str(self._memory_mb * MB),
            "maxmemory-policy": "noeviction",
            # A rewrite needs room for a second copy, and leaves the allotted room behind.
            "auto-aof-rewrite-percentage": "0" if self._full else "100",
            "auto-aof-rewrite-min-size": str(min(64 * MB, self._disk_bytes // 8 or 64 * MB)),
        }

    def look(self) -> None:
        with suppress(OSError):
            disk = os.statvfs(self._folder)
            free = disk.f_frsize * (disk.f_bavail if os.geteuid() else disk.f_bfree)
            if not self._full and free < self._low:
                self._full = True
                logger.error("the disk is full; chat is refused", folder=str(self._folder), free_bytes=free)
                self._reserve.unlink(missing_ok=True)
            elif self._full and free >= 2 * self._low:
                self._full = False
                logger.info("the disk has room again", free_bytes=free)

    async def begin(self) -> None:
        """Call it for each run of the server, once that has loaded."""
        self._told = self._allotted = None
        await self._step()

    async def watch(self) -> NoReturn:
        while True:
            await trio.sleep(LOOK_INTERVAL)
            await self._step()

    async def _step(self) -> None:
        self.look()
        if self._told != self._full:
            with suppress(StoreError):
                await self._tell_server()
        with suppress(OSError):
            self._allot()
            if not self._full and not self._reserve.exists():
                self._reserve.write_bytes(os.urandom(self._spare))  # zeros might be compressed away

    async def _tell_server(self) -> None:
        """The disk's note stands for as long as the lowered cap does."""
        note = ("EVAL", _SET, 1, REFUSAL_NOTE, DISK_FULL if self._full else MEMORY_FULL)
        cap = ("CONFIG", "SET", *(part for option in self.options.items() for part in option))
        first, second = (note, cap) if self._full else (cap, note)
        self._told = None
        try:
            await ask_server(self._url, *first)
        finally:
            await ask_server(self._url, *second)
        self._told = self._full

    def _allot(self) -> None:
        path, until = self._allotted or (None, 0)
        for newest in self._files.parts("incr")[-1:]:
            size = newest.stat().st_size
            if _fallocate and (newest != path or until - size < self._spare // 2):
                with newest.open("r+b") as file:
                    if not _fallocate(file.fileno(), _KEEP_SIZE, *map(ctypes.c_int64, (size, self._spare))):
                        self._allotted = newest, size + self._spare
