"""How well a model does on lines that it was not trained on."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .model import Model
from .training import Advice, Example, Report, deal_folds, distinct, report_nothing, train


class Outcome(NamedTuple):
    truth: str
    label: str
    probability: float


class Score(NamedTuple):
    precision: float
    recall: float
    lines: int

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


def try_model(model: Model, examples: Sequence[Example], report: Report = report_nothing) -> list[Outcome]:
    outcomes = []
    for truth, text in examples:
        judgement = model.judge(text)
        outcomes.append(Outcome(truth, judgement.label, judgement.posterior[judgement.label]))
        report("Testing", len(outcomes), len(examples))
    return outcomes


def cross_validate(examples: Iterable[Example], folds: int, advice: Advice, report: Report) -> list[Outcome]:
    lines = distinct(examples)  # a repeated line would be tested on a model that has seen it
    labels = [line.label for line in lines]
    if sum(labels.count(label) > 1 for label in set(labels)) < 2:
        raise ValueError("cross-validation needs two labels with two different lines each")
    folds = min(folds, len(lines))
    dealt = list(zip(lines, deal_folds(labels, folds), strict=True))
    outcomes = []
    for fold in range(folds):
        report("Folds", fold, folds)
        document = train((line for line, at in dealt if at != fold), advice, report)
        outcomes += try_model(Model.from_document(document), [line for line, at in dealt if at == fold])
    return outcomes


def score(outcomes: Sequence[Outcome], label: str, threshold: float = 0) -> Score:
    """Of the lines whose likeliest label is `label`, with at least this probability."""
    chosen = [each for each in outcomes if each.label == label and each.probability >= threshold]
    right = sum(each.truth == label for each in chosen)
    lines = sum(each.truth == label for each in outcomes)
    return Score(right / (len(chosen) or 1), right / (lines or 1), lines)
