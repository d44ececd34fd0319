"""Finds listed words in a line, however they are disguised."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from hubbub import PLAIN, Span

from . import pinyin
from .index import Index, Job, Match
from .likeness import find_disguises
from .skeleton import CHINESE, CLASSES, PLAINLY, SPACED_SCRIPTS, SYMBOLS, Line, View, key_of, span_of

MIN_JOINED_LETTERS = 4
MAX_HITS = 200
_STANDS_IN = re.compile(r"[@$!|+*#%^]")
_INSIDE_A_WORD = re.compile(f"(?<=[{SPACED_SCRIPTS}])[{SPACED_SCRIPTS}]")
_WRITTEN_WITH_MARKS = re.compile("[\u0900-\u109f\u1780-\u17ff]")


class Hit(NamedTuple):
    start: int
    end: int
    word: str
    """As listed, but folded."""


class Matcher:
    """With `homophones`, which implies `spoken`, other characters of the same sound match too."""

    def __init__(self, *, spoken: bool = False, homophones: bool = False) -> None:
        self._spelled, self._literal, self._sounded = Index(), Index(), Index()
        self._spoken = spoken or homophones
        self._homophones = homophones

    @classmethod
    def of(cls, words: Iterable[str], **options: bool) -> Self:
        matcher = cls(**options)
        for word in words:
            matcher.add(word)
        for job in matcher.finish():
            job()
        return matcher

    def finish(self) -> Iterator[Job]:
        for index in (self._spelled, self._literal, self._sounded):
            yield from index.finish()

    def add(self, listed: str) -> None:
        word = " ".join(listed.translate(PLAIN).split())
        classes = word.translate(CLASSES)
        if " " in classes and _needs_its_symbols(word, classes):
            self._literal.add(word, word)
        elif word:
            self._spelled.add(key_of(classes), word)
            for reading in pinyin.readings(word) if self._spoken else ():
                self._sounded.add(key_of(reading.translate(CLASSES)), f"{word}\t{reading}")

    def find(self, line: Line, *, allowing: bool = False) -> list[Hit]:
        """Places in the original line. They may overlap.

        Placing hundreds would hold up the node, so such a line counts as one hit, unless that would allow it.
        """
        hits: dict[Hit, None] = {}
        for hit in self._find(line):
            hits[hit] = None
            if len(hits) > MAX_HITS:
                return list(hits) if allowing else [Hit(0, len(line.original), min(hits).word)]
        return list(hits)

    def _find(self, line: Line) -> Iterator[Hit]:
        for view in line.views:
            for word, begins, ends in view.proposals(self._spelled):
                yield from _confirm(view, word, begins, ends)
        if self._literal.automata and " " in line.views[0].classes:  # each has some noise in it
            text = line.original
            plain = text.lower() if text.isascii() and text.isprintable() else text.translate(PLAIN)
            if matches := self._literal.find(plain):
                yield from _place_literals(text, plain, matches)
        if self._spoken:
            yield from self._find_sounded(line)

    def _find_sounded(self, line: Line) -> Iterator[Hit]:
        line.aloud = view = line.aloud or View(line.original, pinyin.ALOUD)
        for value, begins, ends in view.proposals(self._sounded):
            word, reading = value.split("\t")
            for start, end, _ in _confirm(view, reading, begins, ends):
                if self._sounds_alike(word, reading, PLAIN.apply(line.original[start:end])):
                    yield Hit(start, end, word)

    def _sounds_alike(self, word: str, reading: str, seen: str) -> bool:
        """Syllable for syllable: 先, xian, is not 西安, xi an."""
        characters = [character for character in seen if pinyin.syllables(character)]
        if self._homophones:
            return all(pinyin.syllables(character)[0] in reading.split() for character in characters)
        return all(character in word for character in characters)


def _confirm(view: View, word: str, begins: Sequence[int], ends: Sequence[int]) -> Iterator[Hit]:
    if view.reading is not PLAINLY and _WRITTEN_WITH_MARKS.search(word):
        return  # the other readings drop them
    for start, end in find_disguises(word, view.text, begins, ends):
        # Without a symbol of its own, a match would only owe its boundary to a capital I.
        if view.reading.leet and set(SYMBOLS).isdisjoint(view.text[start:end]):
            continue
        if span := view.original_span(start, end):
            yield Hit(*span, word)


def _place_literals(original: str, plain: str, matches: list[Match]) -> Iterator[Hit]:
    origins = PLAIN.origins(original)
    for word, start, end in matches:
        if not (_INSIDE_A_WORD.match(plain, start) or _INSIDE_A_WORD.match(plain, end)):
            yield Hit(*span_of(original, origins, start, end), word)


def _needs_its_symbols(word: str, classes: str) -> bool:
    """Without them, `s&m`, `c++` and `f**k` would be other words. `g-spot` is the same."""
    if classes[0] == " " or classes[-1] == " ":
        return True
    if CHINESE.search(word):
        return False
    return len(classes) - classes.count(" ") < MIN_JOINED_LETTERS or bool(_STANDS_IN.search(word))


def outside(hits: list[Hit], allowed: Iterable[Hit], length: int) -> list[Hit]:
    """The hits that no allowed phrase covers."""
    reach = [0] * (length + 1)
    for start, end, _ in allowed:
        reach[start] = max(reach[start], end)
    for index in range(1, length):
        reach[index] = max(reach[index], reach[index - 1])
    return [hit for hit in hits if reach[hit.start] < hit.end]


def spans(hits: Iterable[Hit]) -> list[Span]:
    return [(start, end) for start, end, _ in hits]
