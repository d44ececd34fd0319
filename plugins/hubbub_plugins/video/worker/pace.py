"""Decides when each frame of a steady output may go, whatever the gaps in its source. No I/O and no clock.

Where a source has no frame, the last picture stands for as long as something shows that its time goes on:
a later frame, its sound, or the habits of a live source that has no sound.
"""

import math

SAMPLE_RATE, SAMPLE_BYTES = 48_000, 4
LONG_GAP = 1
HABIT_SECONDS = 300
"""For this long after a gap, a silent source may leave another."""
HABIT_MARGIN = 1.5
JITTER = 0.5


class Pace:
    """Times are seconds of the source, apart from `now`."""

    def __init__(self, fps: int, *, audio: bool, live: bool) -> None:
        self._fps, self._audio, self._live = fps, audio, live
        # How far one stream may run ahead before the other is taken to have nothing there. A file can be
        # read far ahead, and its decoder keeps the frames before a gap until it has some from after it.
        self._picture_wait = JITTER if live else 120
        self._sound_wait = 1 if live else 2
        self.frame = 0
        """The number of the next to go."""
        self._seen = -math.inf
        self._seen_at = self._last_gap = self._usual_gap = self._usual_until = 0.0
        self._sound = bytearray()
        self._heard = self._sent = 0
        self._end: float | None = None

    @property
    def time(self) -> float:
        return self.frame / self._fps

    @property
    def is_over(self) -> bool:
        return self._end is not None and self.frame >= round(self._end * self._fps)

    @property
    def has_enough_sound(self) -> bool:
        return self._heard_until > self.time + self._picture_wait + 1

    @property
    def _heard_until(self) -> float:
        return self._heard / SAMPLE_BYTES / SAMPLE_RATE

    def see(self, time: float, now: float) -> None:
        self._last_gap = time - self._seen if self._seen > -math.inf else 0
        if time > self._usual_until:
            self._usual_gap = 0
        if self._last_gap >= LONG_GAP:
            self._usual_gap, self._usual_until = max(self._usual_gap, self._last_gap), time + HABIT_SECONDS
        self._seen, self._seen_at = max(self._seen, time), now

    def hear(self, sound: bytes | bytearray) -> None:
        """What silence has already stood in for is dropped, so that the rest keeps its place."""
        self._sound += sound[max(0, self._sent - self._heard) :]
        self._heard += len(sound)

    def end(self, length: float | None) -> None:
        """A last slide lasts as the one before it did, if the file's stated `length` allows."""
        last_slide = min(length or 0, self._seen + self._last_gap)
        self._end = (
            max(self._seen + 1 / self._fps, self._heard_until, last_slide) if self._seen > -math.inf else 0
        )

    def has_reached(self, time: float) -> bool:
        return time < self.time + 0.5 / self._fps

    def due_at(self) -> float:
        """When the next frame may go, unless more comes in. It may be either infinity."""
        time, half = self.time, 0.5 / self._fps
        has_sound = not self._audio or self._heard_until >= time + 2 * half
        if (
            self._end is not None
            or self._seen >= time + (-half if has_sound else self._sound_wait)
            or (has_sound and self._heard_until >= time + self._picture_wait)
        ):
            return -math.inf
        if self._live and not self._audio and time - self._seen <= HABIT_MARGIN * self._usual_gap:
            return self._seen_at + time - self._seen + JITTER
        return math.inf

    def take(self) -> bytes:
        """Moves on by a frame, and returns its sound."""
        self.frame += 1
        size = self.frame * SAMPLE_RATE // self._fps * SAMPLE_BYTES - self._sent
        self._sent += size
        sound = bytes(self._sound[:size])
        del self._sound[:size]
        return sound.ljust(size, b"\0")
