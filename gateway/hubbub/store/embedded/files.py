"""The server's append-only files: a manifest, a base, and the commands since in one or more increments."""

import mmap
import re
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from ...datafolder import write_private
from ...logger import logger

KEPT_DAMAGES = 5
_PART = re.compile(r"appendonly\.aof\.(\d+)\.(base\.rdb|base\.aof|incr\.aof)")
_LISTING = re.compile(rb"file (\S+) seq \d+ type ([bih])[^\n\0]*\n")
_COMMAND = re.compile(rb"\*([1-9]\d{0,9})\r\n(?=\$\d+\r\n[A-Za-z_-]+\r\n)")
_ARGUMENT = re.compile(rb"\$(\d{1,10})\r\n")
_TRANSACTION = re.compile(rb"\*1\r\n\$\d\r\n(multi|exec)\r\n", re.IGNORECASE)
_BAD_BASE = re.compile(
    r"Error reading the RDB|RDB CRC|in RDB reading|rdbLoad|reading the append only file \S+\.base\."
)
_NEWER_BASE = re.compile(r"Can't handle RDB format|foreign RDB", re.IGNORECASE)
_SNAPSHOT_END = 9
"""A snapshot ends with the byte 0xFF and a checksum."""


def whole_length(commands: bytes | mmap.mmap) -> int:
    """How many bytes at the start are whole commands. A transaction counts only with its end."""
    whole = at = 0
    in_transaction = False
    while command := _COMMAND.match(commands, at):
        if edge := _TRANSACTION.match(commands, at):
            in_transaction = edge[1].lower() == b"multi"
        at = command.end()
        for _ in range(int(command[1])):
            if not (argument := _ARGUMENT.match(commands, at)):
                return whole
            at = argument.end() + int(argument[1]) + 2
            if commands[at - 2 : at] != b"\r\n":
                return whole
        if not in_transaction:
            whole = at
    return whole


class AppendOnlyFiles:
    """The methods that mend block, and need the server stopped."""

    def __init__(self, store_folder: Path) -> None:
        self.folder = store_folder / "appendonlydir"
        self._manifest = self.folder / "appendonly.aof.manifest"

    def parts(self, kind: str) -> list[Path]:
        """The files of the kind `base` or `incr`, oldest first."""
        named = (_PART.fullmatch(path.name) for path in self.folder.glob(f"*.{kind}.*"))
        return [self.folder / name[0] for name in sorted(filter(None, named), key=lambda name: int(name[1]))]

    def mend_unnoticed(self) -> bool:
        """Mends the damage that the server would load without a word, and says whether there was any."""
        mended = self._mend_manifest()
        if self._listed("i") and self._needs_base and not any(p.stat().st_size for p in self._listed("b")):
            return self._drop_base()
        return (any(map(_ends_badly, self._listed("i"))) and self._mend_increments()) or mended

    def mend_refused(self, complaint: str) -> bool:
        """Takes one step towards files that the server loads, if its complaint can be about damage."""
        if _NEWER_BASE.search(complaint):
            return False
        if self._mend_increments():
            return True
        if not (_BAD_BASE.search(complaint) and self._listed("b")):
            return False
        return self._unpad_base() or self._drop_base()

    def _listed(self, kind: str) -> list[Path]:
        listings = _LISTING.findall(self._manifest.read_bytes()) if self._manifest.exists() else []
        return [self.folder / name.decode(errors="replace") for name, its in listings if its.decode() == kind]

    def _mend_manifest(self) -> bool:
        text = self._manifest.read_bytes() if self._manifest.exists() else b""
        listed = {*self._listed("b"), *self._listed("i")}
        written = [path for path in self.parts("incr") if path.stat().st_size]
        matches = listed >= set(written[-1:]) and all(map(Path.exists, listed))
        unused = not (self._manifest.exists() or written or self.parts("base"))
        if unused or (listed and matches and not _LISTING.sub(b"", text)):
            return False
        kept = self._keep(self._manifest, 0) if text else None
        self._list_files()
        logger.error(
            "the embedded store's manifest was damaged, or a file is missing; it is made anew", kept=kept
        )
        return True

    def _list_files(self) -> None:
        paths = (*self.parts("base")[-1:], *self.parts("incr"))
        rows = [f"file {p.name} seq {p.name.split('.')[2]} type {p.name.split('.')[3][0]}\n" for p in paths]
        if rows:
            write_private(self._manifest, "".join(rows).encode())
        else:
            self._manifest.unlink(missing_ok=True)

    @property
    def _needs_base(self) -> bool:
        """The first increment begins with an empty store, and is there until the first rewrite."""
        return not (self.folder / "appendonly.aof.1.incr.aof").exists()

    def _mend_increments(self) -> bool:
        """What follows the damage is dropped too, since it builds on what is lost."""
        damaged = False
        for path in self._listed("i"):
            if size := path.stat().st_size:
                with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as commands:
                    whole = 0 if damaged else whole_length(commands)
                if whole < size:
                    self._cut(path, whole)
                    damaged = True
        return damaged

    def _unpad_base(self) -> bool:
        """Drops zeros after the snapshot. The server's checksum then shows whether that was all."""
        base = self._listed("b")[0]
        content = base.read_bytes()
        end = len(content.rstrip(b"\0"))
        last = content.find(b"\xff", max(0, end - _SNAPSHOT_END), end)
        if last < 0 or last + _SNAPSHOT_END >= len(content):
            return False
        self._cut(base, last + _SNAPSHOT_END)
        return True

    def _drop_base(self) -> bool:
        """Later commands on a part of the base would give a state that never was, with bans missing."""
        kept = self._new_place()
        if self._needs_base:
            self.folder.rename(kept)
            logger.error("the embedded store's base file is damaged; it starts empty", kept=str(kept))
        else:
            kept.mkdir()
            for base in self.parts("base"):
                base.rename(kept / base.name)
            self._list_files()
            logger.error("the embedded store's base file is damaged; it starts without it", kept=str(kept))
        return True

    def _cut(self, path: Path, whole: int) -> None:
        dropped, kept = path.stat().st_size - whole, self._keep(path, whole)
        with path.open("r+b") as file:
            file.truncate(whole)
        logger.error(
            "the embedded store's file was damaged; it starts with what is whole",
            file=str(path),
            whole_bytes=whole,
            dropped_bytes=dropped,
            kept=kept,
        )

    def _keep(self, path: Path, whole: int) -> str | None:
        """Copies the file aside. Short of room, it copies only the damaged end, or nothing."""
        place = self._new_place()
        roomy = shutil.disk_usage(self.folder).free > 2 * path.stat().st_size
        copy = place / (path.name if roomy else f"{path.name}.from-{whole}")
        with suppress(OSError):
            place.mkdir()
            with path.open("rb") as source, copy.open("wb") as target:
                source.seek(0 if roomy else whole)
                shutil.copyfileobj(source, target)
            return str(copy)
        shutil.rmtree(place, ignore_errors=True)
        return None

    def _new_place(self) -> Path:
        for old in sorted(self.folder.parent.glob("damaged-*"))[: 1 - KEPT_DAMAGES]:
            shutil.rmtree(old, ignore_errors=True)
        return self.folder.parent / f"damaged-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"


def _ends_badly(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2))
        return file.read() not in (b"", b"\r\n")
