"""Chat says one thing over and over, which is no reason to judge it over and over."""

from bisect import bisect

KEPT = 200
"""No listed word is longer, so one that lies in a repeated stretch also lies in what is kept of it."""
SAMPLE = 32


def without_repeats(text: str) -> str:
    """Shortens each long stretch that repeats itself."""
    for place in range(len(text) - KEPT // 2, 0, -KEPT):
        if place + SAMPLE < len(text):
            text = _shortened_around(text, place)
    return text


def _shortened_around(text: str, middle: int) -> str:
    period = text.find(text[middle : middle + SAMPLE], middle + 1) - middle
    if period < 1:
        return text
    start = middle - _count_shared(text[:middle][::-1], text[: middle + period][::-1])
    end = middle + period + _count_shared(text[middle + period :], text[middle:])
    spare = max(0, (end - start - KEPT) // period - 1)
    return text[:start] + text[start + spare * period :]


def _count_shared(shorter: str, longer: str) -> int:
    """How many characters they begin alike with."""
    return bisect(range(len(shorter)), False, key=lambda last: not longer.startswith(shorter[: last + 1]))
