"""Tells ordinary writing from a disguise, by the words that languages are known to use."""

import re
import unicodedata

from .boundaries import lies_in_a_word
from .effort import Effort
from .entries import Entry
from .lexicon import frequency, uses_of
from .scripts import BARE, HIRAGANA, JAMO, KATAKANA, UNSPACED, spelled
from .skeleton import letters_of

LEAST_FREQUENCY = {1: 6.3, 2: 5.0, 3: 4.0}
"""For a piece of so many letters and accents to count as a word. Most short strings abbreviate something."""
EVERYDAY = 5.7
FAMILIAR = 3.8
UNHEARD_OF = 2.0
"""What a word counts as in a language that is not known to have it."""
MAX_NAME = 5.0
MIN_LANGUAGES_OF_A_NAME = 5
MIN_UNMISTAKABLE_LETTERS = 5
REACH = 30
"""How many characters on each side of a match tell the line's language."""
_UNSPACED = re.compile(f"[{UNSPACED}]")
_HIRAGANA = re.compile(f"[{HIRAGANA}]")
_KANA = re.compile(f"[{HIRAGANA}{KATAKANA}]+")
_LOOSE_JAMO = re.compile(f" [{JAMO}]{{2}}")
_GAP = re.compile(r"""[,.;:!?…"”»)]*\s[\s,.;:!?"“«(¿¡–—-]*|(?<=\w)'(?=\w)""")
_CHINESE_PAUSE = re.compile("[,;:!?。、] ?")
_PAUSE = re.compile(r"[,.;:!?] ")
_WORD = re.compile(r"[^\W\d_]+")
_TRIPLE = re.compile(r"(.)\1\1")
_AFTER_APOSTROPHE = re.compile(r"(?<=\w['’])")
_BEFORE_APOSTROPHE = re.compile(r"['’](?!s\b)\w")
_ACCENT = re.compile("[\u0300-\u036f]")
_DIGIT = re.compile(r"\d")
_CODE = re.compile(r"[a-zA-Z]\d{2,3}|[a-zA-Z]{2}\d{3}")
_LINK = re.compile(r"://|[?&][\w-]+=|\w\.[a-z]{2,}/")
_SERIAL = re.compile(r"\d[a-zA-Z]*[-_]|[-_][a-zA-Z]*\d")


def is_ordinary(entry: Entry, text: str, start: int, end: int, effort: Effort) -> bool:
    """Whether `text[start:end]`, which looks like `entry`, is rather other words or a part of them."""
    seen = _as_meant(entry, text[start:end])
    if seen != entry.spelling:
        effort.spend(1.5)
        if _is_another_word(entry, seen) or _is_prose(entry, seen, text, start, end, effort):
            return True
        if not seen.isascii() and _could_be_a_rare_word(entry, seen, text, start, end):
            return True
        if _DIGIT.search(seen) and _is_a_code(text, start, end):
            return True
    return not seen.isascii() and lies_in_a_word(entry, text, start, end, effort)


def _as_meant(entry: Entry, written: str) -> str:
    """Its spelling. In Turkish, `I` is the capital of the letter without a dot."""
    seen = spelled(written)
    if "I" in written:
        turkish = spelled(written.replace("I", "ı"))
        if turkish == entry.spelling or frequency(turkish) > frequency(seen):
            return turkish
    return seen


def _is_another_word(entry: Entry, seen: str) -> bool:
    listed = entry.spelling
    if _TRIPLE.search(seen) or not (uses := uses_of(seen)):
        return False
    # Russian mostly leaves out these dots, and it is still the same word.
    if seen in ("".join(filter(str.isprintable, listed)), listed.replace("ё", "е")):
        return False
    own, most = uses_of(listed), max(uses.values())
    if letters_of(seen) == letters_of(listed) and len(seen) < len(listed):
        return most >= FAMILIAR  # "therapist" is not "the rapist", but "blowjob" is "blow job"
    if _KANA.fullmatch(seen) and seen.translate(BARE) == entry.bare:
        # Either kind of kana spells the same word, unless the everyday kind spells a far commoner one.
        return bool(_HIRAGANA.match(seen)) and most > max(own.values(), default=FAMILIAR) + 0.5
    if seen == entry.bare and len(seen) >= MIN_UNMISTAKABLE_LETTERS:
        # "cabron" is known only as a hasty "cabrón".
        return any(level >= own.get(language, 0) for language, level in uses.items())
    return True


def _could_be_a_rare_word(entry: Entry, seen: str, text: str, start: int, end: int) -> bool:
    """For a spelling that no language is known to use, and that has no sign of a disguise."""
    if not seen.isalpha() or len(seen) != len(entry.spelling) or len(scripts := _scripts_of(seen)) > 1:
        return False
    if scripts != _scripts_of(entry.spelling) and entry.spelling.isascii():
        # A Russian word among Russian words is no English one, whatever its letters look like.
        return scripts <= _scripts_of(spelled(text[max(0, start - 3) : start] + text[end : end + 3]))
    # Where accents tell short words apart, another accent makes another word.
    accents, listed = (
        set(_ACCENT.findall(unicodedata.normalize("NFD", each))) for each in (seen, entry.spelling)
    )
    return len(seen) < MIN_UNMISTAKABLE_LETTERS and bool(accents - listed and listed - accents)


def _scripts_of(text: str) -> set[str]:
    return {unicodedata.name(letter, "").partition(" ")[0] for letter in set(text) if letter.isalpha()}


def _is_prose(entry: Entry, seen: str, text: str, start: int, end: int, effort: Effort) -> bool:
    """Whether it is several ordinary words, with the gaps that writing puts between them."""
    if _UNSPACED.match(seen):
        anywhere = entry.open_start and entry.open_end
        return not anywhere and _is_two_clauses(seen, text, end)
    pieces, listed = _GAP.split(seen), _GAP.split(entry.spelling)
    if len(pieces) == 1 or (pieces == listed and not _PAUSE.search(seen)):
        return False
    if len(pieces) > 2 and all(len(piece) == 1 for piece in pieces):
        return False  # "s c a m"
    if len(pieces) > len(listed) and _ends_in_part_of_a_word(text, start, end):
        return True
    effort.spend(len(pieces))
    if len(pieces) == len(listed):
        languages = _languages_of(pieces, strictly=False)
    else:
        languages = _languages_of(pieces, strictly=True) | _languages_of_short(entry, pieces)
    if not languages:
        return False
    own = uses_of(entry.spelling)
    if own and max(own, key=own.__getitem__) in languages:
        return True
    effort.spend(8)
    around = _WORD.findall(spelled(text[max(0, start - REACH) : end + REACH]))
    return not languages.isdisjoint(_likeliest_languages(listed + around))


def _is_two_clauses(seen: str, text: str, end: int) -> bool:
    """In these scripts a space says little, and nearly every single character is a word."""
    if _LOOSE_JAMO.match(text, end - 2):
        return text[end - 3 : end - 2] >= "\uac00"  # "바 ㄹ" in "시바 ㄹㅇ"
    pieces = _CHINESE_PAUSE.split(seen)
    return len(pieces) > 1 and all(len(piece) > 1 and uses_of(piece) for piece in pieces)


def _ends_in_part_of_a_word(text: str, start: int, end: int) -> bool:
    """As "s ex" does in "Bob's ex"."""
    return bool(_AFTER_APOSTROPHE.match(text, start) or _BEFORE_APOSTROPHE.match(text, end))


def _languages_of(pieces: list[str], *, strictly: bool) -> set[str]:
    """Those in which each piece is a word."""
    found = []
    for piece in pieces:
        least = LEAST_FREQUENCY.get(len(unicodedata.normalize("NFD", piece)), 0) * strictly
        found.append({language for language, level in uses_of(piece).items() if level >= least})
    return set.intersection(*found)


def _languages_of_short(entry: Entry, pieces: list[str]) -> set[str]:
    """Three letters meet by chance so often that one everyday word among them is enough: "t it"."""
    if len(entry.bare) > 3 or not all(map(str.isalpha, pieces)):
        return set()
    words = (piece for piece in pieces if len(piece) > 1 or piece in "aiueoy")
    return {language for word in words for language, level in uses_of(word).items() if level >= EVERYDAY}


def _likeliest_languages(words: list[str]) -> set[str]:
    scores: dict[str, float] = {}
    for word in words:
        for language, level in uses_of(word).items():
            scores[language] = scores.get(language, 0) + level - UNHEARD_OF
    best = max(scores.values(), default=0)
    return {language for language, score in scores.items() if score >= best - 1}


def _is_a_code(text: str, start: int, end: int) -> bool:
    """Whether its digits belong to a link, a serial number or a model's name, and so are not leet."""
    before, after = text[max(0, start - 200) : start], text[end : end + 200]
    head, tail = before.rpartition(" ")[2], after.partition(" ")[0]
    if _LINK.search(head):
        return True
    if not _CODE.fullmatch(text, start, end):
        return False
    if _SERIAL.search(head) or _SERIAL.search(tail):
        return True
    if text[start].isupper() and any(map(str.islower, before[-REACH:] + after[:REACH])):
        return True
    return _is_a_name(spelled("".join(before.split()[-1:])))


def _is_a_name(word: str) -> bool:
    """A brand, unlike a word that was borrowed, is about as common in many languages."""
    levels = sorted(uses_of(word).values(), reverse=True)
    many = MIN_LANGUAGES_OF_A_NAME
    return len(levels) >= many and levels[0] < min(MAX_NAME, levels[many - 1] + 0.75)
