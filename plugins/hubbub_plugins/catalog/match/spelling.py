"""Titles as they are listed and searched. A change here needs a migration that spells the rows again."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .profiles import MAX_NAMES
from .titles import CJK, MAX_TITLE, fold, words_of

MAX_FILED = 100
# Thai, Lao, Myanmar and Khmer have no spaces either, so a search may begin at any of their letters.
_UNSPACED = re.compile(f"[{CJK}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")
_APOSTROPHE = re.compile("['’]")
_ARTICLE = re.compile("^(?:the|an?) | the$")


class Spelling(NamedTuple):
    filed_as: str
    """It sorts as people expect: without case, accents or an article, and with 9 before 10."""
    words: str
    """Every name, as in `| the long tide | long tide |`."""


def spell_titles(title: str, aliases: Sequence[str]) -> Spelling:
    given = [title, *aliases[:MAX_NAMES]]
    # Both ways, so that "oceans" finds "Ocean's Eleven", and "amour" finds "L'Amour".
    given += [_APOSTROPHE.sub(" ", name) for name in given if _APOSTROPHE.search(name)]
    names = [" ".join(search_words(name)) for name in given]
    bare = [_ARTICLE.sub("", name) for name in names]
    filed_as = re.sub("[0-9]+", lambda number: number[0].zfill(6), bare[0])[:MAX_FILED]
    return Spelling(filed_as, f"| {' | '.join(dict.fromkeys(names + bare))} |")


def search_words(text: str) -> list[str]:
    """A word in a script without spaces stays one item, with a space between its letters."""
    words = words_of(_APOSTROPHE.sub("", fold(text[:MAX_TITLE]))).split()
    return [" ".join(_UNSPACED.sub(r" \g<0> ", word).split()) for word in words]
