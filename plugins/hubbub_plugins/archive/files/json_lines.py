"""JSON Lines: chat events as an export has them, or flat objects with `text`, `time`, `mode` and `color`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import msgspec

from hubbub.kit import json_line, read_json_lines

from ..lines import MAX_LINE_BYTES, Line
from ..looks import read_color, read_mode, read_time, unquoted
from .common import TOO_LONG, UNFINISHED, UNKNOWN_USER, BadLine, Found, milliseconds_of

MAX_DEPTH = 32
_LOOKS = {"time": read_time, "mode": read_mode, "color": read_color}
_OTHER_NAMES = {"author": "user", "colour": "color", "type": "mode"}


def read_json_comments(chunks: Iterable[str], left_out: Counter[str], *, repair: bool) -> Iterator[Found]:
    for number, fields in read_json_lines(_lines(chunks, left_out, repair), _refuse):
        try:
            if fields.get("kind") in ("notice", "delete", "decision", "custom"):
                left_out["other event"] += 1
            else:
                yield _found(fields)
        except (msgspec.ValidationError, RecursionError) as error:
            raise BadLine(number, str(error)[:200].replace("$.", "")) from None


def _refuse(number: int, problem: str) -> NoReturn:
    raise BadLine(number, f"expected Bilibili's XML, or a JSON object on each line: {problem}")


def _lines(chunks: Iterable[str], left_out: Counter[str], repair: bool) -> Iterator[str]:
    number, rest = 1, ""
    for chunk in chunks:
        if number == 1 and (rest + chunk).lstrip().startswith("["):
            raise BadLine(number, "this is a JSON array; `jq -c '.[]'` puts one object on each line")
        *whole, rest = (rest + chunk).split("\n")
        yield from whole
        number += len(whole)
        if len(rest) > MAX_LINE_BYTES // 4 and len(rest.encode()) > MAX_LINE_BYTES:
            raise BadLine(number, TOO_LONG)
    if repair and rest.lstrip().startswith("{") and not _is_whole(rest):
        left_out[UNFINISHED] += 1
    else:
        yield rest


def _is_whole(line: str) -> bool:
    try:
        msgspec.json.decode(line)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def _found(given: dict[str, Any]) -> Found:
    named = {key.strip().lower(): value for key, value in given.items() if value is not None}
    fields = {_OTHER_NAMES[key]: value for key, value in named.items() if key in _OTHER_NAMES} | named
    fields = unquoted(fields)
    if fields.get("at") == "":
        del fields["at"]
    # Another program's ids may repeat from file to file.
    own_id = fields.get("id") if fields.get("kind") == "chat" else None
    if not own_id:  # another program's fields of these names mean something else
        fields = {key: value for key, value in fields.items() if key not in ("roles", "profile")}
    user = fields.get("user")
    user = str(user) if type(user) is int else user or UNKNOWN_USER
    line = msgspec.convert(
        {"at": 0, "name": "" if own_id else user, **fields, "user": user, "id": own_id or "-"},
        Line,
        strict=False,
    )
    if looks := {key: _checked(key, fields[key]) for key in _LOOKS if key in fields}:
        line.data = looks | unquoted(line.data or {})
    else:
        line.data = line.data and unquoted(line.data)
    if not own_id:
        line.at = milliseconds_of(line.at)
    for name in ("data", "profile"):
        if _is_deeper(getattr(line, name), MAX_DEPTH):
            raise msgspec.ValidationError(f"`{name}` is nested more than {MAX_DEPTH} deep")
    return Found(line, None if own_id else [str(fields.get("id"))])


def _checked(key: str, value: object) -> object:
    if isinstance(value, str):
        value = value.strip()
    if key == "color" and type(value) is int:
        value &= 0xFFFFFF
    if _LOOKS[key](value) is None:
        raise msgspec.ValidationError(f"{repr(value)[:40]} is no `{key}`")
    return value


def _is_deeper(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_deeper(item, depth - 1) for item in items)


def write_json_line(line: Line) -> str:
    return json_line(line) + "\n"
