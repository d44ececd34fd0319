"""Tells a black or frozen picture from a live one, given a few small frames a second."""

from PIL import Image, ImageChops

from .wire import Picture

FRAMES_A_SECOND = 2
DARK = 26
"""Of 255. A picture is black if all but a station's logo is darker."""
BLACK_SHARE = 0.98
NOISE = 12
"""Of 255: how far encoding alone moves a pixel of a still picture."""
MOVING_SHARE = 0.0005


class PictureWatch:
    def __init__(self, black_seconds: float, frozen_seconds: float) -> None:
        self._black_after = black_seconds * FRAMES_A_SECOND
        self._frozen_after = frozen_seconds * FRAMES_A_SECOND
        self._black_frames = self._still_frames = 0
        self._anchor: Image.Image | None = None

    @property
    def state(self) -> Picture:
        if self._black_frames >= self._black_after:
            return "black"
        return "frozen" if self._still_frames >= self._frozen_after else "live"

    def see(self, frame: Image.Image) -> None:
        grey, pixels = frame.convert("L"), frame.width * frame.height
        is_black = sum(grey.histogram()[:DARK]) >= BLACK_SHARE * pixels
        self._black_frames = self._black_frames + 1 if is_black else 0
        # Compared with the first of the still frames, or a slow pan would never differ enough.
        if (anchor := self._anchor) and anchor.size == grey.size:
            moved = sum(ImageChops.difference(grey, anchor).histogram()[NOISE:])
            if moved <= MOVING_SHARE * pixels:
                self._still_frames += 1
                return
        self._anchor, self._still_frames = grey, 0
