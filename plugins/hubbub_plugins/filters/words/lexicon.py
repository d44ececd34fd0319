"""How common each word of 43 languages is.

The libraries that know this would hold hundreds of megabytes, and stall the node while they load. So a child
process boils their data down to one sorted table, which is kept in the user's cache folder.
"""

import fcntl
import os
import struct
import subprocess
import sys
import threading
from array import array
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path
from zlib import crc32

import msgspec

FORMAT = 1
"""Raise it with any change to the table or to its libraries' versions, so that no cached one is used."""
COMMON = 4.5
"""All frequencies are on the Zipf scale: 3 is once in a million words, and 6 once in a thousand."""
BEGINNING = 0xFFFF
"""In place of a language and a frequency, this says that a longer word begins so."""
_HEAD = struct.Struct("<II")

Uses = Mapping[str, float]
"""A word's frequency in each language that has it."""


def fingerprint(word: str) -> int:
    """The upper 48 bits of a row. A language's number and ten times the frequency take a byte each."""
    return crc32(word.encode(errors="replace")) << 32 | (len(word) & 0xFFFF) << 16


class Digest(msgspec.Struct):
    """What is kept beside the rows."""

    commonest: dict[str, msgspec.Raw] = {}
    """A string for each language, by its code and in the order of their numbers."""
    wide: dict[str, tuple[float, str]] = {}
    """The wildcards that take too much of a language's running words, with the share and the language."""


def pack(rows: "array[int]", digest: Digest) -> bytes:
    body = rows.tobytes() + msgspec.json.encode(digest)
    return _HEAD.pack(crc32(body), len(rows) * rows.itemsize) + body


class Lexicon:
    def __init__(self, packed: bytes) -> None:
        body = memoryview(packed)[_HEAD.size :]
        checksum, size = _HEAD.unpack_from(packed) if body else (None, 0)
        if crc32(body) != checksum:
            raise ValueError("the table of words is damaged")
        self._rows: Sequence[int] = body[:size].cast("Q")
        digest = msgspec.json.decode(body[size:], type=Digest)
        self._commonest, self.wide = digest.commonest, digest.wide
        self.languages = list(self._commonest)
        self.look_up = lru_cache(maxsize=2048)(self._look_up)

    def _look_up(self, word: str) -> tuple[Uses, bool]:
        """Its uses, and in a script without spaces whether a longer word begins with it."""
        rows, wanted, uses = self._rows, fingerprint(word), dict[str, float]()
        for place in range(bisect_left(rows, wanted), len(rows)):
            if (rest := rows[place] - wanted) >= BEGINNING:
                return uses, rest == BEGINNING
            uses[self.languages[rest >> 8]] = (rest & 0xFF) / 10
        return uses, False

    def commonest(self, language: str) -> str:
        """Its words down to `COMMON`, the commonest first, one on each line."""
        return msgspec.json.decode(self._commonest[language], type=str)


_loading = threading.Lock()
_loaded: Lexicon | None = None


def load() -> Lexicon:
    """The first call blocks, for some seconds if the table is not in the cache."""
    global _loaded
    if not _loaded:
        with _loading:
            _loaded = _loaded or read_or_build()
    return _loaded


def uses_of(word: str) -> Uses:
    """`word` must be as `spelled` gives it."""
    return load().look_up(word)[0]


def frequency(word: str) -> float:
    """In the language that uses it most, and 0 if none does."""
    return max(uses_of(word).values(), default=0)


def cache_path() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "hubbub")  # noqa: PTH111
    return folder / f"lexicon-{FORMAT}-{sys.byteorder}"


def read_or_build() -> Lexicon:
    path = cache_path()
    with suppress(OSError, ValueError):
        return Lexicon(path.read_bytes())
    with ExitStack() as turn:
        # Workers start together, and a build for each would multiply the wait and the memory.
        with suppress(OSError, ValueError):
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(turn.enter_context(path.with_suffix(".lock").open("a")), fcntl.LOCK_EX)
            return Lexicon(path.read_bytes())
        return _build(path)


def _build(path: Path) -> Lexicon:
    built = subprocess.run([sys.executable, "-P", "-m", f"{__name__}_sources"], capture_output=True)
    if built.returncode:
        cause = built.stderr.decode(errors="replace").strip().rpartition("\n")[2] or built.returncode
        raise RuntimeError(f"the table of ordinary words could not be built: {cause}")
    # Without a cache each start builds it again. A file that is half written fails its checksum.
    with suppress(OSError):
        path.write_bytes(built.stdout)
    return Lexicon(built.stdout)
