"""The type that suits some values, for files and plugins that declare none."""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from .values import MAX_WHOLE, STRINGS, Type, to_stored

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")


def infer_type(values: Sequence[Any]) -> Type:
    """From JSON values, none of them null."""
    kinds = set(map(type, values))
    if kinds == {bool}:
        return "boolean"
    if kinds and kinds <= {int, float}:
        return "keyword" if any(type(each) is int and abs(each) > MAX_WHOLE for each in values) else "number"
    if kinds != {str}:
        return "text"
    return "date" if all(map(_is_date, values)) else "text"


def fit(type_: Type, value: Any) -> Any:
    """A list, an object or any other value in a field of strings is kept as its JSON."""
    if type_ in STRINGS and not (value is None or isinstance(value, str)):
        return msgspec.json.encode(value).decode()
    return value


def _is_date(text: str) -> bool:
    try:
        return bool(_ISO_DATE.fullmatch(text)) and to_stored("date", text) is not None
    except ValueError:
        return False
