"""From what probability a line is flagged, held or rejected, by room and category."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta

from hubbub import (
    Refusal,
    RoomName,
    check_room_name,
)

from .document import HAM, Label

MAX_THRESHOLDS = 10_000
DEFAULT_FLAG = 0.99

Action = Literal["flag", "hold", "reject"]
ACTIONS: tuple[Action, ...] = ("flag", "hold", "reject")
Probability = Annotated[float, Meta(gt=0, le=1)]


class Threshold(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """No `room` or `category` means any. With no probability at all, it turns the model off there."""

    room: RoomName | None = None
    category: Label | None = None
    flag: Probability | None = None
    hold: Probability | None = None
    reject: Probability | None = None

    @property
    def scope(self) -> tuple[str | None, str | None]:
        return self.room, self.category

    def action_at(self, probability: float) -> Action | None:
        for action in reversed(ACTIONS):
            if (least := getattr(self, action)) is not None and probability >= least:
                return action
        return None


class _Stored(msgspec.Struct):
    thresholds: Annotated[list[Threshold], Meta(max_length=MAX_THRESHOLDS)] = []


def decode_thresholds(content: bytes) -> list[Threshold]:
    return msgspec.json.decode(content, type=_Stored).thresholds


class Hit(NamedTuple):
    action: Action
    category: str
    probability: float

    @property
    def rank(self) -> tuple[int, float]:
        return ACTIONS.index(self.action), self.probability


class Policy:
    """The narrowest threshold applies, whole: room and category, then room, then category, then neither."""

    def __init__(self, thresholds: Sequence[Threshold], labels: Sequence[str]) -> None:
        self.thresholds = thresholds
        self._categories = [label for label in labels if label != HAM]
        self._has_ham = HAM in labels
        # Without ham, every line is some kind of spam to the model.
        self._default = Threshold(flag=DEFAULT_FLAG if self._has_ham else None)
        self._by_scope = {threshold.scope: threshold for threshold in thresholds}
        if len(self._by_scope) != len(thresholds):
            raise ValueError("`thresholds` has two for the same room and category")
        for threshold in thresholds:
            self._check(threshold)

    def _check(self, threshold: Threshold) -> None:
        if threshold.category is not None and threshold.category not in self._categories:
            known = ", ".join(self._categories)
            raise ValueError(f"a threshold is for {threshold.category!r}, but the categories are {known}")
        if threshold.room is not None:
            try:
                check_room_name(threshold.room)
            except Refusal:
                raise ValueError(f"a threshold is for {threshold.room!r}, which is no room's name") from None

    def _threshold_for(self, room: str, category: str) -> Threshold:
        for scope in ((room, category), (room, None), (None, category), (None, None)):
            if threshold := self._by_scope.get(scope):
                return threshold
        return self._default

    def decide(self, room: str, posterior: Mapping[str, float]) -> Hit | None:
        governed: dict[Threshold, list[str]] = {}
        for category in self._categories:
            governed.setdefault(self._threshold_for(room, category), []).append(category)
        hits = []
        for threshold, categories in governed.items():
            likeliest = max(categories, key=posterior.__getitem__)
            # A line that is half advert and half fraud is spam for certain.
            probability = sum(map(posterior.__getitem__, categories if self._has_ham else [likeliest]))
            if action := threshold.action_at(probability):
                hits.append(Hit(action, likeliest, probability))
        return max(hits, key=lambda hit: hit.rank, default=None)
