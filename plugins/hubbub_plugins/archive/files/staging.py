"""Reads a file into a temporary database, so that a broken one imports nothing and none fills memory."""

import hashlib
import io
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO

import msgspec

from .bilibili import XmlReader
from .common import Found, check_decoded, open_text, repaired
from .json_lines import read_json_comments

CHUNK = 1 << 16
BATCH = 5000
BATCH_BYTES = 2 << 20


def read_comments(
    file: IO[bytes],
    left_out: Counter[str],
    advance: Callable[[int], None],
    *,
    repair: bool = False,
    encoding: str | None = None,
) -> Iterator[Found]:
    """Reads either format. Raises BadLine."""
    chunks = _chunks(open_text(file, encoding), advance, repair)
    first = next(chunks, "")
    if first.lstrip().startswith("<"):
        return XmlReader(left_out, repair=repair).read(chain([first], chunks))
    return read_json_comments(chain([first], chunks), left_out, repair=repair)


def _chunks(text: io.TextIOWrapper, advance: Callable[[int], None], repair: bool) -> Iterator[str]:
    number = 1
    while chunk := text.read(CHUNK):
        chunk = repaired(chunk) if repair else chunk
        check_decoded(chunk, number, text.encoding)
        number += chunk.count("\n")
        advance(len(chunk.encode()))
        yield chunk


class Staged:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA temp_store = FILE;
            CREATE TABLE comments (time REAL, digest TEXT, json BLOB)""")
        self.count = 0

    def close(self) -> None:
        self._database.close()

    def add(self, comments: Iterator[Found]) -> None:
        self.count += self._database.executemany(
            "INSERT INTO comments VALUES (?, ?, ?)", map(_row, comments)
        ).rowcount

    def batches(self) -> Iterator[list[bytes]]:
        """Events in JSON. An id depends only on the comment, and on how many copies of it came before."""
        # In order of time, so that the archive's indexes mostly grow at their ends.
        rows = self._database.execute("""
            SELECT digest, row_number() OVER (PARTITION BY time, digest ORDER BY rowid), json
            FROM comments ORDER BY time, rowid""")
        batch: list[bytes] = []
        size = 0
        for digest, copy, json in rows:
            if len(batch) == BATCH or size > BATCH_BYTES:
                yield batch
                batch, size = [], 0
            batch.append(json.replace(b'"id":""', f'"id":"{digest}-{copy}"'.encode(), 1) if digest else json)
            size += len(json)
        if batch:
            yield batch


def _row(found: Found) -> tuple[float, str | None, bytes]:
    line, likeness = found
    if likeness is None:
        return line.time, None, msgspec.json.encode(line)
    line.id = ""
    content = msgspec.json.encode([likeness, line.at, line.user, line.text, line.data], order="deterministic")
    digest = f"{int(line.time) & 0xFFFFFFFF:08x}{hashlib.blake2b(content, digest_size=10).hexdigest()}"
    return line.time, digest, msgspec.json.encode(line)
