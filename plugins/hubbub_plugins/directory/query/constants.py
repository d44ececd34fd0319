"""Literals and bound values, and how they meet a field's type."""

import re
from typing import Any

from sqlglot import exp

from hubbub import Refusal

from ..model.layout import Field
from ..model.selection import Term
from ..model.values import Value, to_stored
from .syntax import unsupported

MAX_VALUES = 10_000
_NUMBER = re.compile(r"[+-]?([0-9]{1,40}(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_TRUTHS = {"true": 1, "false": 0}


def is_constant(node: Any) -> bool:
    return isinstance(node.unnest(), exp.Literal | exp.Boolean | exp.Null | exp.Placeholder | exp.Neg)


class Constants:
    def __init__(self, bound: list[Any]) -> None:
        self._bound = bound
        self._count = 0

    def given(self, node: Any) -> Any:
        """Gives the constant as JSON would have it."""
        match node := node.unnest():
            case exp.Null():
                return None
            case exp.Boolean():
                return node.this
            case exp.Placeholder():
                return self._bound[int(node.name.removeprefix("p"))]
            case exp.Literal() if node.is_string:
                return node.this
            case exp.Literal() if _NUMBER.fullmatch(node.this):
                return _number(node.this)
            case exp.Neg() if is_constant(node.this) and type(value := self.given(node.this)) in (int, float):
                return -value
        raise unsupported(node)

    def count(self, node: Any, clause: str) -> int:
        value = self.given(node)
        if type(value) is not int or value < 0:
            raise Refusal("bad_sql", f"{clause} takes a whole number, from 0 up")
        return value

    def stored(self, term: Term, given: Any) -> Value:
        """Only conversions with one meaning are made: '12' is a number, but 12 is no string or date."""
        self._count += 1
        if self._count > MAX_VALUES:
            raise Refusal("too_complex", f"a query has at most {MAX_VALUES:,} values")
        type_ = term.type
        if type_ in ("number", "boolean"):
            type_ = "number"
            if isinstance(given, str):
                given = _number(given) if _NUMBER.fullmatch(given) else given
            if isinstance(given, bool) or term.type == "boolean":
                given = _TRUTHS.get(str(given).lower(), given)
        try:
            if type_ == "date" and isinstance(given, int):
                raise ValueError(f"write a date in quotes, as '2030-01-31', not as {given}")
            return to_stored(type_, given)
        except ValueError as error:
            name = f"`{term.name}`" if isinstance(term, Field) else term.function
            raise Refusal("bad_value", f"{name} is of type {term.type}: {error}") from None


def _number(text: str) -> float:
    return int(text) if text.lstrip("+-").isdigit() else float(text)
