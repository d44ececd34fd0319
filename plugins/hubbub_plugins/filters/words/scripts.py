"""The scripts that need their own treatment, and the two levels at which spellings are compared."""

import re
import unicodedata

from hubbub import LATIN, PLAIN, Folding

SPACED = "0-9a-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u0dff\u10a0-\u10ff\u1200-\u135a"
"""Letters of the scripts that put spaces between words, and digits."""
HAN = "\u3400-\u9fff"
HIRAGANA = "\u3041-\u3096"
KATAKANA = "\u30a1-\u30fa\u30fc"
HANGUL = "\uac00-\ud7a3"
JAMO = "\u1100-\u11ff\u3131-\u318e"
THAI = "\u0e01-\u0e2e\u0e30-\u0e3a\u0e40-\u0e45\u0e47-\u0e4e"
CYRILLIC = "\u0400-\u04ff"
UNSPACED = f"{HAN}{HIRAGANA}{KATAKANA}{HANGUL}{THAI}"
"""Korean has spaces, but joins particles and endings to its words."""

CHINESE = re.compile(f"[{HAN}]")
_OPTIONAL_MARK = re.compile("[\u0591-\u05bd\u05c1\u05c2\u0610-\u061a\u0640\u064b-\u065f\u0670]")
# Case folding leaves a dot on the Turkish İ, and Romanian is typed with either kind of hook.
_EQUIVALENTS = {"\u0307": "", "’": "'", "ș": "ş", "ț": "ţ"}


def _one_form(character: str) -> str:
    """Hiragana for katakana, and for a final consonant of Hangul the letters that are typed for it."""
    if "\u30a1" <= character <= "\u30f6":
        return chr(ord(character) - 0x60)
    if "\u11a8" <= character <= "\u11c2" or character in "\u111a\u1121":
        letters = unicodedata.name(character).split()[-1].split("-")
        return "".join(unicodedata.lookup(f"HANGUL CHOSEONG {letter}") for letter in letters)
    return character


def _standard(character: str) -> str:
    if CHINESE.match(character):
        return PLAIN.apply(character)
    return "" if _OPTIONAL_MARK.match(character) else _EQUIVALENTS.get(character, character)


_STANDARD = Folding(_standard)
BARE = Folding(lambda character: "".join(map(_one_form, PLAIN.apply(character))))
"""What a word shares with its disguises: it has no accents, and one kind of kana."""
BARE_LATIN = Folding(lambda character: "".join(map(_one_form, LATIN.apply(character))))


def spelled(text: str) -> str:
    """What tells one word from another: it keeps accents, but not case, width or traditional forms."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", text).casefold().translate(_STANDARD)
