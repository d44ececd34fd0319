"""One spelling for all the ways of writing a character, and the way back to the original."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import decancer_py
import opencc

Span = tuple[int, int]

MAX_REMEMBERED = 1 << 16
MAX_EXPANSION = 4
_INFORMATION = "\u2139"  # an emoji that Unicode counts as a letter
# Accents that any script can take. Other marks, such as Hindi's vowels, are part of their word.
_ORNAMENT = re.compile(
    "[\u0300-\u036f\u0483-\u0489\u0591-\u05bd\u0610-\u061a\u0640\u064b-\u065f\u0670"
    "\u17b4\u17b5\u180b-\u180f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff"
    "\ufe00-\ufe0f\ufe20-\ufe2f\U000e0100-\U000e01ef]"
)
_COLOUR = re.compile("#(?:[0-9a-fA-F]{3,4}){1,2}")
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0"
_IDEOGRAPHIC_EMOJI = re.compile("[\u3297\u3299\U0001f200-\U0001f2ff]")
_EAST_ASIAN = re.compile("[\u1100-\u11ff\u2e80-\ua4cf\uac00-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff]")
_LETTER_SYMBOL = re.compile(
    "[\u00a2-\u00a9\u00ae\u20a0-\u214f\u2460-\u24ff\u2776-\u2793\U0001f100-\U0001f1ff]"
)


class Folding(dict[int, str]):
    """Rewrites text a character at a time, by a rule whose answers it remembers."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        if len(self) >= MAX_REMEMBERED:
            self.clear()
        self[code] = folded = self._rule(chr(code))
        return folded

    def apply(self, text: str) -> str:
        """Give the text with the rule applied to each character."""
        return text.translate(self)

    def origins(self, text: str) -> list[int]:
        """Gives, for each character of `apply(text)`, the index in `text` that it comes from."""
        return [index for index, character in enumerate(text) for _ in self[ord(character)]]


@cache
def _simplifiers() -> list[opencc.OpenCC]:
    return [opencc.OpenCC(region) for region in ("hk2s", "tw2s")]


def load_tables() -> None:
    """Reads the tables now, or the first Chinese line would stall the node while they are read."""
    _simplifiers()


def _cure(character: str) -> str:
    """Gives the one ASCII letter or digit that it looks like, or else itself."""
    cured = str(decancer_py.parse(character))
    return cured if len(cured) == 1 and cured.isascii() and cured.isalnum() else character


def _plain(character: str) -> str:
    category = unicodedata.category(character)
    if character.isspace() or character in _BLANK_LETTERS:
        return " "
    if category in ("Cc", "Cf") or _ORNAMENT.match(character):
        return ""
    parts = _ORNAMENT.sub(
        "", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    )
    if _EAST_ASIAN.match(parts) and not _IDEOGRAPHIC_EMOJI.match(character):
        for simplifier in _simplifiers():
            parts = simplifier.convert(parts)
        return parts
    if category == "Nd":
        return str(unicodedata.digit(character))
    if (
        (category[0] not in "LM" and category != "Nl")
        or len(parts) > MAX_EXPANSION
        or character == _INFORMATION
    ):
        # Width apart, a symbol stays one: as letters, the ™ of "scam™" would join the word.
        return parts if len(parts) == 1 and not (parts.isalnum() or parts.isspace()) else character
    return "".join(_cure(part) if "LATIN" in unicodedata.name(part, "") else part for part in parts)


def _latin(character: str) -> str:
    plain = "" if unicodedata.category(character)[0] == "M" else _plain(character)
    if len(plain) != 1 or plain.isascii() or _EAST_ASIAN.match(plain):
        return plain
    if plain.isalpha() or _LETTER_SYMBOL.match(plain):
        # A capital need not look like its small letter, as with Greek eta.
        return cured if (cured := _cure(character)) != character else _cure(plain)
    return plain


PLAIN = Folding(_plain)
"""It takes away case, width, accents, invisible characters and traditional forms."""
LATIN = Folding(_latin)
"""It is `PLAIN`, but drops every script's marks, and replaces look-alikes of Latin letters and digits."""


def mask(text: str, spans: Iterable[Span]) -> str:
    """Puts a `*` for each character in the spans."""
    characters = list(text)
    covered = 0
    for start, end in sorted(spans):
        if end > (start := max(start, covered)):
            characters[start:end] = "*" * (end - start)
            covered = end
    return "".join(characters)


def map_strings(data: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """Applies `change` to the text in a message's `data`. Keys and colours such as `#a55` are not text."""

    def visit(value: Any) -> Any:
        if isinstance(value, str):
            return value if _COLOUR.fullmatch(value) else change(value)
        if isinstance(value, list):
            return list(map(visit, value))
        return map_strings(value, change) if isinstance(value, Mapping) else value

    return {key: visit(value) for key, value in data.items()}
