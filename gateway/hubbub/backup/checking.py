"""Checks that a file's records are ones that this site could have written, before any of them is."""

import math
import re
from collections.abc import Collection

import msgspec

from hubbub_protocols.errors import Refusal
from hubbub_protocols.names import check_room_name, check_user_id

from ..privacy.jobs import ERASURES, Job
from ..sessions.revocations import LEDGER as REVOCATIONS
from ..store.deeds import Entry
from ..store.keys import room_key, room_of
from ..store.log import decode_held
from ..store.states import State
from ..store.tombstones import read_subject
from .catalogue import AUDIT, Claim, split_key
from .file import Audit, BackupError, Content, Entries, Item, Piece, Rows, Version
from .rooms import TYPES, decode_record, is_room
from .site import Site
from .tables import Tables

MAX_FIELDS = 1000
_WIDTHS = {"string": 1, "list": 1, "set": 1, "hash": 2, "zset": 2}
_STREAM_ID = re.compile(rb"([0-9]{1,19})-([0-9]{1,19})")
_SCORE = re.compile(rb"-?(inf|[0-9]{1,30}(\.[0-9]{1,30})?(e[-+]?[0-2]?[0-9]{1,2})?)")


def claim_of(site: Site, record: Content, with_tables: Collection[str]) -> Claim | None:
    """Finds the part of this site that takes the record, if there is one."""
    catalogue, facilities, claim = site.catalogue, site.facilities, None
    match record:
        case Audit():
            return Claim("", AUDIT)
        case Piece():
            claim = catalogue.of_key(record.key)
        case Entries() if record.ledger in facilities.ledgers:
            claim = catalogue.of_ledger(record.ledger)
        case Version() if record.collection in facilities.collections:
            claim = catalogue.of_collection(record.collection)
        case Rows() if record.plugin in with_tables:
            claim = catalogue.of_table(record.plugin, record.table)
        case Item():
            claim = catalogue.of_items(record.plugin, record.part)
    if claim and claim.is_saved:
        return claim
    if claim or not record.plugin:
        raise BackupError("the backup has data that no backup of this release holds")
    return None


class Checker:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._key: tuple[str, str] | None = None
        self._last_id = 0, 0

    def check(self, record: Content) -> None:
        try:
            match record:
                case Piece():
                    self._check_piece(record)
                case Rows():
                    self._tables.check(record)
                case Entries():
                    _check_entries(record)
                case Version():
                    _require(bool(record.value and record.stamp), "a version is empty")
                case Audit():
                    for _, entry in record.entries:
                        msgspec.json.decode(entry.decode(), type=Entry)
        except (ValueError, msgspec.DecodeError, RecursionError, Refusal) as error:
            raise BackupError(f"the backup has a malformed record: {str(error)[:200]}") from None

    def _check_piece(self, piece: Piece) -> None:
        _require(piece.first or self._key == (piece.key, piece.type), "a key lacks its beginning")
        _require(bool(piece.items), "a key is empty")
        name = split_key(piece.key)[1] if is_room(piece.key) and not piece.plugin else ""
        self._key, self._last_id = (piece.key, piece.type), (0, 0) if piece.first else self._last_id
        for item in piece.items:
            if piece.type == "stream":
                self._check_stream_entry(item, is_log=name == "log")
            else:
                _require(len(item) == _WIDTHS[piece.type], "an item has the wrong number of parts")
                _require(piece.type != "zset" or bool(_SCORE.fullmatch(item[1])), "a score is no number")
        if is_room(piece.key) and split_key(piece.key)[1] in TYPES:
            _check_room(piece, name)

    def _check_stream_entry(self, item: list[bytes], *, is_log: bool) -> None:
        _require(
            3 <= len(item) <= MAX_FIELDS and len(item) % 2 == 1, "an entry has the wrong number of parts"
        )
        if not (found := _STREAM_ID.fullmatch(item[0])):
            raise ValueError("an entry has no id")
        before, self._last_id = self._last_id, (int(found[1]), int(found[2]))
        _require(self._last_id > before, "a stream is out of order")
        if is_log:
            offset, stamp = self._last_id
            follows = before == (0, 0) or (offset == before[0] + 1 and stamp > before[1])
            _require(follows and max(offset, stamp) < 1 << 52, "a log has a hole")


def _check_room(piece: Piece, name: str) -> None:
    _require(piece.key == room_key(check_room_name(room_of(piece.key)), name), "a room's key is misspelt")
    _require(piece.type == TYPES[name], "a room's key has the wrong type")
    for item in piece.items:
        if piece.type == "stream" or name == "deletions":
            read_subject(decode_record(item[0 if name == "deletions" else 2]).event or b"{}")
        elif name == "held-lines":
            decode_held(item[1])
        elif name == "state":
            msgspec.json.decode(item[0], type=State)
        elif name == "totals":
            _require(item[1].isdigit() and b" " in item[0].decode().encode(), "a total is no count")


def _check_entries(record: Entries) -> None:
    for key, _, until, value in record.rows:
        _require(not math.isnan(until), "an entry has no end")
        if record.ledger == ERASURES:
            _require(
                msgspec.json.decode(value, type=Job).user == check_user_id(key), "an erasure is misfiled"
            )
        elif record.ledger == REVOCATIONS:
            float(value)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
