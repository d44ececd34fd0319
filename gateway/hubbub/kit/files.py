"""Text files as people save them."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import click

ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb2312", "gb18030", "cp1252"]
_NON_ASCII = re.compile(r"[^\x00-\x7f]")
_LINE_END = re.compile(r"\r\n?|\n")


class UnreadableFile(click.ClickException):
    """Its message names the file and the cause. In a command, it is the one line of failure."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path}: {problem}")
        self.problem = problem


class TextFile(NamedTuple):
    path: Path
    lines: list[str]
    encoding: str


def read_text_file(path: Path, content: bytes | None = None) -> TextFile:
    """UTF-8, UTF-16, GBK or Windows-1252, with any line ending. Raises UnreadableFile.

    With `content`, such as an upload, `path` is only its name.
    """
    from charset_normalizer import from_bytes  # only commands read files

    try:
        content = path.read_bytes() if content is None else content
    except OSError as error:
        raise UnreadableFile(path, str(error.strerror)) from None
    _refuse_damaged_utf8(path, content)
    candidates = from_bytes(content, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # Lists and chat are too unlike prose for the library's ranking to be trusted over these two.
    decoded = min(
        candidates,
        key=lambda match: [name not in match.could_be_from_charset for name in ("utf_8", "gb2312")],
        default=None,
    )
    if decoded is None:
        raise UnreadableFile(path, "this is not text in UTF-8, UTF-16, GBK or Windows-1252")
    lines = _LINE_END.split(str(decoded).removesuffix("\x1a"))
    return TextFile(path, lines if lines[-1] else lines[:-1], decoded.encoding.replace("_", "-"))


def _refuse_damaged_utf8(path: Path, content: bytes) -> None:
    """It would pass for another encoding, and all of it would be garbled."""
    text = content.decode(errors="replace")
    damaged = text.count("\ufffd") - content.count("\ufffd".encode())
    if damaged and len(_NON_ASCII.findall(text)) > 4 * damaged:
        number = text.count("\n", 0, text.index("\ufffd")) + 1
        raise UnreadableFile(path, f"line {number} is not valid UTF-8, as the rest is; is the file damaged?")
