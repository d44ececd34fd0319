"""Gives a whole column one type and one spelling, or says which line is in doubt."""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from ..model.inference import fit, infer_type
from ..model.values import MAX_WHOLE, STRINGS, Type, to_stored
from .spellings import CURRENCIES, is_nothing, read_boolean, read_date, read_number, read_serial

CLEAN_SHARE = 0.8
"""With this share of numbers, say, the rest of a column is more likely a mistake than a sign of text."""
SAMPLE = 200
Reader = Callable[[str], Any]
LIKELY_YEARS = range(1990, 2045)
"""Numbers that would all be days of these years may be dates, whatever their heading."""
MANY_DAYS = 2
_FAILED_FORMULA = re.compile(r"#(DIV/0!|[A-Z]{3,8}!|NAME\?|#{2,})")
"""However many of these a column has, they say nothing of its type."""
_DATE_HEADING = re.compile(
    r"\b(dates?|datetime|timestamp|day|dob|birth\w*|born|since|until|joined|created|updated|modified|added"
    r"|published|released?|registered|expire[sd]|expiry|started|ended|seen|debut"
    r"|\w*datum|fecha|дата|tarih|ngày)\b|\b(at|on)$|日期|日付|날짜|[일日]$"
)
_AMOUNT_HEADING = re.compile(
    r"\b(id|code|zip|postcode|number|count|total|sum|average|avg|peak|amount|price|salary|revenue|score|points"
    r"|coins|fans|followers|subs|subscribers|viewers|views|likes|seconds|minutes|hours|per)\b|[数數]"
)


class Doubt(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class Column:
    def __init__(self, name: str, cells: dict[int, Any], *, from_table: bool) -> None:
        self.name = name
        self._cells = cells
        self._from_table = from_table
        self._texts = {
            line: cell for line, cell in cells.items() if type(cell) is str and not is_nothing(cell)
        }

    def infer(self) -> Type:
        typed = [cell for cell in self._cells.values() if not (cell is None or isinstance(cell, str))]
        texts = [text for text in self._texts.values() if not _FAILED_FORMULA.fullmatch(text)]
        if typed:
            type_ = infer_type(typed)
            return type_ if type_ in STRINGS or self._clean_share(type_, texts) == 1 else "text"
        if len(set(CURRENCIES) & set("".join(texts))) > 1:
            return "text"  # amounts in different currencies cannot be compared
        if self._from_table and self._has_date_serials():
            return "date"
        # JSON has booleans and numbers of its own.
        kinds: list[Type] = ["boolean", "number", "date"] if self._from_table else ["date"]
        for type_ in kinds:
            if texts and self._clean_share(type_, texts[:: 1 + len(texts) // SAMPLE]) >= CLEAN_SHARE:
                is_long = type_ == "number" and any(t.isdecimal() and int(t[:99]) > MAX_WHOLE for t in texts)
                is_code = type_ == "number" and any(t.isdecimal() and t[0] == "0" and t != "0" for t in texts)
                return "keyword" if is_long or is_code else type_
        return "text"

    def first_serial(self) -> tuple[int, str] | None:
        texts = self._texts.items() if self._from_table else ()
        return next(((line, text) for line, text in texts if read_serial(text)), None)

    def _has_date_serials(self) -> bool:
        """A spreadsheet saves a date that has lost its format as a count of days."""
        if not (first := self.first_serial()):
            return False
        days = {text: read_serial(text) for text in set(self._texts.values())}
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", self.name).lower()
        is_date, is_amount = _DATE_HEADING.search(words), _AMOUNT_HEADING.search(words)
        if others := [text for text, day in days.items() if not day]:
            has_mistakes = bool(is_date and not is_amount) and 1 - len(others) / len(days) >= CLEAN_SHARE
            return has_mistakes or self._clean_share("date", others[:SAMPLE]) == 1
        if bool(is_date) != bool(is_amount):
            return bool(is_date)
        is_recent = all(int(day[:4]) in LIKELY_YEARS for day in days.values() if day)
        if is_recent and len(days) >= MANY_DAYS:
            line, text = first
            choice = f"--type '{self.name}=number' or --type '{self.name}=date'"
            raise Doubt(line, f"{text} may be a spreadsheet's date, {days[text]!s:.10}; pass {choice}")
        return False

    def spellings(self, type_: Type) -> list[str]:
        """Those that fit the most cells: decimal marks, or orders of day and month."""
        texts = set(self._texts.values())
        if type_ == "number":
            texts = {text for text in texts if not text.isdecimal()}
        misses = {name: sum(read(text) is None for text in texts) for name, read in _readers(type_).items()}
        return [name for name, count in misses.items() if count == min(misses.values())]

    def first_ambiguous(self, type_: Type) -> tuple[int, str] | None:
        first, second = _readers(type_).values()
        return next(((line, text) for line, text in self._texts.items() if first(text) != second(text)), None)

    def convert(self, type_: Type, spelling: str) -> dict[int, Any]:
        """JSON values, by line."""
        read = None if type_ in STRINGS else cache(_readers(type_, expected=True)[spelling])
        values = {}
        for line, cell in self._cells.items():
            if read is None:
                value = cell or None if self._from_table else fit(type_, cell)
            elif line in self._texts:
                if (value := read(cell)) is None:
                    raise Doubt(
                        line, f"{cell!r:.60} is not a {type_}; mend it, or make the column's type text"
                    )
            else:
                value = None if isinstance(cell, str) else cell
            try:
                to_stored(type_, value)
            except ValueError as error:
                raise Doubt(line, str(error)) from None
            values[line] = value
        return values

    def _clean_share(self, type_: Type, texts: list[str]) -> float:
        readers = _readers(type_).values()
        return (
            sum(any(read(text) is not None for read in readers) for text in texts) / len(texts)
            if texts
            else 1
        )


def _readers(type_: Type, *, expected: bool = False) -> dict[str, Reader]:
    if type_ == "number":
        return {mark: partial(read_number, decimal=mark) for mark in ".,"}
    if type_ == "date":
        read = _read_date_or_serial if expected else read_date
        return {order: partial(read, day_first=order == "dmy") for order in ("mdy", "dmy")}
    return {"": partial(read_boolean, expected=expected)}


def _read_date_or_serial(text: str, day_first: bool) -> str | None:
    return read_date(text, day_first) or read_serial(text)
