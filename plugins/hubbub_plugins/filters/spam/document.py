"""A model as it is stored: JSON, with its long tables in blocks that a node reads one at a time."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from hubbub import (
    shaped_like,
)

HAM = "ham"
LABEL = r"\w[\w .:&/+-]{0,39}"
MAX_LABELS = 256
MAX_FEATURES = 200_000
MAX_NUMBERS = 2_000_000
MAX_LEXICON = 100_000
MAX_LISTED = 5000
MAX_TERM = 64
MAX_FACTOR = 1e9
MAX_BLOCKS = 1000
MAX_BLOCK_BYTES = 256 << 10
MAX_MODEL_BYTES = 30 << 20
BLOCK_NUMBERS = 4000
UNIT = 1000
"""Logarithms are stored in thousandths. Whole numbers add up alike in any order."""

Item = TypeVar("Item")
Label = Annotated[str, Meta(pattern=rf"\A{LABEL}\Z")]
Term = Annotated[str, Meta(min_length=1, max_length=MAX_TERM)]
Logarithm = Annotated[int, Meta(ge=-(10**9), le=10**9)]
EvidenceBlock = dict[Term, tuple[Logarithm, ...]]
LexiconBlock = list[Term]


class Weight(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A line with `word` has `factor` times the odds of `label`, or of every label but ham."""

    word: Term
    factor: Annotated[float, Meta(ge=1 / MAX_FACTOR, le=MAX_FACTOR)]
    label: Label | None = None


class Document(msgspec.Struct, frozen=True):
    format: Literal[1]
    labels: Annotated[list[Label], Meta(min_length=2, max_length=MAX_LABELS)]
    lines: Annotated[int, Meta(ge=0)]
    priors: Annotated[list[Logarithm], Meta(max_length=MAX_LABELS)]
    stop_words: Annotated[list[Term], Meta(max_length=MAX_LISTED)]
    weights: Annotated[list[Weight], Meta(max_length=MAX_LISTED)]
    lexicon: Annotated[list[Annotated[msgspec.Raw, shaped_like(LexiconBlock)]], Meta(max_length=MAX_BLOCKS)]
    evidence: Annotated[list[Annotated[msgspec.Raw, shaped_like(EvidenceBlock)]], Meta(max_length=MAX_BLOCKS)]


def slices(items: Sequence[Item], size: int) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def encode_block(block: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(block))


def decode_blocks(field: str, blocks: Sequence[msgspec.Raw], shape: type[Item]) -> Iterator[Item]:
    for index, block in enumerate(blocks):
        if len(block) > MAX_BLOCK_BYTES:
            raise ValueError(f"`{field}[{index}]` is over {MAX_BLOCK_BYTES:,} bytes")
        try:
            yield msgspec.json.decode(block, type=shape)
        except ValueError as error:
            raise ValueError(f"in `{field}[{index}]`: {error}") from None


def decode_document(content: bytes) -> Document:
    """Raises ValueError with the cause. The blocks are checked as they are read."""
    if len(content) > MAX_MODEL_BYTES:
        raise ValueError(f"a model is at most {MAX_MODEL_BYTES >> 20} MiB")
    document = msgspec.json.decode(content, type=Document)
    if len(set(document.labels)) != len(document.labels):
        raise ValueError("`labels` has a label twice")
    if len(document.priors) != len(document.labels):
        raise ValueError("`priors` needs one number for each label")
    for weight in document.weights:
        check_weight(weight, document.labels)
    return document


def check_weight(weight: Weight, labels: Sequence[str]) -> None:
    if weight.label is None and HAM not in labels:
        raise ValueError(
            f"the weight of {weight.word!r} needs a label, as there is no `ham` to weigh against"
        )
    if weight.label is not None and weight.label not in labels:
        raise ValueError(f"the weight of {weight.word!r} is for {weight.label!r}, which is not a label")
