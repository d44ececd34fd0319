"""Text files as people save them."""

import codecs
import re
import sys
from collections.abc import Iterator
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import NamedTuple, cast

import click

from .encodings import codec_named, find_encoding

STDIN_SAMPLE = 1 << 16
_LINE_END = re.compile(r"\r\n?|\n")
_REMARK = re.compile(r"\s*((#|//)(\s|$)|```\w*\s*$)")
# A list may well start with a word such as [spoiler].
_JSON_START = re.compile(r"""\s*(\[\s*(["{\]]|\[\s*["\d]|\d+\s*,|'.*'\s*[,\]])|\{\s*["'}]|[\[{]\s*\n)""")


class UnreadableFile(click.ClickException):
    """Its message names the file and the cause. In a command, it is the one line of failure."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path}: {problem}")
        self.problem = problem


class TextFile(NamedTuple):
    """This is a file's decoded `lines`, with the `encoding` that it was found to have."""

    path: Path
    lines: list[str]
    encoding: str


def _check_encoding(_context: click.Context, _option: click.Parameter, name: str | None) -> str | None:
    try:
        return name and codec_named(name)
    except LookupError as error:
        raise click.BadParameter(f"{error}; try one such as gbk, shift-jis or cp1251") from None


encoding_option = click.option(
    "--encoding",
    metavar="NAME",
    callback=_check_encoding,
    help="Of input that is not Unicode, such as gbk or cp1251. Default: told from its words.",
)


def read_file(path: Path) -> bytes:
    """Read a file's bytes, or raise `UnreadableFile`."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise UnreadableFile(path, str(error.strerror)) from None


def read_text_file(path: Path, content: bytes | None = None, *, encoding: str | None = None) -> TextFile:
    """Reads a file in any encoding, with any line ending. Raises UnreadableFile.

    With `content`, such as an upload, `path` is only its name.
    """
    content = read_file(path) if content is None else content
    codec = find_encoding(content, encoding)
    lines = _LINE_END.split(_decode(path, content, codec).removeprefix("\ufeff").removesuffix("\x1a"))
    return TextFile(path, lines if lines[-1] else lines[:-1], codec.removesuffix("-sig"))


def is_json(file: TextFile) -> bool:
    """Say whether the file starts as JSON does."""
    return bool(_JSON_START.match("\n".join(without_remarks(file.lines[:100]))))


def without_remarks(lines: list[str]) -> list[str]:
    """Blanks comments and Markdown's fences, which come with JSON that was pasted."""
    return ["" if _REMARK.match(line) else line for line in lines]


def _decode(path: Path, content: bytes, codec: str) -> str:
    if content.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
        raise UnreadableFile(path, "this is a workbook or an archive; unpack it, or save it as CSV")
    try:
        return content.decode(codec)
    except UnicodeError:
        before = content.decode(codec, "replace").partition("\ufffd")[0]
        raise UnreadableFile(
            path,
            f"line {len(_LINE_END.split(before))} is not valid {codec.removesuffix('-sig').upper()}: "
            "the text is damaged, or too short to tell its encoding; "
            "save it as UTF-8, or name the encoding with --encoding",
        ) from None


def read_stdin(encoding: str | None = None) -> Iterator[str]:
    """Yields lines as they come. Once the encoding is known, a damaged character becomes U+FFFD."""
    rest, line_end = "", r"\r(?!\Z)"
    for text in _decode_stdin(encoding):
        # Among lines that end in LF, a stray CR is text, or the answers would be out of step with them.
        if "\n" in text:
            line_end = "\n"
        *lines, rest = re.split(line_end, rest + text)
        yield from (line.rstrip("\r") for line in lines)
    if rest:
        yield rest.rstrip("\r")


def _decode_stdin(encoding: str | None) -> Iterator[str]:
    source = cast(BufferedReader, sys.stdin.buffer)
    for block in (blocks := iter(lambda: source.read1(STDIN_SAMPLE), b"")):
        if block.isascii() and b"\0" not in block:
            yield block.decode()
            continue
        if not block.endswith(b"\n"):
            block += source.readline(STDIN_SAMPLE)
        codec = find_encoding(block, encoding)
        if not (encoding or _is_told(block, codec)):
            block += source.read(STDIN_SAMPLE) + source.readline(STDIN_SAMPLE)
            if not _is_told(block, codec := find_encoding(block)):
                _decode(Path("stdin"), block, codec)
        yield from codecs.iterdecode(chain([block], blocks), codec, "replace")


def _is_told(block: bytes, codec: str) -> bool:
    """UTF-8 is also the answer for want of another, so at least half of the lines must bear it out."""
    lines = [line for line in _LINE_END.split(block.decode(codec, "replace")) if not line.isascii()]
    return codec != "utf-8-sig" or 2 * sum("\ufffd" in line for line in lines) <= len(lines)
