"""What one entry of a list asks for: a word, perhaps with a wildcard at either end."""

import re
from functools import lru_cache
from typing import NamedTuple

from . import lexicon
from .scripts import BARE, SPACED, spelled

# Stars anywhere else are the word's own, as in `f**k` and `a**`.
_WILDCARD = re.compile(r"(\*?) ?([^*]*[^* ]) ?(\*?)")
_ONE_LETTER = re.compile(f"[{SPACED}]")


class Entry(NamedTuple):
    word: str
    """As listed, in lower case."""
    spelling: str
    bare: str
    open_start: bool
    open_end: bool


def split_wildcards(word: str) -> tuple[str, bool, bool]:
    if "*" in word and (parts := _WILDCARD.fullmatch(word)):
        return parts[2], bool(parts[1]), bool(parts[3])
    return word, False, False


def bare(text: str) -> str:
    return " ".join(text.translate(BARE).split())


@lru_cache(maxsize=4096)
def entry_of(value: str) -> Entry:
    """From a value of an index: a word, and after a tab any other form in which it is looked for."""
    word, _, form = value.partition("\t")
    stem, open_start, open_end = split_wildcards(word)
    return Entry(word, spelled(stem), form or bare(stem), open_start, open_end)


def objection_to(word: str) -> str | None:
    """Why a wildcard is too wide to be taken, if it is."""
    stem, open_start, open_end = split_wildcards(word)
    if word.replace(" ", "") in ("*", "**") or (word != stem and _ONE_LETTER.fullmatch(bare(stem))):
        return f"`{word}` would match nearly everything"
    wildcard = "*" * open_start + spelled(stem) + "*" * open_end
    if word != stem and (wide := lexicon.load().wide.get(wildcard)):
        return (
            f"`{word}` would match nearly everything: {wide[0]:.0%} of all words in the language `{wide[1]}`"
        )
    return None
