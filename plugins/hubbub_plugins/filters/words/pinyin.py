"""How Chinese characters sound, without tones."""

from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import islice, product
from pathlib import Path

import msgspec

from hubbub import PLAIN, Folding

from .scripts import BARE_LATIN
from .skeleton import Reading

READINGS_OF_A_CHARACTER = 2
READINGS_OF_A_WORD = 8


@cache
def _table() -> dict[int, str]:
    # Importing pypinyin would also load its phrases: a stall of 0.4 s, and 50 MB.
    package = find_spec("pypinyin")
    assert package
    assert package.origin
    table = Path(package.origin).with_name("pinyin_dict.json")
    return msgspec.json.decode(table.read_bytes(), type=dict[int, str])


@lru_cache(maxsize=1 << 14)
def syllables(character: str) -> tuple[str, ...]:
    """The commonest first; none for what is not Chinese."""
    marked = _table().get(ord(character))
    return tuple(dict.fromkeys(PLAIN.apply(marked).split(",")))[:READINGS_OF_A_CHARACTER] if marked else ()


def readings(word: str) -> list[str]:
    """A folded word in pinyin. None for a single character, whose sound says too little."""
    choices = [syllables(character) or (character,) for character in word]
    if sum(bool(syllables(character)) for character in word) < 2:
        return []
    return [" ".join(parts) for parts in islice(product(*choices), READINGS_OF_A_WORD)]


def _spoken(character: str) -> str:
    return "".join(
        f" {syllables(part)[0]} " if syllables(part) else part for part in BARE_LATIN.apply(character)
    )


ALOUD = Reading(Folding(_spoken))
