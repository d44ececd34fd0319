"""What is left of a line without the things that a flooder varies."""

import re
import unicodedata

from hubbub import LATIN, Folding

MAX_SKELETON = 256
ANCHORS = 10
RUN = 5
_MIXER = 0x9E37
_ANCHOR = re.compile(rb"(?=([\x00-\x7f]..))", re.DOTALL)
_SMALL_LETTERS = bytes(range(256)).lower()
_NOT_LETTERS = bytes(code for code in range(128) if not chr(code).isalpha())
_FIRST_WIDE = 0x2E80
# :shortcode:, [doge], and names such as PogChamp and monkaS.
_EMOTE = re.compile(r":\w{2,40}:|\[\w{1,8}\]|(?<!\S)[A-Za-z][a-z]{2,12}[A-Z][A-Za-z]{0,12}(?!\S)")


def _bones(character: str) -> str:
    """A byte for a letter, and two for a Chinese or Japanese one, which says about twice as much."""
    bones = ""
    for letter in LATIN[ord(character)]:
        if unicodedata.category(letter)[0] not in "LM":
            continue
        code = ord(letter)
        bones += letter if letter.isascii() else chr(0x80 | code & 0x7F)
        if code >= _FIRST_WIDE:
            bones += chr(0x80 | code % 127)
    return bones


_BONES = Folding(_bones)


def skeleton_of(text: str) -> bytes:
    """Its first letters, folded. Digits, spaces, punctuation and emoji are gone."""
    if text.isascii():
        return text.encode().translate(_SMALL_LETTERS, _NOT_LETTERS)[:MAX_SKELETON]
    return text.translate(_BONES)[:MAX_SKELETON].encode("latin-1")


def anchors_of(skeleton: bytes) -> list[int]:
    """The smallest hashes of its short runs of letters. Near-duplicates are likely to share one."""
    # One multiplication mixes every byte with its neighbours: a rolling hash without a loop in Python.
    mixed = (int.from_bytes(skeleton) * _MIXER).to_bytes(len(skeleton) + 2)
    return list(map(int.from_bytes, sorted(_ANCHOR.findall(mixed))[:ANCHORS]))


def substance_of(text: str) -> int:
    """Its length in letters, without emotes, and counting what repeats once."""
    bare, emotes = _EMOTE.subn("", text)
    skeleton = skeleton_of(bare if emotes > 1 else text)  # one alone may be a name, such as YouTube
    runs = {skeleton[start : start + RUN] for start in range(len(skeleton) - RUN + 1)}
    return len(runs) + RUN - 1
