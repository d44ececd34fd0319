"""A file that is damaged, foreign or crafted is refused, and changes nothing."""

import io
import zlib

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.backup import file as format_
from hubbub.backup.file import (
    MAGIC,
    Audit,
    BackupError,
    End,
    Entries,
    Header,
    Piece,
    Rows,
    Writer,
    read_frames,
)
from hubbub.store.keys import room_key

from .helpers import run

HEADER = Header(1, "0.2.0", [], {}, b"")


def written(*records):
    writer, content = Writer(), b""
    for record in records:
        writer.add(record)
        content += writer.frame()
    return content


def read(content):
    return [record for records in read_frames(io.BytesIO(content)) for record in records]


def log(room, *ids, record=b'{"e":{"kind":"notice","id":"1","at":1,"text":"restored"}}'):
    return Piece(
        "", room_key(room, "log"), "stream", 0, True, [[id_, b"r", record, b"w", b""] for id_ in ids]
    )


WHOLE = written(HEADER, log("a", b"1-1"), log("b", b"1-1"), End([]))
_ITEMS = st.lists(st.lists(st.binary(max_size=20), max_size=3), max_size=3)
_PIECES = st.builds(Piece, st.text(), st.text(), st.just("hash"), st.integers(0, 99), st.booleans(), _ITEMS)


@given(st.lists(_PIECES, max_size=5))
def test_what_is_written_is_read(pieces):
    assert read(written(HEADER, *pieces, End([]))) == [HEADER, *pieces, End([])]


@given(st.integers(0, len(WHOLE)), st.integers(0, len(WHOLE)), st.binary(max_size=8))
def test_any_change_to_a_file_is_noticed(start, length, replacement):
    if (changed := WHOLE[:start] + replacement + WHOLE[start + length :]) != WHOLE:
        with pytest.raises(BackupError):
            read(changed)


def test_every_cut_and_every_flipped_bit_is_noticed():
    for at in range(len(WHOLE)):
        for changed in (WHOLE[:at], WHOLE[:at] + bytes([WHOLE[at] ^ 1 << at % 8]) + WHOLE[at + 1 :]):
            with pytest.raises(BackupError):
                read(changed)


@given(st.recursive(st.none() | st.integers(-9, 9) | st.text(max_size=3), st.lists))
def test_a_frame_with_a_right_checksum_and_other_content_is_refused(content):
    with pytest.raises(BackupError):
        read(written(HEADER, content, End([])))


def test_deep_nesting_is_refused():
    rows = msgspec.msgpack.encode(Rows("p", "t", ["c"], [], [[None]]))[:-1] + b"\x91" * 100_000 + b"\xc0"
    with pytest.raises(BackupError, match="damaged"):
        read(written(HEADER, msgspec.Raw(rows), End([])))


def test_a_frame_that_inflates_past_the_limit_is_refused(monkeypatch):
    content = written(HEADER, End(["x" * 100_000]))
    monkeypatch.setattr(format_, "MAX_FRAME_BYTES", 10_000)
    with pytest.raises(BackupError, match="too long"):
        read(content)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"REDIS0011", "not a Hubbub backup"),
        (zlib.compress(WHOLE, wbits=31), "unpack it"),
        (WHOLE.replace(b"\r\n", b"\n"), "as text"),
        (MAGIC + b"\0\2" + WHOLE[len(MAGIC) + 2 :], "newer release"),
        (WHOLE[:-30], "cut off"),
        (WHOLE[:-1] + bytes([WHOLE[-1] ^ 1]), "checksum"),
        (WHOLE * 2, "follows its end"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named(content, cause):
    with pytest.raises(BackupError, match=cause):
        read(content)


CRAFTED = {
    "another program's key": Piece("", "session:1", "string", 0, True, [[b"x"]]),
    "another program's key, in a plugin's name": Piece("bans", "session:1", "string", 0, True, [[b"x"]]),
    "a node's lease": Piece("", "hb1:{cluster:all}:leases", "hash", 0, True, [[b"a", b"b"]]),
    "a key of the wrong type": Piece("", room_key("r", "log"), "string", 0, True, [[b"x"]]),
    "a log with a hole": log("r", b"1-1", b"3-3"),
    "a log that is not JSON": log("r", b"1-1", record=b"{"),
    "an unknown ledger": Entries("", "../x", []),
    "a revocation of no time": Entries("", "revocations", [("tokens\nana", 1, 1e99, b"soon")]),
    "a foreign table": Rows("shop", "orders", ["id"], ["id"], [[1]]),
    "an audit entry that is none": Audit([("1-0", b"[]")]),
}


@pytest.mark.parametrize("name", CRAFTED)
def test_the_check_that_comes_before_any_write_refuses_a_crafted_record(node, room, name):
    path, content = f"/v1/restores/{room}", written(HEADER, log(room, b"1-1"), CRAFTED[name], End([]))
    node.api.put(path, content=content).raise_for_status()
    *_, last = node.api.post(path, json={"mode": "plan"}).iter_lines()
    assert {*(outcome := msgspec.json.decode(last))} == {"error", "changed"}
    assert "backup" in outcome["error"]


def test_a_damaged_file_ends_the_command_with_one_line(node, tmp_path):
    (file := tmp_path / "backup").write_bytes(WHOLE[:-1])
    result = run(node, "restore", file)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == f"Error: {file}: the backup is cut off after {len(WHOLE) - 1} bytes, or damaged\n"
