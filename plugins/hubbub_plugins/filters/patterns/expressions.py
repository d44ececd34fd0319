"""Operators' regular expressions, on RE2 and never on a backtracking engine."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import re2

from hubbub import Span
from hubbub.kit import printable

MAX_PATTERNS = 200
MAX_LENGTH = 1000
MAX_MATCHES = 32
# RE2's cost per byte grows with its program, whose size can be limited only through its memory.
PROGRAM_BYTES = [kilobytes << 10 for kilobytes in (32, 64, 128)]
# Short of room beside its program, RE2 takes a slow engine and complains on stderr, whatever it is told.
# It is a ceiling for a cache of states, which few patterns fill.
HEADROOM = 512

_TOKEN = re.compile(
    r"""\\Q(?P<quoted>.*?)(?:\\E|\Z)
      | \\(?:u(?P<code>[0-9a-fA-F]{4})|U(?P<long_code>[0-9a-fA-F]{8})|x\{(?P<braced>[0-9a-fA-F]{1,6})\})
      | \\. | \[:\^?[a-z]+:\] | \[\^?\]? | \]
      | (?P<capture>\((?!\?)|\(\?P?<\w+>)""",
    re.VERBOSE | re.DOTALL,
)


class BadPattern(ValueError):
    def __init__(self, index: int, source: str, cause: str) -> None:
        self.index = index
        shown = printable(source[:80])
        self.problem = f"`{shown}{'…' * (len(source) > 80)}` is refused: {cause}"
        super().__init__(f"pattern {index + 1}: {self.problem}")


class Expressions:
    """Raises ValueError. RE2 compiles without the GIL, so a thread keeps this off the loop."""

    def __init__(self, sources: Sequence[str]) -> None:
        if len(sources) > MAX_PATTERNS:
            raise ValueError(f"a set has at most {MAX_PATTERNS} patterns, and this has {len(sources):,}")
        self._each = []
        for index, source in enumerate(sources):
            try:
                self._each.append((source, _compile_one(source)))
            except ValueError as error:
                raise BadPattern(index, source, str(error)) from None
        either = "|".join(f"(?:{compiled.pattern})" for _, compiled in self._each)
        try:
            self._any = _compile(either, PROGRAM_BYTES[-1:])
        except ValueError as error:
            raise ValueError(f"the patterns are refused together, so split the set: {error}") from None

    def find(self, text: str) -> Iterator[tuple[str, Span]]:
        """Each match with its pattern. Past MAX_MATCHES, a match reaches to the end of the text."""
        if not self._any.contains(text):
            return
        # One search is linear, but may read to the end for a short match: all of them would be quadratic.
        allowance = MAX_MATCHES
        for source, compiled in self._each:
            end = 0
            while end < len(text) and (match := compiled.search(text, end)):
                allowance -= 1
                end = match.end() if allowance >= 0 else len(text)
                yield source, (match.start(), end)


def _compile_one(source: str) -> Any:
    if len(source) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH:,} characters")
    pattern = _translate(source)
    compiled = _compile(pattern, PROGRAM_BYTES)
    # Between them, these three places satisfy every mix of ^, $, \b and \B that any place does.
    beside_a_letter = _compile_within(f"(?:{pattern})a|a(?:{pattern})", 2 * HEADROOM * PROGRAM_BYTES[-1])
    if compiled.fullmatch("") or beside_a_letter.fullmatch("a"):
        raise ValueError("it can match without any character; use + rather than * or ?")
    return compiled


def _compile(pattern: str, sizes: Sequence[int]) -> Any:
    """With memory in proportion to the first of `sizes` that its program fits."""
    try:
        _compile_within(pattern, sizes[0])
    except ValueError:
        if sizes[1:]:
            return _compile(pattern, sizes[1:])
        raise
    return _compile_within(pattern, HEADROOM * sizes[0])


def _compile_within(pattern: str, memory: int) -> Any:
    # The switch is global, and another plugin may have turned it since.
    re2.set_fallback_notification(re2.FALLBACK_EXCEPTION)
    try:
        # ASCII leaves \w, \d and \s as RE2 defines them. The text is still read as Unicode.
        # The public `compile` caches by pattern, and would ignore `memory` the second time.
        compiled = re2._compile(pattern, re2.ASCII, memory)
    except re2.error as error:
        cause = str(error)
        if re.match(r"invalid .*: \(\?(<?[=!]|<$)", cause):
            cause = "RE2 has no lookahead or lookbehind"
        raise ValueError(cause[:200]) from None
    if not isinstance(compiled, re2.Pattern):
        raise ValueError("RE2 cannot run it")
    return compiled


def _translate(source: str) -> str:
    """Spells out escapes that pyre2 misreads, and drops captures, which keep RE2 off its fastest engine."""
    in_class = False

    def translate(token: re.Match[str]) -> str:
        nonlocal in_class
        text = token[0]
        if text == r"\C":
            raise ValueError(r"\C would match part of a character")
        if token["quoted"] is not None:
            return "".join(map(_literal, token["quoted"]))
        if code := token["code"] or token["long_code"] or token["braced"]:
            if int(code, 16) > 0x10FFFF or 0xD800 <= int(code, 16) <= 0xDFFF:
                raise ValueError(f"{text} is not a character")
            return _literal(chr(int(code, 16)))
        if token["capture"] and not in_class:
            return "(?:"
        if text.startswith("[:"):
            return text
        if text[0] in "[]":
            in_class = text[0] == "[" and not (in_class and text[-1] == "]")
        return text

    return _TOKEN.sub(translate, source)


def _literal(character: str) -> str:
    return f"\\x{ord(character):02x}" if character.isascii() else character
