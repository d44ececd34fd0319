"""Finds listed words in a line, however they are disguised."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple, Self

from hubbub import PLAIN, Span

from . import pinyin
from .boundaries import lies_in_a_word
from .effort import Effort, Overspent
from .entries import Entry, bare, entry_of, objection_to, split_wildcards
from .index import Index, Job, Match
from .lexicon import uses_of
from .likeness import find_disguises
from .ordinary import is_ordinary
from .repeats import KEPT, without_repeats
from .scripts import BARE, CHINESE, SPACED, spelled
from .skeleton import CLASSES, PLAINLY, SYMBOLS, TWINS, Line, Places, Proposal, View, key_of, letters_of
from .stars import Stars

MIN_JOINED_LETTERS = 4
MAX_WIDENING = 200
_STANDS_IN = re.compile(r"[@$!|+*#%^]")
_INSIDE_A_WORD = re.compile(f"(?<=[{SPACED}])[{SPACED}]")
_LETTERS = re.compile(f"[{SPACED}]{{0,{MAX_WIDENING}}}")
_WRITTEN_WITH_MARKS = re.compile("[\u0900-\u109f\u1780-\u17ff]")
_HAS_A_LATIN_TWIN = re.compile(f"[{''.join(TWINS.values())}]{{3,}}")
_IN_LATIN = str.maketrans({cyrillic: latin for latin, cyrillic in TWINS.items()})


class Hit(NamedTuple):
    start: int
    end: int
    word: str
    """As listed, in lower case."""


class Matcher:
    """Finds the words of one list.

    With `homophones`, which implies `spoken`, other characters of the same sound match too. With `anywhere`,
    each word has a wildcard at both ends. A list that is `allowing` finds its words only as they are spelled.
    """

    def __init__(
        self,
        *,
        spoken: bool = False,
        homophones: bool = False,
        anywhere: bool = False,
        allowing: bool = False,
    ) -> None:
        self._whole, self._open, self._literal, self._sounded = Index(), Index(), Index(), Index()
        self._stars = Stars()
        self._spoken = spoken or homophones
        self._homophones = homophones
        self._anywhere = anywhere
        self._allowing = allowing
        self.objections: dict[str, str] = {}
        """To the wildcards that are too wide, whose stars are taken as text."""

    @classmethod
    def of(cls, words: Iterable[str], **options: bool) -> Self:
        matcher = cls(**options)
        for word in words:
            matcher.add(word)
        for job in matcher.finish():
            job()
        return matcher

    def finish(self, *, small: bool = False) -> Iterator[Job]:
        for index in (self._whole, self._open, self._literal, self._sounded):
            yield from index.finish(small=small)

    def add(self, listed: str) -> None:
        stem = word = " ".join(listed.lower().split())
        if "*" in word:
            if objection := objection_to(word):
                self.objections[word] = objection
            else:
                stem = split_wildcards(word)[0]
        if not (form := bare(stem)):
            return
        classes = form.translate(CLASSES)
        if " " in classes and _needs_its_symbols(form, classes):
            self._literal.add(form, word)
            return
        index = self._open if self._anywhere or stem != word else self._whole
        index.add(key_of(classes), word)
        if not self._allowing:
            self._stars.add(form, word)
        if not form.isascii() and _HAS_A_LATIN_TWIN.fullmatch(form):
            twin = form.translate(_IN_LATIN)
            index.add(key_of(twin.translate(CLASSES)), f"{word}\t{twin}")
        for reading in pinyin.readings(form) if self._spoken else ():
            self._sounded.add(key_of(reading.translate(CLASSES)), f"{word}\t{reading}")

    def find(self, line: Line, effort: Effort | None = None) -> list[Hit]:
        """Places in the original line. They may overlap.

        A line with more near matches than `effort` pays for counts as one hit, unless that would allow it.
        """
        effort = effort or Effort()
        hits: dict[Hit, None] = {}
        try:
            if len(line.original) <= KEPT or not self._only_repeats_innocently(line, effort):
                self._find(line, effort, hits)
        except Overspent:
            if not self._allowing:
                word = min(hits).word if hits else re.split("[\t\n]", effort.word)[0]
                return [Hit(0, len(line.original), word)]
        return [*hits]

    def _only_repeats_innocently(self, line: Line, effort: Effort) -> bool:
        if not line.shortened:
            text = without_repeats(line.original)
            if len(text) == len(line.original):
                return False
            line.shortened = Line(text)
        hits: dict[Hit, None] = {}
        self._find(line.shortened, effort, hits)
        return not hits

    def _find(self, line: Line, effort: Effort, hits: dict[Hit, None]) -> None:
        text = line.original
        for view in line.views:
            for proposal in view.proposals(self._whole, effort):
                self._confirm(text, view, proposal, effort, hits)
            if self._open.automata:
                for proposal in view.proposals(self._open, effort, inside=True):
                    self._confirm(text, view, proposal, effort, hits)
        if self._literal.automata and " " in line.views[0].classes:  # each has some noise in it
            folded = text.lower() if text.isascii() and text.isprintable() else text.translate(BARE)
            if matches := self._literal.find(folded):
                self._place_literals(line.views[0], matches, effort, hits)
        if "*" in text or "＊" in text:
            self._find_starred(line.views[0].places, effort, hits)
        if self._spoken:
            self._find_sounded(line, effort, hits)

    def _entry(self, value: str) -> Entry:
        entry = entry_of(value)
        if entry.word in self.objections:
            return Entry(entry.word, entry.word, entry.word, False, False)
        return entry._replace(open_start=True, open_end=True) if self._anywhere else entry

    def _confirm(
        self,
        text: str,
        view: View,
        proposal: Proposal,
        effort: Effort,
        hits: dict[Hit, None],
    ) -> None:
        value, begins, ends = proposal
        entry = self._entry(value)
        if entry.open_start != entry.open_end:
            if entry.open_end:
                begins = [begin for begin in begins if not _INSIDE_A_WORD.match(view.units, begin)]
            else:
                ends = [end for end in ends if not _INSIDE_A_WORD.match(view.units, end)]
        for start, end in _resemblances(view, entry.bare, begins, ends, effort):
            self._judge(entry, text, view, (start, end), effort, hits)

    def _judge(
        self, entry: Entry, text: str, view: View, folded: Span, effort: Effort, hits: dict[Hit, None]
    ) -> None:
        """Adds a hit, unless the text at `folded` in `view` is ordinary writing."""
        wild = entry.open_start or entry.open_end
        if wild and (at := view.places.text.find(entry.bare, *folded)) >= 0:
            folded = at, at + len(entry.bare)  # the second "m" of "scammer" is no stretch of "scam"
        if not (span := view.places.original_span(*folded)):
            return
        whole = span
        if wild:
            effort.spend(1)
            whole = view.places.original_span(*_widened(view.places.text, *folded)) or span
        if (hit := Hit(*whole, entry.word)) in hits:
            return
        if self._allowing:
            counts = _is_spelled_as(entry, text[slice(*span)])
        elif whole != span:
            counts = _counts_inside_a_word(entry, text, span, whole, effort)
        else:
            counts = not is_ordinary(entry, text, *span, effort)
        if counts:
            effort.spend(0.5)
            hits[hit] = None

    def _place_literals(
        self, view: View, matches: list[Match], effort: Effort, hits: dict[Hit, None]
    ) -> None:
        text, folded = view.original, view.places.text
        for values, start, end in matches:
            for entry in map(self._entry, values.split("\n")):
                effort.word = entry.word
                effort.spend(0.3)
                if (entry.open_start or not _INSIDE_A_WORD.match(folded, start)) and (
                    entry.open_end or not _INSIDE_A_WORD.match(folded, end)
                ):
                    effort.spend(0.7)
                    self._judge(entry, text, view, (start, end), effort, hits)

    def _find_starred(self, places: Places, effort: Effort, hits: dict[Hit, None]) -> None:
        for word, start, end in self._stars.find(places.text, effort):
            if span := places.original_span(start, end):
                hits[Hit(*span, word)] = None

    def _find_sounded(self, line: Line, effort: Effort, hits: dict[Hit, None]) -> None:
        text = line.original
        line.aloud = view = line.aloud or View(text, pinyin.ALOUD)
        for value, begins, ends in view.proposals(self._sounded, effort):
            entry = self._entry(value)
            for folded in _resemblances(view, entry.bare, begins, ends, effort):
                effort.spend(1)
                if (
                    (span := view.places.original_span(*folded))
                    and (hit := Hit(*span, entry.word)) not in hits
                    and self._sounds_alike(entry, PLAIN.apply(text[slice(*span)]))
                    and (self._allowing or not lies_in_a_word(entry, text, *span, effort))
                ):
                    hits[hit] = None

    def _sounds_alike(self, entry: Entry, seen: str) -> bool:
        """Syllable for syllable: 先, xian, is not 西安, xi an."""
        characters = [character for character in seen if pinyin.syllables(character)]
        if all(character in entry.spelling for character in characters):
            # The word in its own characters has been judged already.
            return len(characters) < len(CHINESE.findall(entry.spelling))
        sounds = entry.bare.split()
        return self._homophones and all(pinyin.syllables(character)[0] in sounds for character in characters)


def _resemblances(
    view: View, form: str, begins: Sequence[int], ends: Sequence[int], effort: Effort
) -> Iterator[Span]:
    if view.reading is not PLAINLY and _WRITTEN_WITH_MARKS.search(form):
        return  # the other readings drop them
    text = view.places.text
    for start, end in find_disguises(form, text, begins, ends, effort):
        # Without a symbol of its own, a match would only owe its boundary to a capital I.
        if not (view.reading.leet and set(SYMBOLS).isdisjoint(text[start:end])):
            yield start, end


def _widened(text: str, start: int, end: int) -> Span:
    """To whole words, where spaces say what those are."""
    if _INSIDE_A_WORD.match(text, start):
        start -= _count_letters(text[max(0, start - MAX_WIDENING) : start][::-1], 0)
    if _INSIDE_A_WORD.match(text, end):
        end += _count_letters(text, end)
    return start, end


def _count_letters(text: str, start: int) -> int:
    run = _LETTERS.match(text, start)
    return len(run[0]) if run else 0


def _counts_inside_a_word(entry: Entry, text: str, span: Span, whole: Span, effort: Effort) -> bool:
    """For a wildcard's match. With no ends to go by, what might be spelling is not taken for a disguise."""
    seen = spelled(text[slice(*span)])
    if seen != entry.spelling:
        if seen.count(" ") > entry.spelling.count(" "):
            return False  # "taco inside"
        if seen.isalpha() and len(seen) == len(entry.spelling) + 1:
            return False  # "cooing"
        if uses_of(spelled(text[slice(*whole)])):
            return False
    return not is_ordinary(entry, text, *span, effort)


def _is_spelled_as(entry: Entry, written: str) -> bool:
    spellings = (spelled(written), spelled(written.replace("I", "ı")))
    return letters_of(entry.spelling) in map(letters_of, spellings)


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
    reach = list(accumulate(reach, max))
    return [hit for hit in hits if reach[hit.start] < hit.end]


def spans(hits: Iterable[Hit]) -> list[Span]:
    return [(start, end) for start, end, _ in hits]
