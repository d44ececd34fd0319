"""The five types. An engine holds a date as Unix milliseconds, and a boolean as 0 or 1."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

Type = Literal["text", "keyword", "number", "date", "boolean"]
Value = str | float | None

STRINGS = ("text", "keyword")
MAX_STRING_BYTES = 32_000  # Lucene's longest term is 32,766
MAX_WHOLE = 2**53
MAX_MAGNITUDE = 1e100  # so that no sum overflows

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_DATES = range(-62_135_596_800_000, 253_402_300_800_000)  # the years 1 to 9999
_EXPECTED = {
    "text": "a string",
    "keyword": "a string",
    "number": "a number",
    "date": "an ISO 8601 date or Unix milliseconds",
    "boolean": "true or false",
}


def to_stored(type_: Type, given: Any) -> Value:
    """From JSON. Raises ValueError with the cause."""
    kind = type(given)
    if given is None:
        return None
    if type_ == "number" and kind in (int, float):
        return _number(given)
    if type_ in STRINGS and kind is str:
        return _string(given)
    if type_ == "boolean" and kind is bool:
        return int(given)
    if type_ == "date" and (stamp := _milliseconds(given)) is not None and stamp in _DATES:
        return stamp
    raise ValueError(f"{given!r:.60} is not {_EXPECTED[type_]}")


def to_shown(type_: Type, stored: Any) -> Any:
    """To JSON."""
    if stored is None or type_ in STRINGS:
        return stored
    if type_ == "boolean":
        return bool(stored)
    if type_ == "date":
        moment = _EPOCH + int(stored) * _MILLISECOND
        return moment.isoformat(timespec="milliseconds").replace(".000", "").replace("+00:00", "Z")
    return int(stored) if stored % 1 == 0 and abs(stored) <= MAX_WHOLE else stored


def _number(given: float) -> float:
    if isinstance(given, int) and abs(given) > MAX_WHOLE:
        raise ValueError(f"{given!r:.60} is past 2^53, and would lose digits; use a keyword")
    if not abs(given) <= MAX_MAGNITUDE:
        raise ValueError(f"{given} is out of range")
    return given or 0  # Lucene tells -0.0 from 0.0


def _string(given: str) -> str:
    if "\0" in given:
        raise ValueError("a string cannot hold a zero byte")
    if len(given.encode()) > MAX_STRING_BYTES:
        raise ValueError(f"a string has at most {MAX_STRING_BYTES:,} bytes")
    return given


def _milliseconds(given: Any) -> int | None:
    if type(given) is int:
        return given
    try:
        moment = datetime.fromisoformat(given)
    except (TypeError, ValueError):
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MILLISECOND
