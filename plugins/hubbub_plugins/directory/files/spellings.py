"""Numbers, dates and booleans as spreadsheets write them. Each reader gives None for what is not its kind."""

import re
import unicodedata
from datetime import datetime, timedelta
from decimal import Decimal

from dateutil import parser

CURRENCIES = "$€£¥₩₽₹"
_NOTHING = {"", "-", "n/a", "#n/a", "na", "nan", "null", "none", "\\n"}
_TRUTHS = {
    **dict.fromkeys(["true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar", "истина"], True),
    **dict.fromkeys(["false", "falsch", "faux", "falso", "onwaar", "ложь"], False),
}
_ANSWERS = {
    **dict.fromkeys(["yes", "y", "t", "1", "是"], True),
    **dict.fromkeys(["no", "n", "f", "0", "否"], False),
}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=\{mark}?\d)(0|[1-9]\d{{0,39}}|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}}){{1,12}})?"
        rf"(\{mark}\d+)?([eE][+-]?\d{{1,2}})?",
        re.ASCII,
    )
    for mark, group in (".,", ",.")
}
_CURRENCY = re.compile(rf"(?<!\d)[{CURRENCIES}] *| ?[{CURRENCIES}]$")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(?:(?:T|,? )\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?))?)?"
_PLAIN_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[ -]{_MONTH}[ -]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}){_TIME}",
    re.IGNORECASE,
)
_EITHER_DATE = re.compile(rf"(\d\d?)[-/.](\d\d?)(?:[-/.]\d{{4}}|/\d\d){_TIME}", re.IGNORECASE)
_SERIAL = re.compile(r"[1-7]\d{4}(?:[.,]\d+)?", re.ASCII)
_SERIAL_ZERO = datetime(1899, 12, 30)


def is_nothing(text: str) -> bool:
    return text.lower() in _NOTHING


def read_boolean(text: str, *, expected: bool) -> bool | None:
    """`1` or `no` is a boolean only where one is expected."""
    return _TRUTHS.get(text.lower(), _ANSWERS.get(text.lower()) if expected else None)


def read_number(text: str, decimal: str) -> float | None:
    """A leading zero makes it a code, and no number."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("−", "-")
    text = _CURRENCY.sub("", text)
    if text.endswith("%"):
        hundredths = read_number(text.rstrip("% "), decimal)
        return hundredths and float(Decimal(str(hundredths)) / 100)
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    if not (match := _NUMBERS[decimal].fullmatch(text)):
        return None
    whole, fraction, exponent = match.groups("")
    digits = "-" * text.startswith("-") + (whole if whole.isdigit() else re.sub(r"\D", "", whole))
    return float(f"{digits}.{fraction[1:]}{exponent}") if fraction or exponent else int(digits)


def is_rounded(text: str) -> bool:
    """Whether it is like 1.23457E+11, which a spreadsheet makes of a long number."""
    match = re.fullmatch(r"\d(?:[.,](\d+))?E\+(\d\d)", text)
    return bool(match and len(match[1] or "") < int(match[2]))


def read_date(text: str, day_first: bool) -> str | None:
    """As ISO 8601."""
    if not text.isascii():
        text = re.sub("[年月]", "-", unicodedata.normalize("NFKC", text)).replace("日", "")
    try:
        if either := _EITHER_DATE.fullmatch(text):
            # Left to itself, dateutil swaps day and month when they do not fit.
            return (
                parser.parse(text, dayfirst=day_first).isoformat()
                if int(either[1 + day_first]) <= 12
                else None
            )
        return _parse(text).isoformat() if _PLAIN_DATE.fullmatch(text) else None
    except (ValueError, OverflowError):
        return None


def read_serial(text: str) -> str | None:
    """A spreadsheet's count of days, as ISO 8601. It has five digits, so that no year is taken for one."""
    if not _SERIAL.fullmatch(text):
        return None
    return (_SERIAL_ZERO + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))).isoformat()


def _parse(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)  # fifty times as quick
    except ValueError:
        return parser.parse(text)
