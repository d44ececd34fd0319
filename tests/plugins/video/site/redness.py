"""A third party's scorer: the redder a frame, the higher its score."""

import time

from PIL import ImageStat


def make_scorer(settings):
    def score(frame):
        time.sleep(settings.get("seconds", 0))
        red, _, blue = ImageStat.Stat(frame).mean
        if blue > 200 and settings.get("hates_blue"):
            raise RuntimeError("too blue")
        return red / 255

    return score
