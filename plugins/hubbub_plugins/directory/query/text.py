"""The two small languages inside SQL strings: patterns of LIKE, and searches of MATCH."""

import re
import string
from collections.abc import Sequence
from unicodedata import category

from hubbub import Refusal

from ..model.layout import Field
from ..model.selection import NEVER, AllOf, AnyOf, Condition, Not, Phrase, Prefix, Wildcard
from ..model.words import words_of
from .syntax import unsupported

MAX_PATTERN = 256
MAX_SEARCH = 1000
_PIECE = re.compile(r'([+-]?)\s*(?:"([^"]*)"?|([^\s"+*-]+)(\*?))')


def like_pattern(text: str, escape: str) -> list[Wildcard | str]:
    if len(text) > MAX_PATTERN:
        raise Refusal("too_complex", f"a pattern of LIKE has at most {MAX_PATTERN} characters")
    pattern: list[Wildcard | str] = []
    characters = iter(text)
    for character in characters:
        if character == escape:
            pattern.append(_cases(next(characters, escape)))
        else:
            pattern.append(Wildcard(character) if character in "%_" else _cases(character))
    return pattern


def search(fields: Sequence[Field], text: str, *, boolean_mode: bool) -> Condition:
    """As in MySQL, any word will do, unless in boolean mode some are marked with `+`."""
    if len(text) > MAX_SEARCH:
        raise Refusal("too_complex", f"a search has at most {MAX_SEARCH} characters")
    if boolean_mode and (operator := re.search("[~<>@()]", re.sub('"[^"]*"?', "", text))):
        raise unsupported(f"the search operator {operator[0]}", "put it in double quotes if it is text")
    by_sign: dict[str, list[Condition]] = {"+": [], "-": [], "": []}
    for sign, quoted, bare, star in _PIECE.findall(_without_punctuation(text, boolean_mode)):
        if words := words_of(quoted or bare):
            found = AnyOf([_find(field, words, is_prefix=bool(star)) for field in fields])
            by_sign[sign].append(found)
    if not (by_sign["+"] or by_sign[""]):
        return NEVER
    return AllOf([*(by_sign["+"] or [AnyOf(by_sign[""])]), *map(Not, by_sign["-"])])


def _without_punctuation(text: str, boolean_mode: bool) -> str:
    """It parts the words of a search as a space does, but `o'neil` and `dota_2` are one each."""
    kept = "\"'’_+-*" if boolean_mode else "\"'’_"
    return "".join(
        " " if each not in kept and (each in string.punctuation or category(each)[0] == "P") else each
        for each in text
    )


def _find(field: Field, words: list[str], is_prefix: bool) -> Condition:
    *before, last = words
    # A character of an unspaced script is a whole word, and must follow those before it.
    if not is_prefix or len(words_of(last * 2)) == 2:
        return Phrase(field, words)
    return AllOf([Phrase(field, before), Prefix(field, last)]) if before else Prefix(field, last)


def _cases(character: str) -> str:
    return "".join(
        sorted({case for case in (character, character.lower(), character.upper()) if len(case) == 1})
    )
