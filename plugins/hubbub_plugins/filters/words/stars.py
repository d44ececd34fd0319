"""Finds words whose writer has put stars for some of their letters: `f*ck`, `sh**`."""

import re
from collections.abc import Iterator

from .effort import Effort
from .scripts import SPACED

MAX_LETTERS = 30
_WORD = re.compile(rf"(?!.*\d)[{SPACED}]{{3,{MAX_LETTERS}}}")
_STARRED = re.compile(rf"(?<![{SPACED}*])(\**+)([{SPACED}]++\*[{SPACED}*]*+)")
_EMPHASIS = re.compile(rf"(?<![{SPACED}*])\*")


class Stars:
    def __init__(self) -> None:
        self._words: dict[str, bytearray] = {}
        """By first letter and length. A word's bare form and its entry follow a line break."""

    def add(self, bare: str, word: str) -> None:
        if _WORD.fullmatch(bare):
            line = f"\n{bare}\t" if word == bare else f"\n{bare}\t{word}"
            self._words.setdefault(f"{bare[0]}{len(bare)}", bytearray()).extend(line.encode())

    def find(self, text: str, effort: Effort) -> Iterator[tuple[str, int, int]]:
        """Each entry, and where it is in the bare `text`."""
        emphasised = bool(_EMPHASIS.search(text))
        for found in _STARRED.finditer(text):
            seen = found[2].removesuffix(found[1])
            stem = seen.rstrip("*")
            # Stars at the end alone may mark a correction, or close a stretch of bold text.
            if "*" not in stem and (emphasised or len(stem) < 2 or len(seen) - len(stem) < 2):
                continue
            if words := self._words.get(f"{seen[0]}{len(seen)}"):
                listed = words.decode()
                effort.word = listed[1 : len(seen) + 1]
                effort.spend(12 + len(seen) / 2 + len(listed) / 1000)
                if word := re.search(f"\n({seen.replace('*', '.')})\t(.*)", listed):
                    yield word[2] or word[1], found.start(2), found.start(2) + len(seen)
