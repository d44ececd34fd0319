"""Tells which encoding a user's bytes are in."""

import codecs
import io
import re
from contextlib import suppress
from itertools import islice

CANDIDATES = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp874", "cp932", "gb18030", "cp949", "cp950", *(f"cp{page}" for page in range(1250, 1259))),
]
"""Unicode, and the code pages in which Windows saves text."""
# Short of any of these, chardet's guess is often wrong, and a wrong guess garbles a whole file unnoticed.
MIN_BYTES = 5
MIN_CONFIDENCE = 0.02
MIN_LEAD = 1.2
SAMPLE_WORDS = 5000
MAX_CHANCE_BYTES = 32

_WORD = re.compile(rb"[0-9@-\xff]+")
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["']([\w.:-]+)""")
# Text that is said to be in one of these goes beyond it, so browsers read the larger set too.
_MEANT = {"gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932", "euc_kr": "cp949", "big5": "cp950"}


def find_encoding(content: bytes, stated: str | None = None) -> str:
    """Returns the codec to read `content` with. Unless it is plainly Unicode, a `stated` one is believed.

    When there is too little to tell by, the answer is UTF-8, in which the content then fails to decode.
    """
    stated = stated and codec_named(stated)
    if b"\0" not in content and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        with suppress(UnicodeError):
            text = content.decode()
            return stated if stated and _fits_as_well(content, stated, text) else "utf-8-sig"
        # Ids, dates and English headings say nothing of the encoding, and would drown the words that do.
        words = (word[0] for word in _WORD.finditer(content) if not word[0].isascii())
        content = b"\n".join(islice(words, SAMPLE_WORDS)) + b"\n"
    guess = _guess(content)
    return guess if guess and guess.startswith("utf") else stated or guess or "utf-8-sig"


def _fits_as_well(content: bytes, stated: str, as_utf8: str) -> bool:
    """A few characters of a double-byte code page can be as many of UTF-8 by chance."""
    if content.isascii():
        return True
    with suppress(UnicodeError):
        return len(content) <= MAX_CHANCE_BYTES and len(content.decode(stated)) == len(as_utf8)
    return False


def _guess(sample: bytes) -> str | None:
    import chardet  # few files need it, and every node loads this module

    guesses = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=CANDIDATES,
        compat_names=False,
        no_match_encoding=None,
    )
    readings = [(sample.decode(name, "replace"), each) for each in guesses if (name := each["encoding"])]
    if not readings:
        return None
    text, best = readings[0]
    # A stray zero byte can make any file look like UTF-16 with no byte order mark.
    if best["encoding"] in ("utf-16-le", "utf-16-be") and b"\n" in sample and "\n" not in text:
        return None
    rival = max((each["confidence"] for other, each in readings if other != text), default=0)
    is_clear = best["confidence"] >= max(MIN_CONFIDENCE, MIN_LEAD * rival)
    is_enough = sum(byte > 127 for byte in sample) >= MIN_BYTES or str(best["encoding"]).startswith("utf")
    return best["encoding"] if is_clear and is_enough else None


def codec_named(name: str) -> str:
    """Returns the codec that is meant by a name such as `GB2312`. Raises LookupError."""
    # Python knows only some of the code pages by the names that Windows gives them.
    name = re.sub("(?i)^windows-?", "cp", name)
    try:
        io.TextIOWrapper(io.BytesIO(), name)  # it refuses what is no text encoding, such as zlib
    except (LookupError, ValueError):
        raise LookupError(f"{name:.40} is no known encoding") from None
    codec = codecs.lookup(name).name
    return _MEANT.get(codec, codec)


def xml_encoding(head: bytes) -> str | None:
    """Returns the name in an XML declaration, for expat reads no East Asian encoding by itself."""
    name = declared[1].decode().lower() if (declared := _DECLARED.match(head)) else None
    # A declaration that can be read as ASCII is not in UTF-16.
    return "utf-8" if name == "utf-16" else name
