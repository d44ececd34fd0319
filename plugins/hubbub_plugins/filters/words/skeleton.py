"""Reduces text to what all disguises of a word have in common.

In a skeleton noise is gone, letters that may stand for one another are one, and so are repeats. A match
in it must also begin and end with a unit: a whole word in scripts that have spaces, and a character in
the others. Even so it is only a proposal, on which `likeness` and `ordinary` decide.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, compress, count
from operator import itemgetter

from hubbub import Folding, Span

from .effort import Effort
from .index import Index, Match, in_characters
from .scripts import BARE, BARE_LATIN, CHINESE, CYRILLIC, HAN, HANGUL, HIRAGANA, JAMO, KATAKANA, SPACED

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
TWINS = dict(zip("aeopcyxkmt", "аеорсухкмт", strict=True))
"""The Cyrillic letters that Latin ones pass for."""
_PASSES_FOR = TWINS | dict(zip("bhunri0346@", "внипгіозчба", strict=True))
"""Among Cyrillic letters, these do too."""
MANY_MATCHES = 50
_KEY = itemgetter(2)
_NOT_QUITE_LETTERS = "丶丨丿灬ℹ"
_REPEAT = re.compile(f"([{SPACED}])(?= *+\\1)")
_SEAM = re.compile(r"([^ ])(?= ++\1)")
_RUN = re.compile(r"((.)\2+)")
_UNIT = re.compile(f"[{SPACED}]+|[^ ]")
_UNIT_START = re.compile(f"(?<![{SPACED}])[{SPACED}]|[^{SPACED} ]")
_UNIT_END = re.compile(f"[{SPACED}](?![{SPACED}])|[^{SPACED} ]")
_ANY_LETTER = re.compile("[^ ]")
_NOT_A_SPACE = bytes(byte != ord(" ") for byte in range(256))
_CYRILLIC = re.compile(f"[{CYRILLIC}]")
_BESIDE_CYRILLIC = re.compile(
    rf"(?<=[{CYRILLIC}])[a-zA-Z0-9@]+|(?<![a-zA-Z0-9@])(?:[a-zA-Z0-9@]++(?=[{CYRILLIC}])|[a-zA-Z]\b)"
)
_SYLLABLES = f"{HAN}{HIRAGANA}{KATAKANA}{HANGUL}{JAMO}"
_ALPHANUMERIC = "[a-zA-Z0-9ａ-ｚＡ-Ｚ０-９]"
_FILLER = re.compile(
    rf"{_ALPHANUMERIC}(?:(?<=[{_SYLLABLES}].)|(?<=[{_SYLLABLES}]\W.)){_ALPHANUMERIC}{{0,2}}(?=\W?[{_SYLLABLES}])"
)
_CHINESE_TEXT = "\u3000-\u3029\u3030-\u3098\u309b-\u9fff，？（）：；～…“”"
_BEYOND_CHINESE = re.compile(f"[^\x00-\x7f{_CHINESE_TEXT}]")
# Most Chinese lines have none of these, and so only one reading.
_READ_ANOTHER_WAY = re.compile(f"[^ -#%-/:-?~！{_CHINESE_TEXT}]")
_LETTER = re.compile("[a-zA-Z0-9]")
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


_AS_CYRILLIC = Folding(lambda character: _PASSES_FOR.get(character.lower(), character))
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


PLAINLY = Reading(BARE)
_AS_LATIN = Reading(BARE_LATIN)
_AS_LEET = Reading(BARE_LATIN, _LEET_CLASSES)
_WITHOUT_DIGITS = Reading(
    BARE_LATIN, Folding(lambda character: " " if character.isdecimal() else _class_of(character))
)


class Places:
    """The way back from a folded text to the original."""

    def __init__(self, original: str, folding: Folding) -> None:
        self.original = original
        self.text = folding.apply(original)
        self._ends: Sequence[int] = range(1, len(original) + 1)
        if not (original.isascii() and original.isprintable()):
            self._ends = list(accumulate(map(len, map(folding.__getitem__, map(ord, original)))))

    def original_span(self, start: int, end: int) -> Span | None:
        """With the accents on its last letter. None if it would split a character, as a Hangul one."""
        text, ends = self.text, self._ends
        first, last = bisect_right(ends, start), bisect_right(ends, end - 1)
        if start != (ends[first - 1] if first else 0) and text[start - 1] != " ":
            return None
        if end != ends[last] and text[end] != " ":
            return None
        following = bisect_right(ends, end)
        while last + 1 < following and unicodedata.category(self.original[last + 1]) in ("Mn", "Me"):
            last += 1
        return first, last + 1


class View:
    """A line in one reading. All but its skeleton is worked out only once a word comes close."""

    __slots__ = (
        "_flat",
        "_kept",
        "_places",
        "_reduced",
        "_seams",
        "classes",
        "original",
        "reading",
        "skeleton",
        "units",
    )

    def __init__(self, original: str, reading: Reading) -> None:
        self.original = original
        self.reading = reading
        self.classes = classes = original.translate(reading.both)
        self._reduced = reduced = _REPEAT.sub("", classes)
        self.skeleton = reduced.replace(" ", "")
        self.units = self._flat = ""
        self._seams: set[str] | None = None
        self._places: Places | None = None

    @property
    def places(self) -> Places:
        self._places = self._places or Places(self.original, self.reading.folding)
        return self._places

    def proposals(self, index: Index, effort: Effort, inside: bool = False) -> Iterable[Proposal]:
        """The values whose keys are spelled by whole units, or with `inside` by any letters."""
        skeleton, matches = self.skeleton, []
        edges: Container[int] = ()
        for search, values in index.automata:
            if not (found := search(skeleton.encode())):
                continue
            if len(found) > MANY_MATCHES:
                effort.word = values[found[0][2]]
                effort.spend(len(found) / 25)
                if len(keys := set(map(_KEY, found))) < len(found) / 8:  # the line repeats itself
                    fitting = {number for number in keys if self._long_enough(values[number])}
                    found = [match for match in found if match[2] in fitting]
            for start, end, number in found and in_characters(skeleton, found):
                # Nearly all are inside a word, which this finds out far more cheaply than placing them.
                edges = edges or (range(len(skeleton) + 1) if inside else self._edges(len(found)))
                if start in edges and (end in edges or (end - 1 in edges and self._is_shared(end - 1))):
                    matches.append((values[number], start, end))
        return self._place(matches, effort, inside) if matches else ()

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

    def _place(self, matches: list[Match], effort: Effort, inside: bool) -> Iterator[Proposal]:
        first, last = (_ANY_LETTER, _ANY_LETTER) if inside else (_UNIT_START, _UNIT_END)
        for values, start, end in matches:
            if not (fitting := self._long_enough(values)):
                continue
            effort.word = fitting[0]
            if not self.units:
                effort.spend(2 + len(self.classes) / 100)
                self._map_skeleton()
            begins, ends = self._run(first, start, 0), self._run(last, end - 1, 1)
            for value in fitting:
                effort.spend((len(begins) + len(ends)) / 2)
                if begins and ends:
                    yield value, begins, ends

    def _map_skeleton(self) -> None:
        """Each letter of the skeleton stands for a run of repeats. This finds where each run ends."""
        self.units = units = (
            self.places.text.translate(self.reading.classes) if self.reading.leet else self.classes
        )
        kept = _REPEAT.sub(" ", units.lower() if self.reading.leet else units)
        self._kept = [0, *compress(count(1), kept.encode("ascii", "replace").translate(_NOT_A_SPACE))]

    def _run(self, edge: re.Pattern[str], offset: int, side: int) -> list[int]:
        """The edges on one side of the letters that the skeleton's letter at `offset` stands for."""
        start, end = self._kept[offset : offset + 2]
        return [
            at + side for found in edge.finditer(self.units, start, end + 1) if (at := found.start()) < end
        ]


@lru_cache(maxsize=1 << 14)
def _with_doubles(values: str) -> list[tuple[str, list[str]]]:
    """A value ends with its spelling, perhaps after a tab."""
    spellings = {
        value: value.rpartition("\t")[2].translate(PLAINLY.both).replace(" ", "")
        for value in values.split("\n")
    }
    return [(value, [run for run, _ in _RUN.findall(spelling)]) for value, spelling in spellings.items()]


def _as_cyrillic(run: re.Match[str]) -> str:
    return _AS_CYRILLIC.apply(run[0])


def _as_noise(run: re.Match[str]) -> str:
    return "·" * len(run[0])


class Line:
    """A text and the ways of reading it, which all lists share."""

    __slots__ = ("aloud", "original", "shortened", "views")

    def __init__(self, original: str) -> None:
        self.original = latin = mended = original
        self.views = views = [View(original, PLAINLY)]
        self.aloud: View | None = None
        self.shortened: Line | None = None
        if original.isascii():
            glued = _GLUED_TO_AN_ID.search(original)
        elif not _READ_ANOTHER_WAY.search(original):
            return
        else:
            if _BEYOND_CHINESE.search(original):
                latin = original.translate(BARE_LATIN)
                if latin != original.translate(BARE):
                    views.append(View(original, _AS_LATIN))
                if _CYRILLIC.search(original):
                    mended = _BESIDE_CYRILLIC.sub(_as_cyrillic, original)
            # Each character stays in its place, so a match in this is one in the original.
            if (mended := _FILLER.sub(_as_noise, mended)) != original:
                views.append(View(mended, PLAINLY))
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
