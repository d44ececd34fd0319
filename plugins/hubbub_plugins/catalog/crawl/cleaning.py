"""From the text on a page to a field's value."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import re2

from ..match.titles import parse_title
from ..records import LISTS, MAX_DESCRIPTION, MAX_ITEMS, MAX_TEXT, NUMBERS, STATISTICS
from .sites import Rule, parse_url

_SCALES = {
    "k": 1e3,
    "千": 1e3,
    "w": 1e4,
    "万": 1e4,
    "萬": 1e4,
    "m": 1e6,
    "million": 1e6,
    "亿": 1e8,
    "億": 1e8,
    "b": 1e9,
    "billion": 1e9,
}
_AMOUNT = re.compile(
    r"(\d{1,3}(?:[,. ]\d{3}){1,4}(?!\d)|\d{1,15})(?:[.,](\d{1,2}))? ?"
    f"([千万萬亿億]|(?:{'|'.join(_SCALES)})\\b)?"
)
_CLOCK = re.compile(r"(?:(\d{1,3}):)?(\d{1,3}):(\d\d)")
_SPAN = re.compile(r"(\d{1,7}(?:\.\d+)?) ?(小时|[dhms时分秒]?)")
_SECONDS = {"d": 86_400, "h": 3600, "小时": 3600, "时": 3600, "m": 60, "分": 60}


def clean(texts: Iterable[str], rule: Rule) -> list[str]:
    values: list[str] = []
    for text in texts:
        text = " ".join(text[:MAX_DESCRIPTION].encode(errors="ignore").decode().split())
        for pattern in rule.remove:
            text = re2.sub(pattern, "", text)
        if rule.pattern:
            found = re2.search(rule.pattern, text)
            text = next(filter(None, found.groups()), found.group()) if found else ""
        # What a group in the pattern captures is not an item.
        pieces = re2.split(rule.split, text)[:: re2.compile(rule.split).groups + 1] if rule.split else [text]
        values += (rule.replace.get(piece, piece) for piece in map(str.strip, pieces))
    return list(dict.fromkeys(filter(None, values)))


def convert(name: str, values: list[str], page: str) -> Any:
    """Raises ValueError if a number is wanted and there is none."""
    if name in LISTS:
        return [value[:MAX_TEXT] for value in values[:MAX_ITEMS]]
    if name in ("image", "uploader_url"):
        with suppress(ValueError):
            return str(parse_url(values[0], page))[:MAX_TEXT]
        return None  # such as a placeholder in a `data:` URL
    if name == "description":
        return values[0]
    if name not in NUMBERS + STATISTICS:
        return (" / ".join(values) if name in ("region", "language") else values[0])[:MAX_TEXT]
    reader = {"year": _year, "season": _season, "seconds": _seconds, "rating": _rating}.get(name, _amount)
    for value in values:
        number = reader(unicodedata.normalize("NFKC", value[:200]).lower())
        if number is not None and number <= (1e15 if name in STATISTICS else 1e9):
            return number
    raise ValueError(f"{values[0][:50]!r} is not a number for {name}")


def _year(text: str) -> int | None:
    found = re.search(r"(?<!\d)((?:18|19|20)\d\d)(?:\d{4})?(?!\d)", text)
    return int(found[1]) if found else None


def _season(text: str) -> int | None:
    title = parse_title(f"title {text}")
    return title.season or title.number or _amount(text)


def _seconds(text: str) -> int | None:
    if clock := _CLOCK.search(text):
        return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + int(clock[3])
    spans = _SPAN.findall(text)
    return round(sum(float(amount) * _SECONDS.get(unit, 1) for amount, unit in spans)) if spans else None


def _rating(text: str) -> float | None:
    found = re.search(r"\d+(?:[.,]\d+)?", text)
    return float(found[0].replace(",", ".")) if found else None


def _amount(text: str) -> int | None:
    """Counts are whole, so "1.234" is over a thousand, while "1.2K" has a fraction."""
    if not (found := _AMOUNT.search(text)):
        return None
    whole = re.sub(r"\D", "", found[1])
    return round(float(f"{whole}.{found[2] or 0}") * _SCALES.get(found[3], 1))
