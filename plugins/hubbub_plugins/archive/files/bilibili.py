"""Bilibili's XML: `<d p="time,mode,size,colour,sent,pool,sender,row">text</d>`, in an `<i>`."""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any
from xml.parsers import expat

from ..lines import LATEST, MAX_LINE_BYTES, Line, is_user_id
from ..looks import SPECIAL, WHITE, read_color, read_mode, read_time
from .common import TOO_LONG, UNFINISHED, UNKNOWN_USER, BadLine, Found, milliseconds_of
from .mending import FORBIDDEN, REPAIRABLE, mended

HEAD = '<?xml version="1.0" encoding="UTF-8"?>\n<i>\n'
TAIL = "</i>\n"
MAX_DEPTH = 32
OWN_ID = "hubbub_id"
"""On a line that was not imported from XML, so that importing its export doubles nothing."""

_MODES = {"1": "scroll", "2": "scroll", "3": "scroll", "4": "bottom", "5": "top", "6": "ltr"}
_NUMBERS = {"bottom": 4, "top": 5, "ltr": 6, SPECIAL: 7}
_PAID = {"gift": "gift", "sc": "super chat", "guard": "membership"}
_NAME = re.compile(r"(xml:)?[A-Za-z_][\w.-]*", re.ASCII)
_ID = re.compile(r"[\w-]{1,128}")
_CUT_SHORT = (
    expat.errors.XML_ERROR_NO_ELEMENTS,
    expat.errors.XML_ERROR_UNCLOSED_TOKEN,
    expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
)
_IN_TEXT = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_IN_ATTRIBUTE = _IN_TEXT | str.maketrans({'"': "&quot;", "\n": "&#10;", "\t": "&#9;"})


class XmlReader:
    """Counts in `left_out` the things that are not comments."""

    def __init__(self, left_out: Counter[str], *, repair: bool) -> None:
        self._left_out = left_out
        self._repair = repair
        self._found: list[Found] = []
        self._open: list[str] = []
        self._comment: Found | None = None
        self._text: list[str] = []
        self._settled = 0
        """The byte from which the parser or this reader holds on to the file."""
        self._parser = parser = expat.ParserCreate("utf-8", intern=None)
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self._check_doctype
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end

    def read(self, chunks: Iterable[str]) -> Iterator[Found]:
        fed = 0
        for chunk in mended(chunks, repair=self._repair):
            data = chunk.encode()
            self._parse(data, fed)
            if (fed := fed + len(data)) - self._settled > MAX_LINE_BYTES:
                raise self._fault(TOO_LONG)
            yield from self._found
            self._found.clear()
        self._parse(b"", fed)
        yield from self._found

    def _parse(self, data: bytes, fed: int) -> None:
        try:
            self._parser.Parse(data, not data)
        except expat.ExpatError as error:
            problem = f"broken XML at column {error.offset + 1}: {expat.ErrorString(error.code)}"
            culprit = data[max(0, self._parser.ErrorByteIndex - fed) :][:16].decode(errors="ignore")
            if self._open and expat.errors.messages[error.code] in _CUT_SHORT:
                if self._repair:
                    if self._comment or error.code != expat.errors.codes[_CUT_SHORT[0]]:
                        self._left_out[UNFINISHED] += 1
                    return
                problem = f"the file ends inside <{self._open[-1][:40]}>; --repair takes its whole comments"
            elif REPAIRABLE.match(culprit):
                problem = "XML does not allow this character; --repair replaces it"
            elif self._open and not self._repair:
                problem += "; --repair mends a bare `&` or `<`"
            raise BadLine(error.lineno, problem) from None

    def _fault(self, problem: str) -> BadLine:
        return BadLine(self._parser.CurrentLineNumber, problem)

    def _check_doctype(self, _name: str, system: str | None, _public: str | None, has_subset: bool) -> None:
        if system or has_subset:
            raise self._fault(
                "a DOCTYPE that can declare entities is refused, as they could expand without end"
            )

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        if not self._open and name != "i":
            raise self._fault(
                f"this is not a Bilibili comment file, which starts with <i> and not <{name[:40]}>"
            )
        if self._comment:
            raise self._fault("a tag inside a comment: </d> is missing, or `<` should be `&lt;`")
        if len(self._open) == MAX_DEPTH:
            raise self._fault(f"elements are nested more than {MAX_DEPTH} deep")
        self._open.append(name)
        self._settled = self._parser.CurrentByteIndex
        if name == "d":
            try:
                self._comment = _found(attributes)
            except ValueError as error:
                raise self._fault(str(error)) from None
            self._parser.CharacterDataHandler = self._text.append
        elif name in _PAID:
            self._left_out[_PAID[name]] += 1

    def _end(self, _name: str) -> None:
        self._open.pop()
        self._settled = self._parser.CurrentByteIndex
        if self._comment:
            self._parser.CharacterDataHandler = None
            self._comment.line.text = "".join(self._text)
            self._found.append(self._comment)
            self._comment = None
            self._text.clear()


def _found(attributes: dict[str, str]) -> Found:
    """Makes a comment, which has no text yet."""
    fields = attributes.get("p", "").split(",")
    data = _data(fields)
    sent, _, sender, row = (field.strip() for field in [*fields, "", "", "", ""][4:8])
    at = int(sent) if sent.isdecimal() and len(sent) < len(str(LATEST)) else 0
    # Recorders write `uid`, which is 0 unless they were signed in.
    user = next(
        (each for each in (attributes.get("uid", ""), sender) if each != "0" and is_user_id(each)),
        UNKNOWN_USER,
    )
    line = Line(
        id=attributes.get(OWN_ID, ""),
        at=milliseconds_of(at),
        user=user,
        name=attributes.get("user") or user,
        text="",
        data=data,
        bilibili=attributes,
    )
    # The ninth field is a rating, which changes from one download to the next.
    return Found(line, None if _ID.fullmatch(line.id) else [fields[1:3], row])


def _data(fields: list[str]) -> dict[str, Any]:
    if len(fields) < 4:
        raise ValueError("a comment's `p` needs at least a time, mode, size and colour")
    try:
        time = read_time(float(fields[0]))
    except ValueError:
        time = None
    if time is None:
        raise ValueError(f"{fields[0][:40]!r} is no time in seconds")
    try:
        color: int | None = int(fields[3]) & WHITE  # some have an alpha byte, or a sign because of it
    except ValueError:
        color = read_color(fields[3].strip())
    mode = _MODES.get(fields[1].strip(), SPECIAL)
    return {"time": time, "mode": mode, "color": f"#{WHITE if color is None else color:06x}"}


def write_comment(line: Line, origin: int) -> str:
    """An imported comment gets back its own attributes, unless its `data` was edited since."""
    attributes = (
        line.bilibili if line.bilibili and _agrees(line.bilibili, line) else _attributes(line, origin)
    )
    written = " ".join(f'{name}="{value.translate(_IN_ATTRIBUTE)}"' for name, value in attributes.items())
    return FORBIDDEN.sub("\ufffd", f"<d {written}>{line.text.translate(_IN_TEXT)}</d>\n")


def _agrees(attributes: dict[str, str], line: Line) -> bool:
    try:
        return _data(attributes.get("p", "").split(",")) == line.data and all(
            map(_NAME.fullmatch, attributes)
        )
    except ValueError:
        return False


def _attributes(line: Line, origin: int) -> dict[str, str]:
    mode, color = line.value("mode"), read_color(line.value("color"))
    fields = (
        f"{Decimal(repr(line.offset(origin))):f}",
        mode if mode in (8, 9) else _NUMBERS.get(read_mode(mode) or "", 1),
        25,
        WHITE if color is None else color,
        line.at // 1000,
        0,
        f"{zlib.crc32(line.user.encode()):08x}",
        zlib.crc32(line.id.encode()) << 20 | line.at & 0xFFFFF,
    )
    return {"p": ",".join(map(str, fields)), "uid": line.user, "user": line.name, OWN_ID: line.id}
