"""Decides whether text that has a word's skeleton could be that word in disguise, by its form alone."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product

from hubbub import Span

from .effort import Effort
from .skeleton import CLASSES, STANDS_FOR, SYMBOLS, is_noise, key_of, letters_of

LONG_NUMBER = 5
LONG_WORD = 5
MAX_SEAMS = 5
MAX_REMEMBERED_LENGTH = 50
_DOUBLE_CONSONANT = re.compile(r"(?<=[aeiou])([bdfglmnprstz])\1(?=[aeiouy]|le)|(?<=^..)([fls])\2$")
_AMOUNT = re.compile(r"[$+]?\d(?:[^a-z@$!|]*|[^a-z@$!|+]*[a-z])")
_CONTRACTION = re.compile(r"[a-z]+['’](?:ll|re|ve|d)|[a-z]+n['’]t|i['’]m")
_SUFFIX = re.compile(r"(?<=[a-z]['’])(?:s|t|d|m|ll|re|ve) ")
_BEFORE_DECIMALS = re.compile(r"(?<=\d)[.,:]\d")
_AFTER_DECIMAL_POINT = re.compile(r"(?<=\d[.,:])\d")
_GLUED_SYMBOL = re.compile(r"(?<=[a-z])[@$!|+]|(?<=[@$!|+])[a-z]")
_SENTENCE_END = re.compile(r"[a-z]{2}[.,?!] ")
_TRIPLE = re.compile(r"(.)\1\1")


class _Spelling(dict[tuple[int, str], int]):
    """Follows all readings of a text at once: bit n of a state says that one has come to the nth letter."""

    def __init__(self, word: str) -> None:
        self.letters = letters = letters_of(word)
        classes = letters.translate(CLASSES)
        self.one_letter = len(key_of(classes)) == 1
        # How many units its first and last letter may be spread over, as in "a s s".
        self.lead = min(MAX_SEAMS, len(classes) - len(classes.lstrip(classes[0])))
        self.tail = min(MAX_SEAMS, len(classes) - len(classes.rstrip(classes[-1])))
        self._stretchy = sum(letter.isalpha() << place for place, letter in enumerate(letters, 1))

    def __missing__(self, step: tuple[int, str]) -> int:
        state, character = step
        readings = character + STANDS_FOR.get(character, "")
        fits = sum((letter in readings) << place for place, letter in enumerate(self.letters, 1))
        if len(self) > 8 * len(self.letters):
            self.clear()
        self[step] = after = (state << 1 | state & self._stretchy) & fits | state * is_noise(character)
        return after

    def fits(self, seen: str) -> bool:
        state = 1
        for character in seen:
            if character != " " and not (state := self[state, character]):
                return False
        return bool(state >> len(self.letters))


_spelling_of = lru_cache(maxsize=1024)(_Spelling)


def find_disguises(
    word: str, text: str, begins: Sequence[int], ends: Sequence[int], effort: Effort
) -> Iterator[Span]:
    """Where `word` is in `text`, from one of `begins` to one of `ends`. Both are folded."""
    spelling = _spelling_of(word)
    if not spelling.one_letter:
        for start, end in product(begins[: -spelling.lead - 1 : -1], ends[: spelling.tail]):
            if _is_disguise(word, text, start, end, effort):
                yield _with_repeats(word, text, (start, end), begins, ends)
                break
        return
    covered = 0
    for start in begins:
        first = bisect_right(ends, start)
        for end in ends[first : first + spelling.tail] if start >= covered else ():
            if _is_disguise(word, text, start, end, effort):
                _, covered = span = _with_repeats(word, text, (start, end), (), ends)
                yield span
                break


def _with_repeats(word: str, text: str, span: Span, begins: Sequence[int], ends: Sequence[int]) -> Span:
    """Takes in the outer letters of `s.s.c.a.m.m`, but not the neighbours in `D: daterape` or `scam mm`."""
    start, end = span
    spaced_out = text.count(" ", start, end) > word.count(" ") + 1

    def repeats(part: str, letter: str, beyond: str) -> bool:
        if part.count(" ") and not (spaced_out and part.strip() == letter and beyond in ("", " ")):
            return False
        return letter in part and not letters_of(part).strip(letter)

    for place in range(bisect_right(begins, start) - 2, -1, -1):
        begin = begins[place]
        if not repeats(text[begin:start], text[start], text[begin - 1 : begin]):
            break
        start = begin
    for place in range(bisect_right(ends, end), len(ends)):
        later = ends[place]
        if not repeats(text[end:later], text[end - 1], text[later : later + 1]):
            break
        end = later
    return start, end


def _is_disguise(word: str, text: str, start: int, end: int, effort: Effort) -> bool:
    seen = text[start:end]
    effort.spend(len(seen) / 30 if seen == word else 0.5 + len(seen) / 30)
    if seen != word and not (_resembles_short if len(seen) < MAX_REMEMBERED_LENGTH else _resembles)(
        word, seen
    ):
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
    spelling = _spelling_of(word)
    letters = spelling.letters
    if not spelling.fits(seen) or _CONTRACTION.fullmatch(seen):
        return False
    if letters.isdecimal():
        return len(letters) >= LONG_NUMBER
    altered = letters_of(seen) != letters
    if altered and _is_another_word(letters, seen):
        return False
    pieces = seen.split()
    if len(pieces) <= word.count(" ") + 1 or all(len(set(letters_of(piece))) <= 1 for piece in pieces):
        return not (altered and len(pieces) == 2 and " " not in word)  # "a 55"
    if altered and len(letters) < LONG_WORD:
        return False  # "TI 7", "a $5", "see x"
    return not (len(pieces) == 2 and _SENTENCE_END.search(seen))


_resembles_short = lru_cache(maxsize=4096)(_resembles)


def _is_another_word(letters: str, seen: str) -> bool:
    """For `seen` with leet or repeats in it."""
    if _AMOUNT.fullmatch(seen):
        return True  # "455", "45s", "+1+"
    if len(letters) <= 2:
        return not (seen.isalpha() and _TRIPLE.search(seen))  # "s8" and "ssb" are not "sb"
    # This is how spelling doubles a letter, so "annal" is a word even if it is too rare to be known.
    return len(seen) == len(letters) + 1 and any(
        seen[: double.start()] + seen[double.start() + 1 :] == letters
        for double in _DOUBLE_CONSONANT.finditer(seen)
    )
