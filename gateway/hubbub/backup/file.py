"""The backup file: `MAGIC`, two bytes of format, and frames.

A frame is four bytes of length, a zlib stream of a MessagePack list of records, and a digest of that stream
and all before it. The first record is a `Header`, and the last an `End`.
"""

import hashlib
import zlib
from collections.abc import Iterator
from typing import Annotated, Any, BinaryIO, Literal

import msgspec

MAGIC = b"\x89Hubbub backup\r\n\x1a\n"
FORMAT = 1
FRAME_BYTES = 256 << 10
MAX_FRAME_BYTES = 128 << 20
"""A frame is larger than `FRAME_BYTES` only by its last record, such as a spam model."""
_DIGEST_BYTES = 16
_SCALARS = frozenset({type(None), bool, int, float, str, bytes})

Name = Annotated[str, msgspec.Meta(max_length=4096)]
Number = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]
KeyType = Literal["string", "hash", "list", "set", "zset", "stream"]


class BackupError(Exception):
    """Its message says why a backup cannot be made or restored."""


class _Record(msgspec.Struct, tag=True, tag_field="record", forbid_unknown_fields=True):
    pass


class Header(_Record):
    started_at: Number
    release: Name
    plugins: list[Name]
    revisions: dict[Name, Name]
    """It has the schema's revision for each plugin whose tables are in the file."""
    secret_check: bytes
    """It tells whether a site has the same `auth.secret`, which cannot be worked out from it."""
    read_only: bool = False
    """A site that was read-only is taken to have no later lines, as before a move."""


class Piece(_Record):
    """Some of a key's items. A list's run from its end, and a stream's are an id and its fields."""

    plugin: Name
    key: Name
    type: KeyType
    lifetime: Number
    """In milliseconds, or 0 for ever."""
    first: bool
    """Whether the key begins here. It begins again if it was trimmed while it was read."""
    items: list[list[bytes]]


class Entries(_Record):
    plugin: Name
    ledger: Name
    rows: list[tuple[Name, Number, float, bytes]]
    """Each has a key, a stamp, an end and a value."""


class Version(_Record):
    """One of a replicated value's versions, which come oldest first."""

    plugin: Name
    collection: Name
    name: Name
    number: Number
    stamp: Number
    value: bytes
    current: bool


class Audit(_Record):
    entries: list[tuple[Annotated[str, msgspec.Meta(pattern=r"^[1-9][0-9]{0,14}-[0-9]{1,15}\Z")], bytes]]


class Rows(_Record):
    plugin: Name
    table: Name
    columns: list[Name]
    primary_key: list[Name]
    rows: list[list[Any]]

    def __post_init__(self) -> None:
        if not set(self.primary_key) <= set(self.columns) or not all(
            len(row) == len(self.columns) and _SCALARS.issuperset(map(type, row)) for row in self.rows
        ):
            raise ValueError("a table's rows do not fit its columns")


class Item(_Record):
    """What a plugin's `save` has yielded."""

    plugin: Name
    part: Name
    name: Name
    value: bytes


class End(_Record):
    left_out: list[str]
    """These name keys and tables that no running plugin had claimed."""


class Failure(_Record):
    """A node that cannot finish a backup ends its answer with this."""

    cause: str


Content = Piece | Entries | Version | Audit | Rows | Item
Record = Header | Content | End | Failure
_decode = msgspec.msgpack.Decoder(list[Record]).decode


def _digest(previous: bytes, body: bytes) -> bytes:
    digest = hashlib.sha256(previous)
    digest.update(body)
    return digest.digest()[:_DIGEST_BYTES]


class Writer:
    """Turns records into the file's bytes."""

    def __init__(self) -> None:
        self._unsent = self._digest = MAGIC + FORMAT.to_bytes(2)
        self._records: list[msgspec.Raw] = []
        self._size = 0

    def add(self, record: Record) -> bool:
        """Says whether a frame is due."""
        encoded = msgspec.msgpack.encode(record)
        if len(encoded) > MAX_FRAME_BYTES - 4 * FRAME_BYTES:
            raise BackupError(f"a value is larger than the {MAX_FRAME_BYTES >> 20} MiB that a backup allows")
        self._records.append(msgspec.Raw(encoded))
        self._size += len(encoded)
        return self._size >= FRAME_BYTES or isinstance(record, Header | End | Failure)

    def frame(self) -> bytes:
        body = zlib.compress(msgspec.msgpack.encode(self._records), 1)
        self._digest = _digest(self._digest, body)
        start, self._unsent, self._records, self._size = self._unsent, b"", [], 0
        return b"".join((start, len(body).to_bytes(4), body, self._digest))


def read_frames(file: BinaryIO) -> Iterator[list[Record]]:
    """Yields each frame's records. Only a file that is read to its end with no BackupError is whole."""
    digest = _read_start(file)
    begun = ended = False
    while not ended:
        position = file.tell()
        if (length := int.from_bytes(_read(file, 4))) > MAX_FRAME_BYTES:
            raise _damage(position, "a frame is too long")
        body = _read(file, length)
        if (digest := _digest(digest, body)) != _read(file, _DIGEST_BYTES):
            raise _damage(position, "its checksum is wrong")
        records = _unpack(body, position)
        for record in records:
            if isinstance(record, Failure):
                raise BackupError(f"the node could not finish the backup: {record.cause}")
            if ended or isinstance(record, Header) == begun:
                raise _damage(position, "its records are out of order")
            begun, ended = True, isinstance(record, End)
        if not records or (ended and file.read(1)):
            raise _damage(position, "something follows its end" if records else "a frame is empty")
        yield records


def _read_start(file: BinaryIO) -> bytes:
    start = file.read(len(MAGIC))
    if not start:
        raise BackupError("the file is empty")
    if start.startswith((b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh")):
        raise BackupError("this is a compressed archive, and not a Hubbub backup; unpack it first")
    if not MAGIC.startswith(start):
        if b"Hubbub backup" in start + file.read(8):
            raise BackupError("the backup is damaged: it was copied or saved as text")
        raise BackupError("this is not a Hubbub backup")
    version = _read(file, 2)
    if (number := int.from_bytes(version)) > FORMAT:
        raise BackupError(f"the backup has format {number}, from a newer release; this one reads {FORMAT}")
    return start + version


def _read(file: BinaryIO, size: int) -> bytes:
    if len(content := file.read(size)) < size:
        raise BackupError(f"the backup is cut off after {file.tell():,} bytes, or damaged")
    return content


def _unpack(body: bytes, position: int) -> list[Record]:
    try:
        inflater = zlib.decompressobj()
        content = inflater.decompress(body, MAX_FRAME_BYTES)
        if not inflater.eof:
            raise _damage(position, "a frame is too long")
        return _decode(content)
    except (zlib.error, ValueError, msgspec.DecodeError, RecursionError) as error:
        raise _damage(position, str(error)[:200]) from None


def _damage(position: int, how: str) -> BackupError:
    return BackupError(f"the backup is damaged from byte {position:,} on: {how}")
