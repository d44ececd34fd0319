"""A set of patterns: its stored form, and what it finds in a text."""

from typing import Annotated, Any, Literal

import msgspec
import trio

from hubbub import (
    PLAIN,
    RoomName,
    RulesSummary,
)
from hubbub.kit import counted

from .expressions import Expressions
from .ready import ReadyRule, find_ready, prepare_ready
from .spans import Hit, unfold

COLLECTION = "patterns"
MAX_DOCUMENT = 1 << 20

Action = Literal["mask", "reject", "hold", "flag"]
Field = Literal["text", "name", "data"]


class Document(msgspec.Struct, forbid_unknown_fields=True):
    """It needs `patterns`, in RE2's syntax, or a `ready` rule. `exact` leaves the folded text unmatched."""

    format: Literal[1] = 1
    patterns: list[str] = []
    ready: list[ReadyRule] = []
    action: Action = "mask"
    category: Annotated[str, msgspec.Meta(pattern=r"\A[\w.-]{0,64}\Z")] = ""
    fields: Annotated[tuple[Field, ...], msgspec.Meta(min_length=1, max_length=3)] = ("text", "name", "data")
    exact: bool = False
    room: RoomName | None = None
    trial: bool = False


class PatternSetSummary(RulesSummary):
    about: str
    patterns: int
    ready: list[ReadyRule]
    action: Action
    category: str
    fields: list[Field]
    exact: bool


class PatternSet:
    def __init__(self, document: Document) -> None:
        if not document.patterns and not document.ready:
            raise ValueError("a set needs a pattern or a ready-made rule")
        self.document = document
        self._expressions = Expressions(document.patterns) if document.patterns else None
        self._ready = sorted(set(document.ready))
        if self._ready:
            prepare_ready(self._ready)

    def find(self, text: str) -> list[Hit]:
        """Spans are in `text`, and may overlap."""
        hits = find_ready(self._ready, text) if self._ready else []
        if self._expressions:
            hits += self._expressions.find(text)
            if not self.document.exact and (folded := PLAIN.apply(text)) != text:
                hits += unfold(list(self._expressions.find(folded)), PLAIN, text)
        return hits

    def summary(self) -> dict[str, Any]:
        document = self.document
        count = len(document.patterns)
        parts = [counted(count, "pattern")] if count else []
        return {
            "about": ", ".join([*parts, *self._ready, document.action]),
            "patterns": count,
            "ready": self._ready,
            "action": document.action,
            "category": document.category,
            "fields": document.fields,
            "exact": document.exact,
        }


async def compile_document(document: bytes) -> PatternSet:
    if len(document) > MAX_DOCUMENT:
        raise ValueError(f"a set is at most {MAX_DOCUMENT:,} bytes")
    return await trio.to_thread.run_sync(PatternSet, msgspec.json.decode(document, type=Document))
