"""What the two file formats share."""

import codecs
import io
import re
from typing import IO, NamedTuple, cast

from hubbub.kit import find_encoding, xml_encoding

from ..lines import MAX_LINE_BYTES, Line

UNKNOWN_USER = "unknown"
UNFINISHED = "unfinished line"
TOO_LONG = f"this comment takes more than {MAX_LINE_BYTES >> 20} MiB"
_FOREIGN, _CUT = "\udc80", "\udc81"
_DAMAGE = re.compile(f"[{_FOREIGN}{_CUT}]")
SAMPLE = 1 << 16


def _mark(error: UnicodeError) -> tuple[str, int]:
    """Decoding runs ahead of parsing, so what cannot be decoded is marked, and met once its line is known."""
    assert isinstance(error, UnicodeDecodeError)
    return _CUT if error.encoding == "utf-8" and "start" not in error.reason else _FOREIGN, error.end


codecs.register_error("hubbub-mark", _mark)


class BadLine(Exception):
    def __init__(self, number: int, problem: str) -> None:
        super().__init__(f"line {number}: {problem}")


class Found(NamedTuple):
    """A comment in a file. With a `likeness`, it has no id yet: that is what two copies of it share."""

    line: Line
    likeness: object = None


def milliseconds_of(sent: int) -> int:
    """Videos' files date a comment in seconds, and live recordings in milliseconds."""
    return sent if abs(sent) > 10**11 else sent * 1000


def open_text(source: IO[bytes], encoding: str | None) -> io.TextIOWrapper:
    """The file may be of any size, so its start decides the encoding."""
    file = io.BufferedReader(cast(io.RawIOBase, source), SAMPLE)
    head = file.peek()
    if head.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise BadLine(1, "the file is compressed; unpack it first")
    whole_lines = head[: head.rfind(b"\n") + 1] if len(head) == SAMPLE else head
    try:
        codec = find_encoding(whole_lines or head, encoding or xml_encoding(head))
    except LookupError as error:
        raise BadLine(1, str(error)) from None
    return io.TextIOWrapper(file, codec, errors="hubbub-mark")


def repaired(text: str) -> str:
    """Sites cut long comments in mid-character, and a crash leaves NULs at the end of a file."""
    return text.replace(_CUT, "\ufffd").replace("\0", "")


def check_decoded(text: str, number: int, encoding: str) -> None:
    """`text` starts on line `number`."""
    if damage := _DAMAGE.search(text):
        name = encoding.upper().removesuffix("-SIG")
        problem = f"this is not {name}; name its --encoding, or save the file as UTF-8"
        hint = "" if _FOREIGN in text else ", or use --repair if a character was cut short"
        raise BadLine(number + text.count("\n", 0, damage.start()), problem + hint)
