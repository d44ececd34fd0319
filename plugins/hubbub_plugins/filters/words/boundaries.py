"""Finds whether a match lies inside a word, in the scripts that do not mark where words end.

The text around it is cut into the likeliest run of known words, with the listed word as one more choice.
"""

import math
import re
from functools import lru_cache

from . import lexicon
from .effort import Effort
from .entries import Entry
from .scripts import HANGUL, HIRAGANA, KATAKANA, THAI, UNSPACED, spelled

CERTAIN = 9
"""The Zipf frequency of a word that is every word. A cut's score adds up how far its words fall short."""
LISTED = 4.0
"""A listed word is taken to be at least this common, since lists are full of slang that no corpus has."""
LISTED_IN_CHINESE = 5.0
"""Its single characters are words too, so a rival cut is easier to find."""
UNKNOWN = 0.0
RARE = 3.0
SCRAP = 3.5
ENDING = 5.7
MAX_WINDOW = 50
MAX_CHANCE_LETTERS = 4
ACROSS_A_PAUSE = 4.0
ACROSS_NOISE = 2.0
"""How much less likely a listed word is with such a gap in it."""
_GAP = "\0"
_BEFORE = re.compile(f"(?:[{THAI}{KATAKANA}]{{5,12}}|[{UNSPACED}]{{1,5}})$")
_AFTER = re.compile(f"[{THAI}{KATAKANA}]{{5,12}}|[{UNSPACED}]{{1,5}}")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_NOISE = re.compile(f"[^{UNSPACED}]+")
_PAUSE = re.compile(r"[\s,.;:!?。、…\da-z]")
_ONE_ALPHABET = re.compile(rf"(?!(.)\1)(?:[{THAI}]{{2}}|[{KATAKANA}]{{2}})")
_DRAWL = re.compile(f"[ーッァィゥェォ]+(?![{KATAKANA}])")
_LANGUAGES = {
    "th": re.compile(f"[{THAI}]"),
    "ko": re.compile(f"[{HANGUL}]"),
    "ja": re.compile(f"[{HIRAGANA}{KATAKANA}]"),
}


def lies_in_a_word(entry: Entry, text: str, start: int, end: int, effort: Effort) -> bool:
    """Whether another word reaches over an end of `text[start:end]` that has no wildcard."""
    seen = spelled(text[start:end])
    before = after = ""
    if not entry.open_start and _UNSPACED.match(seen):
        preceding = spelled(text[max(0, start - 12) : start])
        drawn_out = preceding.endswith(seen[0] * 2)
        before = found[0] if not drawn_out and (found := _BEFORE.search(preceding)) else ""
    if not entry.open_end and _UNSPACED.match(seen[-1:]):
        following = spelled(text[end : end + 12])
        drawn_out = bool(_DRAWL.match(following)) or following.startswith(seen[-1] * 2)
        after = found[0] if not drawn_out and (found := _AFTER.match(following)) else ""
    if not before and not after:
        return False
    effort.spend(1)
    window = before + _NOISE.sub(_GAP, seen) + after
    language = next((code for code, script in _LANGUAGES.items() if script.search(window)), "zh")
    level, least_holder = lexicon.uses_of(entry.spelling).get(language, 0), 0.0
    if language == "zh" and len(entry.spelling) > 1:
        # A rarer Chinese word that holds all of a listed one is nearly always made from it: 色情网站.
        level, least_holder = max(LISTED_IN_CHINESE, level), max(RARE, level)
    level = max(LISTED, level)
    if seen != entry.spelling and _GAP in window:
        level -= ACROSS_A_PAUSE if _PAUSE.search(seen) else ACROSS_NOISE
    if language == "ko" and before and _could_be_endings(seen):
        return True
    if len(window) > MAX_WINDOW:
        return False  # so long a match is no accident
    hidden, looked_up = _cut(window, len(before), len(window) - len(after), language, level, least_holder)
    effort.spend(1 if window in effort.cut else 1 + looked_up / 4)
    effort.cut |= {window}
    return hidden


def _could_be_endings(seen: str) -> bool:
    """Korean's endings and particles are its commonest syllables, and they can follow nearly any stem."""
    return all(lexicon.uses_of(syllable).get("ko", 0) >= ENDING for syllable in seen)


@lru_cache(maxsize=256)
def _cut(
    text: str, start: int, end: int, language: str, listed: float, least_holder: float
) -> tuple[bool, int]:
    """Whether the likeliest cut has a word that reaches over `start` or `end`, and the look-ups that took."""
    look_up, looked_up = lexicon.load().look_up, 0
    # In an alphabet, a scrap beside a short match shows that both are parts of an unknown word.
    by_chance = end - start <= MAX_CHANCE_LETTERS and _GAP not in text
    joined_start = start if by_chance and start and _ONE_ALPHABET.match(text, start - 1) else None
    joined_end = end if by_chance and _ONE_ALPHABET.match(text, end - 1) else None
    best = [(0.0, False)] + [(-math.inf, False)] * len(text)
    for first, character in enumerate(text):
        score, hidden = best[first]
        if first == start:
            best[end] = max(best[end], (score + listed - CERTAIN, hidden))
        for last in range(first + 1, len(text) + 1):
            uses, goes_on = look_up(text[first:last])
            looked_up += 1
            level = uses.get(language, CERTAIN if character == _GAP else UNKNOWN)
            single = last == first + 1
            if (level or single) and not (level < least_holder and first <= start < end <= last):
                scrap = (single or level < SCRAP) and (last == joined_start or first == joined_end)
                hides = hidden or scrap or first < start < last or first < end < last
                best[last] = max(best[last], (score + level - CERTAIN, hides))
            if not goes_on:
                break
    return best[-1][1], looked_up
