"""Whether the server's last stop is known to have lost nothing."""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

from ...config import ConfigError
from ...datafolder import read_record, write_record
from ..lineage import FIRST_LINEAGE

_FAILED_WRITE = re.compile(r"Error writing to the AOF|Short write|Fail to fsync|Can't persist")


class StopRecord:
    """`stop.json` names the lineage and the files that a clean stop left. It is empty while a server runs."""

    def __init__(self, files: Path, server_log: Path) -> None:
        self._files = files
        self._server_log = server_log
        self._path = files.parent / "stop.json"

    def write(self, lineage: str) -> None:
        sync_folder(self._files)
        write_record(self._path, {"lineage": lineage, "files": self._describe_files()})
        _sync(self._path.parent)

    def consume(self) -> str | None:
        """The lineage that the next run may carry on. A record counts once, even across a power cut."""
        lineage = self._recorded() if self._path.exists() else self._from_before_records()
        self._path.write_bytes(b"")  # which takes no room on a full disk
        _sync(self._path)
        _sync(self._path.parent)
        return lineage

    def _recorded(self) -> str | None:
        with suppress(ConfigError):
            if (record := read_record(self._path)) and record.get("files") == self._describe_files():
                return record.get("lineage")
        return None

    def _from_before_records(self) -> str | None:
        """The first release kept no record, so its server's log is all that there is to go by."""
        words = self._server_log.read_text(errors="replace") if self._server_log.exists() else ""
        clean = words.rstrip().endswith("ready to exit, bye bye...") and not _FAILED_WRITE.search(words)
        return FIRST_LINEAGE if clean else None

    def _describe_files(self) -> dict[str, dict[str, int]]:
        paths = self._files.glob("appendonly.aof.*")
        return {path.name: {"size": path.stat().st_size, "crc32": _checksum(path)} for path in paths}


def sync_folder(folder: Path) -> None:
    for path in (*folder.iterdir(), folder):
        with suppress(FileNotFoundError):  # a rewrite has replaced it
            _sync(path)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
