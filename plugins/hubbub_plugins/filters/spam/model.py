"""Gives a line's posterior, and the words that decided it."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ahocorasick_rs import AhoCorasick, Implementation

from .document import (
    HAM,
    MAX_FEATURES,
    MAX_LEXICON,
    MAX_NUMBERS,
    UNIT,
    Document,
    EvidenceBlock,
    LexiconBlock,
    Weight,
    decode_blocks,
    slices,
)
from .features import MAX_WORD, Segmenter, features_of, fold, spaced

DECIDING_WORDS = 5
_WEIGHTS_AT_ONCE = 250


def normalise(scores: Sequence[float]) -> list[float]:
    """Probabilities from logarithms. Taking out the largest first keeps the rest from underflowing."""
    largest = max(scores)
    odds = [math.exp(score - largest) for score in scores]
    total = sum(odds)
    return [each / total for each in odds]


@dataclass(slots=True)
class Judgement:
    posterior: dict[str, float]
    tokens: list[str]
    features: set[str]
    weights: list[Weight]

    @property
    def label(self) -> str:
        return max(self.posterior, key=self.posterior.__getitem__)


class Model:
    """Empty until `load` has run to its end."""

    def __init__(self, document: Document) -> None:
        self.labels = document.labels
        self.lines = document.lines
        self.evidence: EvidenceBlock = {}
        self._priors = document.priors
        self._segmenter = Segmenter(document.stop_words)
        self._weighted: list[tuple[AhoCorasick, Sequence[Weight]]] = []

    @classmethod
    def from_document(cls, document: Document) -> "Model":
        model = cls(document)
        for _ in model.load(document):
            pass
        return model

    def load(self, document: Document) -> Iterator[None]:
        """Yields after each short stretch of work. Raises ValueError for a corrupt block."""
        lexicon_size = 0
        for words in decode_blocks("lexicon", document.lexicon, LexiconBlock):
            if (lexicon_size := lexicon_size + len(words)) > MAX_LEXICON:
                raise ValueError(f"`lexicon` has over {MAX_LEXICON:,} words")
            self._segmenter.learn(words)
            yield
        most = min(MAX_FEATURES, MAX_NUMBERS // len(self.labels))
        for block in decode_blocks("evidence", document.evidence, EvidenceBlock):
            if set(map(len, block.values())) - {len(self.labels)}:
                raise ValueError("each feature in `evidence` needs one number for each label")
            self.evidence.update(block)
            if len(self.evidence) > most:
                raise ValueError(f"`evidence` has over {most:,} features")
            yield
        if not self.evidence:
            raise ValueError("`evidence` is empty")
        # An automaton is built in one go, so several small ones keep each stretch short.
        for weights in slices(document.weights, _WEIGHTS_AT_ONCE):
            phrases = [spaced(weight.word) for weight in weights]
            self._weighted.append(
                (AhoCorasick(phrases, implementation=Implementation.NoncontiguousNFA), weights)
            )
            yield

    def judge(self, text: str) -> Judgement:
        folded = fold(text)
        tokens = self._segmenter.split(folded)
        features = features_of(tokens)
        # A long line's features repeat one another, so their plain sum would make it far too certain.
        length = math.sqrt(len(features) or 1)
        totals = self._total(features)
        scores = [(prior + total / length) / UNIT for prior, total in zip(self._priors, totals, strict=True)]
        weights = self._weights_in(folded)
        for weight in weights:
            scores = [score + _shift(weight, label) for score, label in zip(scores, self.labels, strict=True)]
        return Judgement(dict(zip(self.labels, normalise(scores), strict=True)), tokens, features, weights)

    def deciding_words(self, judgement: Judgement, label: str) -> list[str]:
        """Those that speak most for `label` against ham, or else against the likeliest other label."""
        others = [other for other in self.labels if other != label]
        rival = HAM if HAM in others else max(others, key=judgement.posterior.__getitem__)
        ours, theirs = self.labels.index(label), self.labels.index(rival)
        scale = UNIT * math.sqrt(len(judgement.features) or 1)
        support = defaultdict[str, float](float)
        for word in dict.fromkeys(judgement.tokens):
            own = features_of([word]) & judgement.features
            totals = self._total({each for each in own if not each.startswith(("shape:", "length:"))} - {" "})
            support[word[:MAX_WORD]] = (totals[ours] - totals[theirs]) / scale
        for weight in judgement.weights:
            support[weight.word] += _shift(weight, label) - _shift(weight, rival)
        strongest = heapq.nlargest(DECIDING_WORDS, support, key=support.__getitem__)
        return [word for word in strongest if support[word] > 0]

    def _total(self, features: set[str]) -> list[int]:
        known = filter(None, map(self.evidence.get, features))
        return list(map(sum, zip(*known, strict=True))) or [0] * len(self.labels)

    def _weights_in(self, folded: str) -> list[Weight]:
        if not self._weighted:
            return []
        text = spaced(folded)
        found: list[Weight] = []
        for automaton, weights in self._weighted:
            matches = automaton.find_matches_as_indexes(text, overlapping=True)
            found += (weights[index] for index in sorted({index for index, _, _ in matches}))
        return found


def _shift(weight: Weight, label: str) -> float:
    applies = label != HAM if weight.label is None else label == weight.label
    return math.log(weight.factor) if applies else 0
