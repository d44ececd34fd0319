"""What the two file formats share."""

import codecs
import io
import re
from typing import IO, NamedTuple, cast

from .lines import MAX_LINE_BYTES, Line

UNKNOWN_USER = "unknown"
TOO_LONG = f"this comment takes more than {MAX_LINE_BYTES >> 20} MiB"
_DAMAGE = "\udc80"
# A declaration that can be read as ASCII is not in UTF-16, and files that say GB2312 go beyond it.
_MEANT = {"utf-16": "utf-8", "gb2312": "gb18030", "gbk": "gb18030"}
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")

# Decoding runs ahead of parsing, so what cannot be decoded is marked, and refused once its line is known.
codecs.register_error("hubbub-mark", lambda error: (_DAMAGE, getattr(error, "end", 0)))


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


def check_decoded(text: str, number: int, encoding: str) -> None:
    """`text` starts on line `number`."""
    if (damage := text.find(_DAMAGE)) >= 0:
        name = encoding.upper().removesuffix("-SIG")
        raise BadLine(number + text.count("\n", 0, damage), f"this is not {name}; save the file as UTF-8")
