"""Run as a program, this writes the lexicon's table to stdout, from the data of wordfreq and PyThaiNLP."""

import gc
import math
import os
import re
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse

import msgspec

from .lexicon import BEGINNING, COMMON, Digest, fingerprint, pack
from .scripts import UNSPACED, spelled

RARE = 2.0
"""Where words are not parted by spaces, rarer ones are needed to find their ends."""
THAI_BEYOND_THE_DICTIONARY = 4.0
"""The corpus also counts fragments of foreign names, and only what is this common is sure to be a word."""
MAX_SHARE = 0.03
"""A wildcard that takes more of a language's running words would hit a large part of its sentences."""
MAX_WIDE_LETTERS = 4
SHARE_COUNTED = 5.0
"""Rarer words add little to a share."""
UNSPACED_LANGUAGES = ("ja", "ko", "th", "zh")
_UNSPACED = re.compile(f"[{UNSPACED}]+")
_LATIN = re.compile("[a-z]")

Bands = list[tuple[float, list[str]]]
"""Each frequency and its words, the commonest first."""


def _from_wordfreq() -> Iterator[tuple[str, Bands]]:
    import wordfreq

    small, large = (wordfreq.available_languages(size) for size in ("small", "large"))
    for language in sorted(small):
        # The long lists of other languages are full of the very misspellings that should be caught.
        bands = wordfreq.read_cBpack((large if language in ("ja", "zh") else small)[language])
        levels = ((wordfreq.cB_to_zipf(-number), band) for number, band in enumerate(bands))
        yield language, [(level, band) for level, band in levels if band and level >= RARE]


def _thai() -> Bands:
    os.environ["PYTHAINLP_READ_ONLY"] = "1"  # or it makes a folder in the user's home
    from pythainlp.corpus import thai_words, tnc

    counts = dict(tnc.word_freqs())
    total, dictionary = sum(counts.values()), thai_words()
    bands = defaultdict(list)
    for word in sorted(counts.keys() | dictionary):
        level = max(RARE, round(9 + math.log10(counts.get(word, 1) / total), 1))
        if word in dictionary or level >= THAI_BEYOND_THE_DICTIONARY:
            bands[level].append(word)
    return sorted(bands.items(), reverse=True)


def _native(bands: Bands) -> Bands:
    """Without numbers, and without the English that the lists of other scripts have picked up."""
    first = [word for _, words in bands[:30] for word in words]
    in_latin = sum(map(bool, map(_LATIN.match, first))) > len(first) / 2
    foreign = re.compile("[0-9]" if in_latin else "[0-9a-z]").search
    return [(level, spelled("\n".join(filterfalse(foreign, words))).split()) for level, words in bands]


def _shares(bands: Bands) -> dict[str, float]:
    """How much of running text each short wildcard would take."""
    shares: dict[str, float] = defaultdict(float)
    for level, words in bands:
        for word in words if level >= SHARE_COUNTED else ():
            marked, share = f"^{word}$", 10 ** (level - 9)
            for start in range(len(marked) - 1):
                for end in range(start + 1, min(len(marked), start + MAX_WIDE_LETTERS + 1) + 1):
                    shares[marked[start:end]] += share
    wide = {f"*{stem}*": share for stem, share in shares.items() if share > MAX_SHARE and stem.strip("^$")}
    return {stem.replace("*^", "").replace("$*", ""): share for stem, share in wide.items()}


def build() -> bytes:
    # Sorting all rows at once would take ten times the table's size.
    parts = [array("Q") for _ in range(256)]
    digest = Digest()

    def add(words: Iterable[str], tag: int) -> None:
        for row in map(fingerprint, words):
            parts[row >> 56].append(row | tag)

    for number, (language, source) in enumerate(chain(_from_wordfreq(), [("th", _thai())])):
        bands = _native(source)
        for level, words in bands:
            add(words, number << 8 | round(level * 10))
        if language in UNSPACED_LANGUAGES:
            unspaced = filter(_UNSPACED.fullmatch, chain.from_iterable(words for _, words in bands))
            add({word[:end] for word in unspaced for end in range(1, len(word))}, BEGINNING)
        common = "\n".join(word for level, words in bands if level >= COMMON for word in words)
        digest.commonest[language] = msgspec.Raw(msgspec.json.encode(common))
        for wildcard, share in _shares(bands).items():
            digest.wide[wildcard] = max((share, language), digest.wide.get(wildcard, (0, "")))
    table = array("Q")
    for part in parts:
        table.extend(sorted(part))
    return pack(table, digest)


if __name__ == "__main__":
    gc.disable()  # nothing here makes a cycle, and looking for them takes a good part of the time
    sys.stdout.buffer.write(build())
