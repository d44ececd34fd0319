"""Reads a file of patterns, one a line."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from hubbub.kit import UnreadableFile, is_json, read_json_list, read_text_file

from .expressions import BadPattern, Expressions

_DAMAGE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ufffd]")
_SKIPPED = re.compile(r"$|#+(\s|$)|```\w*$")
_SLASHED = re.compile(r"/.+/[gimsux]*")


class Reading(NamedTuple):
    patterns: list[str]
    encoding: str


def read_patterns(path: Path, encoding: str | None = None) -> Reading:
    """Raises UnreadableFile, with the line of the first pattern that a node would refuse."""
    file = read_text_file(path, encoding=encoding)
    # A pattern may start as JSON does. But as a pattern, ["a","b"] would match nearly every line.
    with suppress(msgspec.DecodeError, RecursionError):
        if is_json(file) and msgspec.json.decode("\n".join(file.lines)):
            file = file._replace(lines=read_json_list(file, ["pattern", "patterns", "regex"]))
    line_numbers: dict[str, int] = {}
    for number, line in enumerate(file.lines, 1):
        pattern = _trim(line)
        if damage := _DAMAGE.search(pattern):
            raise UnreadableFile(path, f"line {number} holds U+{ord(damage[0]):04X}; is the file damaged?")
        if _SLASHED.fullmatch(pattern):
            raise UnreadableFile(
                path,
                rf"line {number} is written as /pattern/: drop the slashes, or start with \/ to match them",
            )
        if not _SKIPPED.match(pattern):
            line_numbers.setdefault(pattern, number)
    patterns = list(line_numbers)
    if not patterns:
        raise UnreadableFile(path, "there is no pattern in it")
    try:
        Expressions(patterns)
    except BadPattern as error:
        raise UnreadableFile(path, f"line {line_numbers[patterns[error.index]]}: {error.problem}") from None
    except ValueError as error:
        raise UnreadableFile(path, str(error)) from None
    return Reading(patterns, file.encoding)


def _trim(line: str) -> str:
    """Takes off the space around it, but for one that a backslash escapes."""
    line = line.lstrip("\ufeff").lstrip()
    trimmed = line.rstrip()
    backslashes = len(trimmed) - len(trimmed.rstrip("\\"))
    return line[: len(trimmed) + backslashes % 2]
