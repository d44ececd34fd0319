"""Makes well-formed XML of what real files hold, with every line where it was."""

import re
from collections.abc import Iterable, Iterator

FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_HIGH = r"&#(xd[89ab][0-9a-f]{2}|5529[6-9]|55[3-9]\d\d|56[0-2]\d\d|563[01]\d);"
_LOW = r"&#(xd[c-f][0-9a-f]{2}|563[2-9]\d|56[4-9]\d\d|57[0-2]\d\d|573[0-3]\d|5734[0-3]);"
_CONTROL = r"&#0*(?:[0-8]|1[124-9]|2[0-9]|3[01]);|&#x0*(?:[0-8bcef]|1[0-9a-f]);"
REPAIRABLE = re.compile(f"{FORBIDDEN.pattern}|{_CONTROL}|{_HIGH}|{_LOW}", re.I | re.A)
_PAIR = re.compile(_HIGH + _LOW, re.I | re.A)
_UNFINISHED = re.compile(rf"(?:{_HIGH})?(?:&#?\w*)?\Z", re.I | re.A)
_LATE_DECLARATION = re.compile(r"\A(\s+)(<\?xml\s[^>]*>)")


def mended(chunks: Iterable[str], *, repair: bool) -> Iterator[str]:
    """Only `repair` may lose anything."""
    for number, chunk in enumerate(_with_whole_references(chunks)):
        text = _PAIR.sub(_join, chunk if number else _LATE_DECLARATION.sub(r"\2\1", chunk))
        if text:
            yield REPAIRABLE.sub("\ufffd", text) if repair else text


def _with_whole_references(chunks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        text = rest + chunk
        unfinished = _UNFINISHED.search(text, max(0, len(text) - 24))
        rest = unfinished[0] if unfinished else ""
        yield text.removesuffix(rest)
    yield rest


def _join(pair: re.Match[str]) -> str:
    """Programs that count in UTF-16 write an emoji as two references."""
    units = (int(unit[1:], 16) if unit[0] in "xX" else int(unit) for unit in pair.groups())
    return b"".join(unit.to_bytes(2) for unit in units).decode("utf-16-be")
