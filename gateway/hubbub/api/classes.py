"""The settings that can differ from room to room, by `[[rooms.classes]]`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeVar

from hubbub_protocols.names import matches_room

from ..config import Config, LimitsConfig

REMEMBERED_ROOMS = 50_000
Value = TypeVar("Value")


@dataclass(frozen=True, slots=True, kw_only=True)
class RoomSettings:
    """These are the settings of a room's class, or the defaults. `match` is the class's pattern, or None."""

    match: str | None
    text_length: int
    sends_per_second: float
    viewer_rate: float
    bucket_size: int
    history_on_join: int
    archive: bool
    guests_may_send: bool


SettingsFor = Callable[[str], RoomSettings]


def by_pattern(choices: Sequence[tuple[str, Value]], otherwise: Value) -> Callable[[str], Value]:
    """Makes a function that gives a room the value of the first pattern that it matches."""

    def find(room: str) -> Value:
        return next((value for pattern, value in choices if matches_room(pattern, room)), otherwise)

    return lru_cache(REMEMBERED_ROOMS)(find) if choices else lambda room: otherwise


def room_settings(config: Config) -> SettingsFor:
    return settings_among(list_classes(config))


def settings_among(classes: Sequence[RoomSettings]) -> SettingsFor:
    return by_pattern([(each.match, each) for each in classes if each.match], classes[-1])


def list_classes(config: Config) -> list[RoomSettings]:
    """Lists each class's settings in order, and then the defaults."""
    rooms, limits = config.rooms, config.limits
    usual = RoomSettings(
        match=None,
        text_length=limits.text_length,
        sends_per_second=limits.sends_per_second,
        viewer_rate=rooms.viewer_rate,
        bucket_size=rooms.bucket_size,
        history_on_join=rooms.history_on_join,
        archive=rooms.archive,
        guests_may_send=config.auth.guests_may_send,
    )
    return [*(replace(usual, **each.model_dump(exclude_none=True)) for each in rooms.classes), usual]


def widest_limits(config: Config) -> LimitsConfig:
    """A user has one budget for all rooms, so it must cover the fastest rate that any class allows."""
    usual = config.limits.sends_per_second
    fastest = max((usual, *(each.sends_per_second or 0 for each in config.rooms.classes)))
    return config.limits.model_copy(update={"sends_per_second": usual and fastest})
