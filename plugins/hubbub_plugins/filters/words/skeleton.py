"""Reduces text to what all disguises of a word have in common.

In a skeleton noise is gone, letters that may stand for one another are one, and so are repeats. A match
in it must also begin and end with a unit: a whole word in scripts that have spaces, and a character in
the others. Even so it is only a proposal, on which `likeness` decides.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from operator import itemgetter

from hubbub import LATIN, PLAIN, Folding, Span

from .index import Index, Match, in_characters

Proposal = tuple[str, Sequence[int], Sequence[int]]
"""A value, and where in the text it may begin and end: at several units, in `s.s.c.a.m.m`."""

STANDS_FOR = {
    "0": "o",
    "1": "il",
    "3": "e",
    "4": "a",
    "5": "s",
    "7": "t",
    "8": "b",
    "9": "g",
    "v": "u",
    "@": "a",
    "$": "s",
    "!": "i",
    "|": "il",
    "+": "t",
}
SYMBOLS = "@$!|+"
MANY_MATCHES = 50
_KEY = itemgetter(2)
SPACED_SCRIPTS = "0-9a-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u0dff"
_NOT_QUITE_LETTERS = "丶丨丿灬ℹ"
_REPEAT = re.compile(f"([{SPACED_SCRIPTS}])(?= *+\\1)")
_REPEAT_IN_A_UNIT = re.compile(f"([{SPACED_SCRIPTS}])(?=\\1)")
_SEAM = re.compile(r"([^ ])(?= ++\1)")
_RUN = re.compile(r"((.)\2+)")
_UNIT = re.compile(f"[{SPACED_SCRIPTS}]+|[^ ]")
_BEYOND_CHINESE = re.compile("[^\x00-\x7f\u3000-\u3029\u3030-\u3098\u309b-\u9fff，？（）：；～…“”]")
_LETTER = re.compile("[a-zA-Z0-9]")
CHINESE = re.compile("[\u3400-\u9fff]")
_I_OR_L = re.compile("(?<=[a-z])I|(?<=[A-Z])l(?=[A-Z])")
# These three start with a plain set of characters, which is the fast way to search.
# The "!" that ends a word is taken for punctuation, or most long lines would be read twice.
_MAY_BE_LEET = re.compile(r"[@$!|+Il](?:(?<![Il!])|(?<=!)[\w@$]|(?<=[^\w!]!)|(?<=[a-z]I)|(?<=[A-Z]l)[A-Z])")
_GLUED_TO_DIGITS = re.compile("[0-9](?:(?<=[a-z].)|[a-z])")
_GLUED_TO_AN_ID = re.compile("[0-9][0-9]{4}(?:(?<=[a-zA-Z].{5})|[a-zA-Z])")


def _class_of(character: str) -> str:
    category = unicodedata.category(character)
    if (
        character in _NOT_QUITE_LETTERS
        or category == "Lm"
        or (category[0] not in "LM" and category not in ("Nd", "Nl"))
    ):
        return " "
    return STANDS_FOR.get(character, character)[0].replace("l", "i")


CLASSES = Folding(_class_of)
# A capital is a unit of its own, since the same symbol may be a letter here and punctuation there.
_LEET_CLASSES = Folding(lambda char: STANDS_FOR[char][0].upper() if char in SYMBOLS else _class_of(char))


_LETTERS = Folding(lambda character: "" if _class_of(character) == " " else character)


def letters_of(text: str) -> str:
    return text.translate(_LETTERS)


def is_noise(character: str) -> bool:
    return CLASSES[ord(character)] == " "


def key_of(classes: str) -> str:
    return _REPEAT.sub("", classes).replace(" ", "")


class Reading:
    """One way of reading lines: a folding, and which symbols then count as letters."""

    def __init__(self, folding: Folding, classes: Folding = CLASSES) -> None:
        self.folding = folding
        self.classes = classes
        self.leet = classes is _LEET_CLASSES
        self.both = Folding(self._classify)

    def _classify(self, character: str) -> str:
        classes = self.folding.apply(character).translate(self.classes)
        return f" {classes.lower()} " if "A" <= classes <= "Z" else classes


PLAINLY = Reading(PLAIN)
_AS_LATIN = Reading(LATIN)
_AS_LEET = Reading(LATIN, _LEET_CLASSES)
_WITHOUT_DIGITS = Reading(
    LATIN, Folding(lambda character: " " if character.isdecimal() else _class_of(character))
)


class View:
    """A line in one reading. All but its skeleton is worked out only once a word comes close."""

    def __init__(self, original: str, reading: Reading) -> None:
        self.original = original
        self.reading = reading
        self.classes = classes = original.translate(reading.both)
        self._reduced = reduced = _REPEAT.sub("", classes)
        self.skeleton = reduced.replace(" ", "")
        self.text = self._flat = ""
        self._seams: set[str] | None = None

    def proposals(self, index: Index) -> Iterable[Proposal]:
        """The values whose keys are spelled by whole units."""
        skeleton, matches = self.skeleton, []
        edges: Container[int] = ()
        for search, values in index.automata:
            found = search(skeleton.encode())
            fitting: dict[int, list[str]] = {}
            if len(found) > MANY_MATCHES:
                fitting = {number: self._long_enough(values[number]) for number in set(map(_KEY, found))}
                found = [match for match in found if fitting[match[2]]]
            for start, end, number in found and in_characters(skeleton, found):
                # Nearly all are inside a word, which this finds out far more cheaply than placing them.
                edges = edges or self._edges(len(found))
                if start in edges and (end in edges or (end - 1 in edges and self._is_shared(end - 1))):
                    for value in fitting.get(number) or self._long_enough(values[number]):
                        matches.append((value, start, end))
        return self._place(matches) if matches else ()

    def _edges(self, matches: int) -> Container[int]:
        if self.skeleton.isascii():
            return {0, *accumulate(map(len, self._reduced.split()))}
        if matches > MANY_MATCHES and len(self.skeleton.encode()) < 2 * len(self.skeleton):
            return {0, *accumulate(map(len, _UNIT.findall(self._reduced)))}
        return range(len(self.skeleton) + 1)

    def _is_shared(self, offset: int) -> bool:
        """A word whose last letter begins the next has lost it in the skeleton."""
        if self._seams is None:
            self._seams = set(_SEAM.findall(self.classes))
        return self.skeleton[offset] in self._seams

    def _long_enough(self, values: str) -> list[str]:
        """Those whose doubled letters are somewhere in the line: "as" is no reason to look for "ass"."""
        self._flat = flat = self._flat or self.classes.replace(" ", "")
        return [value for value, doubles in _with_doubles(values) if all(map(flat.__contains__, doubles))]

    def _place(self, matches: list[Match]) -> Iterator[Proposal]:
        if not self.text:
            self._map_units()
        for value, start, end in matches:
            begins = self._begins[bisect_left(self._firsts, start) : bisect_right(self._firsts, start)]
            ends = self._ends[bisect_left(self._lasts, end) : bisect_right(self._lasts, end)]
            if begins and ends:
                yield value, begins, ends

    def _map_units(self) -> None:
        """Where each unit begins and ends in `text`, and its first and last offset in the skeleton."""
        self.text = self.reading.folding.apply(self.original)
        self._origins: Sequence[int] = ()
        classes = self.text.translate(self.reading.classes)
        self._begins, self._ends = zip(*map(re.Match.span, _UNIT.finditer(classes)), strict=True)
        self._firsts: list[int] = []
        self._lasts: list[int] = []
        offset, previous = 0, ""
        for unit in _UNIT.findall(_REPEAT_IN_A_UNIT.sub("", classes)):
            key = unit.lower() if unit < "a" else unit
            offset -= key[0] == previous < "\u0e00"
            self._firsts.append(offset)
            offset += len(key)
            self._lasts.append(offset)
            previous = key[-1]

    def original_span(self, start: int, end: int) -> Span | None:
        """None if it would split a character, as folding does to a Hangul syllable."""
        origins = self._origins = self._origins or self.reading.folding.origins(self.original)
        text = self.text
        if start and origins[start - 1] == origins[start] and text[start - 1] != " ":
            return None
        if end < len(text) and origins[end - 1] == origins[end] and text[end] != " ":
            return None
        return span_of(self.original, origins, start, end)


@lru_cache(maxsize=1 << 14)
def _with_doubles(values: str) -> list[tuple[str, list[str]]]:
    """A value ends with its spelling, perhaps after a tab."""
    spellings = {
        value: value.rpartition("\t")[2].translate(CLASSES).replace(" ", "") for value in values.split("\n")
    }
    return [(value, [run for run, _ in _RUN.findall(spelling)]) for value, spelling in spellings.items()]


def span_of(original: str, origins: Sequence[int], start: int, end: int) -> Span:
    """A slice of folded text as one of the original, with the accents on its last letter."""
    last = origins[end - 1]
    following = origins[end] if end < len(origins) else len(original)
    while last + 1 < following and unicodedata.category(original[last + 1]) in ("Mn", "Me"):
        last += 1
    return origins[start], last + 1


class Line:
    """A text and the ways of reading it, which all lists share."""

    __slots__ = ("aloud", "original", "views")

    def __init__(self, original: str) -> None:
        self.original = latin = original
        self.views = views = [View(original, PLAINLY)]
        self.aloud: View | None = None
        if original.isascii():
            glued = _GLUED_TO_AN_ID.search(original)
        else:
            if _BEYOND_CHINESE.search(original):
                latin = original.translate(LATIN)
                if latin != original.translate(PLAIN):
                    views.append(View(original, _AS_LATIN))
            # Chinese has no spaces to part "qq" from the number behind it.
            glued = (
                _GLUED_TO_DIGITS.search(latin.lower())
                if CHINESE.search(original)
                else _GLUED_TO_AN_ID.search(latin)
            )
        if glued:
            views.append(View(original, _WITHOUT_DIGITS))
        if _MAY_BE_LEET.search(latin) and ("$" in latin or _LETTER.search(latin)):
            views.append(View(_I_OR_L.sub("|", original), _AS_LEET))
