"""Finds listed words in a line, whatever their case or width."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick, Implementation

Span = tuple[int, int]


class Folded(NamedTuple):
    """`origins` gives each character's index in the original, since folding changes lengths (㍿, ß)."""

    text: str
    origins: Sequence[int]


@lru_cache(maxsize=1 << 16)
def _fold_character(character: str) -> str:
    return " " if character.isspace() else unicodedata.normalize("NFKD", character).casefold()


def fold(text: str) -> Folded:
    if text.isascii() and text.isprintable():
        return Folded(text.lower(), range(len(text)))
    parts = list(map(_fold_character, text))
    folded = "".join(parts)
    if len(folded) == len(text):
        return Folded(folded, range(len(text)))
    return Folded(folded, [index for index, part in enumerate(parts) for _ in part])


def _spells_words(character: str) -> bool:
    """Whether it belongs to a script with spaces between words: Latin, Greek, Cyrillic, or a digit."""
    return character < "\u0530" and (character.isalnum() or bool(unicodedata.combining(character)))


class Matcher:
    def __init__(self, words: Iterable[str]) -> None:
        patterns = {fold(" ".join(word.split())).text for word in words} - {""}
        self._automaton = AhoCorasick(
            patterns, store_patterns=False, implementation=Implementation.ContiguousNFA
        )

    def find(self, line: Folded) -> list[Span]:
        """Each match, as a slice of the original line."""
        text, origins = line
        return [
            (origins[start], origins[end - 1] + 1)
            for _, start, end in self._automaton.find_matches_as_indexes(text, overlapping=True)
            if _is_boundary(line, start) and _is_boundary(line, end)
        ]


def _is_boundary(line: Folded, index: int) -> bool:
    text, origins = line
    if index in (0, len(text)):
        return True
    # Never inside one character: a Hangul syllable folds to several, and so does が.
    inside = origins[index - 1] == origins[index]
    return not inside and not (_spells_words(text[index - 1]) and _spells_words(text[index]))


def outside(hits: Iterable[Span], allowed: Iterable[Span], length: int) -> list[Span]:
    """The hits that no allowed phrase covers."""
    reach = [0] * (length + 1)
    for start, end in allowed:
        reach[start] = max(reach[start], end)
    for index in range(1, length):
        reach[index] = max(reach[index], reach[index - 1])
    return [(start, end) for start, end in hits if reach[start] < end]


def mask(text: str, hits: Iterable[Span]) -> str:
    characters = list(text)
    for start, end in hits:
        characters[start:end] = "*" * (end - start)
    return "".join(characters)
