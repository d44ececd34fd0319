"""Words and sort keys are made here, not by the engines, so that all of them give the same rows."""

import re
import unicodedata

from hubbub import PLAIN

MAX_WORD = 100
MAX_SORT_KEY = 256
_DIGITS = re.compile("0*([0-9]{1,99})")
# Thai, Lao, Khmer, kana, ideographs and Hangul: each character is a word, and a run of them is a phrase.
_UNSPACED = "\u0e00-\u0eff\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # with their vowel signs, which \w leaves out
_WORD = re.compile(rf"(?=\w)[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[{_INDIC}])+")


def words_of(text: str) -> list[str]:
    """Without case, width, accents or traditional forms."""
    return [word[:MAX_WORD] for word in _WORD.findall(unicodedata.normalize("NFC", PLAIN.apply(text)))]


def sort_key_of(text: str) -> str:
    """Plain as words are. A number follows its length, so that 9 comes before 10."""
    plain = PLAIN.apply(text.lstrip()[:MAX_SORT_KEY])
    return _DIGITS.sub(lambda digits: f"{len(digits[1]):02}{digits[1]}", plain)
