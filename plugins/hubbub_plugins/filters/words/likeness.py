"""Decides whether text that has a word's skeleton is that word in disguise, or ordinary language."""

import re
from functools import lru_cache

from .skeleton import STANDS_FOR, SYMBOLS, is_noise

LONG_NUMBER = 5
_SMALL_WORDS = frozenset(
    "a i u am an as at be by do go he hi if in is it me my no of oh ok on or so to up us we ya".split()  # noqa: SIM905
)
_AMOUNT = re.compile(r"[$+]?\d(?:[^a-z@$!|]*|[^a-z@$!|+]*[a-z])")
_CONTRACTION = re.compile(r"[a-z]+['’](?:ll|re|ve|d)|[a-z]+n['’]t|i['’]m")
_SUFFIX = re.compile(r"(?<=[a-z]['’])(?:s|t|d|m|ll|re|ve) ")
_BEFORE_DECIMALS = re.compile(r"(?<=\d)[.,:]\d")
_AFTER_DECIMAL_POINT = re.compile(r"(?<=\d[.,:])\d")
_GLUED_SYMBOL = re.compile(r"(?<=[a-z])[@$!|+]|(?<=[@$!|+])[a-z]")
_NATURAL_DOUBLE = re.compile(r"(?<=.)(?:([bdefglmnoprstz])\1(?=.)|([eflos])\2$)")
_SENTENCE_END = re.compile(r"[a-z]{2}[.,?!] ")
_TRIPLE = re.compile(r"(.)\1\1")


def is_disguise(word: str, text: str, start: int, end: int) -> bool:
    """Whether `text[start:end]` is `word`. Both are folded."""
    seen = text[start:end]
    if not _resembles(word, seen):
        return False
    if seen.isdecimal():
        return not (_AFTER_DECIMAL_POINT.match(text, start) or _BEFORE_DECIMALS.match(text, end))
    # The "@ss" of "cl@ss" and the "a$$" of "a$$et" are parts of longer words.
    if seen[0] in SYMBOLS and _GLUED_SYMBOL.match(text, start):
        return False
    if seen[-1] in SYMBOLS and _GLUED_SYMBOL.match(text, end):
        return False
    return not _SUFFIX.match(text, start, end)  # "it's hit"


def _resembles(word: str, seen: str) -> bool:
    if seen == word:
        return True
    return (_judge_short if len(seen) < 50 else _judge)(word, seen)


def _judge(word: str, seen: str) -> bool:
    letters, seen_letters = _letters(word), _letters(seen)
    if not _spells(letters, seen) or _CONTRACTION.fullmatch(seen):
        return False
    if letters.isdecimal():
        return len(letters) >= LONG_NUMBER
    if seen_letters != letters and _is_another_word(letters, seen):
        return False
    pieces = seen.split()
    if len(pieces) <= word.count(" ") + 1:
        return True
    if len(pieces) == 2 and _SENTENCE_END.search(seen):
        return False
    # "pen is" is prose, and in "s scam" the word is there without the letter before it.
    prose = all(len(piece) > 2 or piece in _SMALL_WORDS for piece in map(_letters, pieces))
    if prose and seen.isascii() and not _SMALL_WORDS.isdisjoint(map(_letters, pieces)):
        return False
    return not any(_spells(letters, piece) for piece in pieces)


_judge_short = lru_cache(maxsize=4096)(_judge)


def _letters(text: str) -> str:
    return "".join(character for character in text if not is_noise(character))


def _is_another_word(letters: str, seen: str) -> bool:
    """For `seen` with leet or repeats in it."""
    if _AMOUNT.fullmatch(seen):
        return True  # "455", "45s", "+1+"
    pieces = seen.split()
    if (pieces[0].isdecimal() or pieces[-1].isdecimal()) and any(len(piece) > 1 for piece in pieces):
        return True  # "TI 7"
    if len(letters) <= 2:
        return not (seen.isalpha() and _TRIPLE.search(seen))  # "s8" and "ssb" are not "sb"
    # One doubled letter can make another word: "good" is not "god", nor "rapping" "raping".
    return len(seen) == len(letters) + 1 and any(
        seen[: double.start()] + seen[double.start() + 1 :] == letters and not _TRIPLE.search(seen)
        for double in _NATURAL_DOUBLE.finditer(seen)
    )


def _spells(letters: str, seen: str) -> bool:
    """Runs all readings of `seen` at once: bit n of `state` says that one has come to the nth letter."""
    places: dict[str, int] = {}
    stretchy = 0
    for index, letter in enumerate(letters, 1):
        places[letter] = places.get(letter, 0) | 1 << index
        stretchy |= letter.isalpha() << index
    state = 1
    for character in seen:
        fits = places.get(character, 0)
        for letter in STANDS_FOR.get(character, ""):
            fits |= places.get(letter, 0)
        state = (state << 1 | state & stretchy) & fits | (state if is_noise(character) else 0)
    return bool(state >> len(letters))
