"""Counts and times lines without parsing JSON. Viewers get the same bytes, which are scanned only once."""

import math
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from .framing import Splitter
from .shapes import STEADY

BINS_PER_SECOND = 10_000
CACHE_BYTES = 4 << 20
_SKIPPED = re.compile(rb'"skipped":(\d+)')
_CURSOR = re.compile(rb'"cursor":"([^"]+)"')
_BYE = re.compile(rb'"type":"bye","reason":"(\w+)"')


@dataclass
class Schedule:
    """Each line carries its number, which says when it was due, however late it was sent."""

    mark: re.Pattern[bytes]
    rate: float
    beats: Sequence[float] = STEADY
    start: float = 0.0

    def due(self, number: int) -> float:
        place = number % len(self.beats)
        return self.start + (number - place + self.beats[place]) / self.rate


@dataclass
class Traffic:
    received: int = 0
    bytes_down: int = 0
    bytes_up: int = 0
    latencies: Counter[int] = field(default_factory=Counter)
    """Deliveries in each bin of `1 / BINS_PER_SECOND`."""

    def add(self, other: "Traffic") -> None:
        self.received += other.received
        self.bytes_down += other.bytes_down
        self.bytes_up += other.bytes_up
        self.latencies.update(other.latencies)

    def latency_ms(self, *percents: float) -> list[float | None]:
        """`percents` ascend."""
        total, seen = self.latencies.total(), 0
        found: list[float | None] = []
        for place, count in sorted(self.latencies.items()):
            seen += count
            while len(found) < len(percents) and seen >= math.ceil(total * (percents[len(found)] / 100)):
                found.append((place + 1) * 1000 / BINS_PER_SECOND)
        return found or [None] * len(percents)


class Reading:
    """What some bytes off the wire hold."""

    __slots__ = ("bye", "cursor", "gap", "numbers", "payload", "reply", "rest", "skipped")

    def __init__(self, data: bytes, split: Splitter, mark: re.Pattern[bytes]) -> None:
        self.payload, self.rest, self.reply = split(data)
        self.numbers = list(map(int, mark.findall(self.payload)))
        self.skipped = sum(map(int, _SKIPPED.findall(self.payload)))
        self.gap = b'"gap":true' in self.payload
        self.cursor: bytes = (_CURSOR.findall(self.payload) or [b""])[-1]
        self.bye = bye[1].decode() if (bye := _BYE.search(self.payload)) else None


class Meter:
    """For one transport. Call `settle` after each turn of the reactor."""

    def __init__(self, schedule: Schedule) -> None:
        self.traffic = Traffic()
        self._schedule = schedule
        self._known: dict[bytes, Reading] = {}
        self._known_bytes = 0
        self._arrived: dict[Reading, int] = {}

    def read(self, data: bytes, split: Splitter) -> Reading:
        reading = self._known.get(data)
        if reading is None:
            if self._known_bytes > CACHE_BYTES:
                self._known, self._known_bytes = {}, 0
            reading = self._known[data] = Reading(data, split, self._schedule.mark)
            self._known_bytes += len(data) + 1000  # so that the small ones are not without number
        self._arrived[reading] = self._arrived.get(reading, 0) + 1
        return reading

    def settle(self) -> None:
        now, latencies, due = time.monotonic(), self.traffic.latencies, self._schedule.due
        for reading, viewers in self._arrived.items():
            self.traffic.received += viewers * len(reading.numbers)
            for number in reading.numbers:
                latencies[int((now - due(number)) * BINS_PER_SECOND)] += viewers
        self._arrived.clear()
