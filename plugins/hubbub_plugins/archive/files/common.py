"""What the two file formats share."""

import codecs
import io
import re
from typing import IO, NamedTuple, cast

from ..lines import MAX_LINE_BYTES, Line

UNKNOWN_USER = "unknown"
TOO_LONG = f"this comment takes more than {MAX_LINE_BYTES >> 20} MiB"
_FOREIGN, _CUT = "\udc80", "\udc81"
_DAMAGE = re.compile(f"[{_FOREIGN}{_CUT}]")
# A declaration that can be read as ASCII is not in UTF-16, and files that say GB2312 go beyond it.
_MEANT = {"utf-16": "utf-8", "gb2312": "gb18030", "gbk": "gb18030"}
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")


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


def open_text(source: IO[bytes]) -> io.TextIOWrapper:
    """As both formats have it: in UTF-8, unless a byte order mark or an XML declaration says otherwise."""
    file = io.BufferedReader(cast(io.RawIOBase, source))
    head = file.peek()
    if head.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise BadLine(1, "the file is compressed; unpack it first")
    declared = _DECLARED.match(head)
    encoding = declared[1].decode().lower() if declared else "utf-8-sig"
    encoding = _MEANT.get(encoding, encoding)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        return io.TextIOWrapper(file, encoding, errors="hubbub-mark")
    except LookupError:
        raise BadLine(1, f"{encoding} is no known encoding") from None


def repaired(text: str) -> str:
    """Sites cut long comments in mid-character, and a crash leaves NULs at the end of a file."""
    return text.replace(_CUT, "\ufffd").replace("\0", "")


def check_decoded(text: str, number: int, encoding: str) -> None:
    """`text` starts on line `number`."""
    if damage := _DAMAGE.search(text):
        problem = f"this is not {encoding.upper().removesuffix('-SIG')}; save the file as UTF-8"
        hint = "" if _FOREIGN in text else ", or use --repair if a character was cut short"
        raise BadLine(number + text.count("\n", 0, damage.start()), problem + hint)
