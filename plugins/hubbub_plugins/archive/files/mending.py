"""Makes well-formed XML of what real files hold, with every line where it was."""

import re
from collections.abc import Iterable, Iterator
from html.entities import html5

from ..lines import MAX_LINE_BYTES

PIECE = 1 << 16
FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_HIGH = r"&#(xd[89ab][0-9a-f]{2}|5529[6-9]|55[3-9]\d\d|56[0-2]\d\d|563[01]\d);"
_LOW = r"&#(xd[c-f][0-9a-f]{2}|563[2-9]\d|56[4-9]\d\d|57[0-2]\d\d|573[0-3]\d|5734[0-3]);"
_CONTROL = r"&#0*(?:[0-8]|1[124-9]|2[0-9]|3[01]);|&#x0*(?:[0-8bcef]|1[0-9a-f]);"
REPAIRABLE = re.compile(f"{FORBIDDEN.pattern}|{_CONTROL}|{_HIGH}|{_LOW}", re.I | re.A)
_PAIR = re.compile(_HIGH + _LOW, re.I | re.A)
_COMMENT = re.compile(r'(?<=<d\s)(?:"[^"\n]*"|[^">])*+>(?:(?!<d\s).)*?(?=</d>)', re.S)
_CDATA = r"<!\[CDATA\[.*?\]\]>"
_BRACKET = re.compile(rf"{_CDATA}|<|\]\]>", re.S)
_AMPERSAND = re.compile(rf"{_CDATA}|&(?!(?:amp|lt|gt|quot|apos|#[0-9]+|#x[0-9a-fA-F]+);)(\w+;)?", re.S)
_LATE_DECLARATION = re.compile(r"\A(\s+)(<\?xml\s[^>]*>)")


def mended(chunks: Iterable[str], *, repair: bool) -> Iterator[str]:
    """Only `repair` may lose anything."""
    for number, chunk in enumerate(_with_whole_comments(chunks)):
        text = _PAIR.sub(_join, chunk if number else _LATE_DECLARATION.sub(r"\2\1", chunk))
        text = _repaired(text) if repair else text
        # In small pieces again, so that the reader sees a comment grow too long.
        yield from (text[start : start + PIECE] for start in range(0, len(text), PIECE))


def _with_whole_comments(chunks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for chunk in chunks:
        text = rest + chunk
        whole, end, rest = text.rpartition("</d>")
        if not end and len(rest) > MAX_LINE_BYTES:
            whole, end, rest = text.rpartition(">") if ">" in text else (text, "", "")
        if whole or end:
            yield whole + end
    yield rest


def _repaired(text: str) -> str:
    """Recorders write what viewers typed without escaping it."""
    text = _AMPERSAND.sub(_escape_ampersand, text)
    text = _COMMENT.sub(lambda comment: _BRACKET.sub(_escape_bracket, comment[0]), text)
    return REPAIRABLE.sub("\ufffd", text)


def _escape_ampersand(found: re.Match[str]) -> str:
    if found[1] in html5:
        return "".join(f"&#{ord(character)};" for character in html5[found[1]])
    return found[0] if found[0].startswith("<") else f"&amp;{found[1] or ''}"


def _escape_bracket(found: re.Match[str]) -> str:
    return {"<": "&lt;", "]]>": "]]&gt;"}.get(found[0], found[0])


def _join(pair: re.Match[str]) -> str:
    """Programs that count in UTF-16 write an emoji as two references."""
    units = (int(unit[1:], 16) if unit[0] in "xX" else int(unit) for unit in pair.groups())
    return b"".join(unit.to_bytes(2) for unit in units).decode("utf-16-be")
