"""Where segments and replays are kept: a folder, or a bucket."""

import errno
import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar, TypeVarTuple

import trio

from hubbub import Refusal

THREADS = 16
Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class Medium(Protocol):
    """Blocks, and raises OSError."""

    def write(self, files: Mapping[str, bytes]) -> None: ...

    def read(self, key: str) -> bytes | None: ...

    def remove(self, keys: Iterable[str]) -> None: ...

    def walk(self, prefix: str) -> Iterator[tuple[str, float]]:
        """Each key in the folder `prefix` and below it, and when it was written."""


class Folder:
    def __init__(self, root: Path, min_free_mb: int) -> None:
        self._root = root
        self._min_free_mb = min_free_mb

    def write(self, files: Mapping[str, bytes]) -> None:
        self._root.mkdir(parents=True, exist_ok=True)
        # The disk may hold the embedded store too, and chat must not stop because video has filled it.
        if shutil.disk_usage(self._root).free < self._min_free_mb << 20:
            raise OSError(errno.ENOSPC, f"the disk is full: under {self._min_free_mb} MB are free")
        for key, content in files.items():
            path = self._root / key
            path.parent.mkdir(parents=True, exist_ok=True)
            partial = path.with_name(f"{secrets.token_hex(8)}.part")
            try:
                partial.write_bytes(content)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    def read(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return (self._root / key).read_bytes()
        return None

    def remove(self, keys: Iterable[str]) -> None:
        paths = [self._root / key for key in keys]
        failure = None
        for path in paths:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:  # one such file must not keep all the others
                failure = error
        for folder in {path.parent for path in paths}:
            with suppress(OSError):  # it is not empty
                folder.rmdir()
        if failure:
            raise failure

    def walk(self, prefix: str) -> Iterator[tuple[str, float]]:
        for folder, _, names in os.walk(self._root / prefix):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    yield path.relative_to(self._root).as_posix(), path.stat().st_mtime


class Storage:
    """A medium, used from threads of its own, whose faults are refusals."""

    def __init__(self, medium: Medium) -> None:
        self._medium = medium
        self._threads = trio.CapacityLimiter(THREADS)

    async def write(self, files: Mapping[str, bytes]) -> None:
        await self._run(self._medium.write, files)

    async def read(self, key: str) -> bytes | None:
        return await self._run(self._medium.read, key)

    async def remove(self, keys: Iterable[str]) -> None:
        await self._run(self._medium.remove, keys)

    async def walk(self, prefix: str) -> dict[str, float]:
        return await self._run(lambda: dict(self._medium.walk(prefix)))

    async def _run(self, work: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        try:
            return await trio.to_thread.run_sync(
                work, *arguments, limiter=self._threads, abandon_on_cancel=True
            )
        except OSError as error:
            status = 507 if error.errno in (errno.ENOSPC, errno.EDQUOT) else 503
            raise Refusal(
                "storage_failed", f"video storage failed: {error.strerror}", status=status
            ) from None


def room_folder(kind: str, room: str) -> str:
    """A room's name may hold slashes, and be longer than a file's."""
    return f"v1/{kind}/{hashlib.sha256(room.encode()).hexdigest()[:32]}/"


def segment_key(room: str, name: str) -> str:
    return room_folder(name.partition("-")[0], room) + name
