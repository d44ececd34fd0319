"""Turns a line into words, and words into what a model counts.

Stored models depend on every rule here, so a change needs a new model `format`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from operator import add

from hubbub import LATIN

MAX_TEXT = 8000
MAX_WORD = 32
HAN = "\u3400-\u9fff"

_TOKEN = re.compile(rf"([{HAN}]+)|([^\W{HAN}]+(?:'[a-z]+)?|.)")
_ZEROED = str.maketrans("123456789", "0" * 9)
_ALPHABETS = [(re.compile("[a-z]+"), "a"), (re.compile(f"[{HAN}]+"), "中")]


def fold(text: str) -> str:
    return " ".join(LATIN.apply(text).split())[:MAX_TEXT].replace("’", "'")


def han_runs(folded: str) -> list[str]:
    return [run for run, _ in _TOKEN.findall(folded) if run]


def spaced(folded: str) -> str:
    """With spaces round each Latin word and each other character, so that a substring is a whole phrase."""
    units = (" ".join(run) or other for run, other in _TOKEN.findall(folded) if other != " ")
    return f" {' '.join(units)} "


class Segmenter:
    """Splits Chinese at the longest word of a lexicon, and drops stop words.

    The lexicon is what jieba found in the training lines. A node therefore needs no jieba, whose
    dictionary would stall it while loading, and splits a line just as the trainer did.
    """

    def __init__(self, stop_words: Iterable[str] = ()) -> None:
        self._stop_words = frozenset(stop_words)
        self._lexicon: set[str] = set()
        self._longest_from: dict[str, int] = {}

    def learn(self, words: Iterable[str]) -> None:
        for word in words:
            self._lexicon.add(word)
            self._longest_from[word[:2]] = max(len(word), self._longest_from.get(word[:2], 0))

    def split(self, folded: str) -> list[str]:
        """Words, signs and spaces."""
        tokens: list[str] = []
        for run, other in _TOKEN.findall(folded):
            if run:
                tokens += self._split_han(run)
            else:
                tokens.append(other)
        if self._stop_words:
            return [token for token in tokens if token not in self._stop_words]
        return tokens

    def _split_han(self, run: str) -> Iterator[str]:
        start = 0
        while start < len(run):
            length = self._longest_from.get(run[start : start + 2], 1)
            while length > 1 and run[start : start + length] not in self._lexicon:
                length -= 1
            yield run[start : start + length]
            start += length


def features_of(tokens: Sequence[str]) -> set[str]:
    """Words, runs of 1-3 characters, and shapes. Each counts once, however often it is repeated."""
    text = " ".join("".join(tokens).split())
    if not text:
        return set()
    # Which digits a phone number or a price has says little, and how many says a lot.
    padded = f" {text.translate(_ZEROED)} "
    pairs = list(map(add, padded, padded[1:]))
    features = {*padded, *pairs, *map(add, pairs, padded[2:]), f"length:{len(text).bit_length()}"}
    for word in set(tokens) - {" "}:
        features.add(f"word:{word[:MAX_WORD]}")
        if not word.isalpha() and (zeroed := word.translate(_ZEROED)) != word:
            features.add(f"number:{zeroed[:MAX_WORD]}")
    shape = padded
    for alphabet, stand_in in _ALPHABETS:
        shape = alphabet.sub(stand_in, shape)
    features.update([f"shape:{shape[start : start + 3]}" for start in range(len(shape) - 2)])
    return features
