"""Backups on their way to a restore. They lie in the data folder, which all of a node's workers share."""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import trio

from hubbub_protocols.errors import Refusal

MAX_UPLOADS = 8
KEPT_SECONDS = 3600
SPARE_BYTES = 256 << 20
"""An upload leaves this much of the disk to the node and its store."""
ELSEWHERE = "this node has no such upload; if --url names a load balancer, name one node instead"


class Uploads:
    def __init__(self, data_dir: Path) -> None:
        self._folder = data_dir / "restores"

    def path(self, name: str) -> Path:
        if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
            raise Refusal("bad_request", "an upload's id is 1-64 of a-z, 0-9, _ and -")
        return self._folder / name

    def add(self, name: str, offset: int, content: bytes) -> int:
        """Writes a piece, and gives the upload's size. The first piece begins it afresh."""
        path = self.path(name)
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if offset and not (path.exists() and path.stat().st_size == offset):
                raise Refusal("conflict", ELSEWHERE, status=409)
            if not path.exists():  # those of commands that were killed make way
                for oldest in sorted(self._folder.iterdir(), key=os.path.getmtime)[: 1 - MAX_UPLOADS]:
                    oldest.unlink(missing_ok=True)
            if shutil.disk_usage(self._folder).free < SPARE_BYTES + len(content):
                raise Refusal("too_large", "the node's data folder has no room for the backup")
            path.touch(0o600)
            with path.open("ab" if offset else "wb") as file:
                return offset + file.write(content)
        except OSError as error:
            raise Refusal("overloaded", f"the node cannot keep the backup: {error.strerror}") from None

    def remove(self, name: str) -> None:
        self.path(name).unlink(missing_ok=True)

    async def run(self) -> NoReturn:
        """Removes what a command that was killed has left, since it holds users' data."""
        while True:
            with suppress(OSError):
                for path in self._folder.iterdir():
                    if path.stat().st_mtime < time.time() - KEPT_SECONDS:
                        path.unlink()
            await trio.sleep(KEPT_SECONDS / 10)
