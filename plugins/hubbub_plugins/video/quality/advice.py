"""Where a group keeps stalling on a rendition, its players are advised to stay below it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import trio

from ..settings import Quality
from ..store.tallies import STALLER_SECONDS, Sums, Tallies, by_value
from .groups import UNKNOWN, Group

FRESH_SECONDS = 3


def advise(
    sums: Mapping[str, Sums], stallers: Sequence[str], sizes: Sequence[int], settings: Quality
) -> dict[Group, int]:
    """The largest size for each group that needs a limit. One viewer's bad line is not a group's."""
    limits: dict[Group, int] = {}
    for cell, viewers in Counter(stallers).items():
        *labels, rendition = cell.split("\t")
        if rendition == UNKNOWN or viewers < settings.stalling_viewers:
            continue
        if cell in sums and sums[cell].stalls_per_minute >= settings.stalls_per_minute:
            group, stalling = Group(*labels), int(rendition.removesuffix("p"))
            below = max((size for size in sizes if size < stalling), default=min(sizes))
            limits[group] = min(below, limits.get(group, below))
    return limits


@dataclass
class _Known:
    limits: dict[Group, int] | None = None
    reading: trio.Lock = field(default_factory=trio.Lock)


class Adviser:
    def __init__(self, tallies: Tallies, settings: Quality) -> None:
        self._tallies = tallies
        self._settings = settings
        self._known: dict[str, _Known] = {}
        self._known_until = 0.0

    async def limits(self, room: str, sizes: Sequence[int]) -> dict[Group, int]:
        if trio.current_time() >= self._known_until:
            self._known, self._known_until = {}, trio.current_time() + FRESH_SECONDS
        known = self._known.setdefault(room, _Known())
        if known.limits is None:
            async with known.reading:
                if known.limits is None:
                    known.limits = await self._work_out(room, sizes)
        return known.limits

    async def _work_out(self, room: str, sizes: Sequence[int]) -> dict[Group, int]:
        if not (stallers := await self._tallies.stallers(room)):
            return {}
        sums = by_value(await self._tallies.read(room, "group", STALLER_SECONDS // 60 + 1))
        return advise(sums, stallers, sizes, self._settings)
