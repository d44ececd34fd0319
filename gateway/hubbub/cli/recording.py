"""Reads recorded chat: plain lines, JSON Lines, or one JSON document such as the history route's."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import check_data, check_text
from hubbub_protocols.names import is_text

from ..api.classes import room_settings
from ..api.filters import Message
from ..config import Config
from ..host.replay import Line
from ..kit.files import TextFile, UnreadableFile, read_text_file

MAX_BYTES = 64 << 20
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xml")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_SPACE = re.compile(r"[\s\ufeff]*")
_Id = str | int | None


class _Record(msgspec.Struct):
    kind: str = "chat"
    text: str | int | None = None
    user: _Id = None
    name: _Id = None
    room: _Id = None
    roles: frozenset[str] | None = None
    address: str | None = None
    data: dict[str, Any] | None = None
    profile: Any = None
    at: float | str | None = None
    time: float | str | None = None
    timestamp: float | str | None = None


class Recording(NamedTuple):
    lines: list[Line]
    encoding: str
    format: str
    with_user: int
    with_time: int
    skipped: dict[str, int]


def read_recording(
    path: Path, form: str, room: str, rate: float, config: Config, encoding: str | None = None
) -> Recording:
    """A line without a user has one of its own, and one without a time follows the last at `rate`."""
    with suppress(OSError):
        if path.stat().st_size > MAX_BYTES:
            raise UnreadableFile(path, f"it is larger than {MAX_BYTES >> 20} MiB; try a part of it")
    file = read_text_file(path, encoding=encoding)
    if form == "auto":
        form = _guess_format(file)
    plain = ((number, _Record(text=text)) for number, text in enumerate(file.lines, 1))
    lines: list[Line] = []
    skipped, settings_for = Counter[str](), room_settings(config)
    with_user, with_time, at = 0, 0, 0.0
    for number, record in plain if form == "lines" else _records(path, "\n".join(file.lines)):
        try:
            if record.kind != "chat":
                raise Refusal(f"of the kind {record.kind!a:.30}", "")
            message, recorded = _message(record, number, room), _seconds(record)
            check_text(message.text, settings_for(message.room).text_length)
            check_data(record.data, config.limits.data_bytes)
        except Refusal as refusal:
            skipped[refusal.code] += 1
            continue
        except ValueError as error:
            raise UnreadableFile(path, f"line {number}: {error}") from None
        at = at + 1 / rate if recorded is None else recorded
        with_user += record.user not in (None, "")
        with_time += recorded is not None
        lines.append(Line(number, at, message))
    if not lines:
        raise UnreadableFile(path, f"there is no chat in it; skipped: {describe_skipped(skipped)}")
    lines.sort(key=lambda line: line.at)
    lines = [line._replace(at=line.at - lines[0].at) for line in lines]
    return Recording(lines, file.encoding, form, with_user, with_time, dict(skipped))


def describe_skipped(skipped: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {why}" for why, count in Counter(skipped).most_common(10)) or "nothing"


def _guess_format(file: TextFile) -> str:
    suffix = file.path.suffix.lower()
    if suffix in _TABLE_SUFFIXES:
        raise UnreadableFile(
            file.path, f"{suffix} is not read; use JSON Lines, or --format lines if it is only text"
        )
    return "json" if suffix in _JSON_SUFFIXES or _JSON_START.match("".join(file.lines[:50])) else "lines"


def _records(path: Path, text: str) -> Iterator[tuple[int, _Record]]:
    """Each is numbered by its line, or by its place in an array."""
    for number, value in _values(path, text):
        listed = value.get("events") if isinstance(value, dict) else value
        if not isinstance(listed, list):
            yield number, _convert(path, f"line {number}", value)
            continue
        shared = {"room": value.get("room")} if isinstance(value, dict) else {}
        for place, item in enumerate(listed, 1):
            yield place, _convert(path, f"event {place}", shared | item if isinstance(item, dict) else item)


def _values(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """JSON values one after another, which covers JSON Lines, one document, and the output of jq."""
    decoder = json.JSONDecoder()
    number, counted, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        number, counted = number + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            where, problem = getattr(error, "lineno", number), getattr(error, "msg", "too deep or too long")
            raise UnreadableFile(
                path, f"line {where} is not valid JSON ({problem}); for plain chat, use --format lines"
            ) from None
        yield number, value


def _convert(path: Path, where: str, value: Any) -> _Record:
    if isinstance(value, dict):
        value = {key.strip().lower(): item for key, item in value.items()}
    try:
        record = msgspec.convert({"text": value} if isinstance(value, str) else value, _Record)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UnreadableFile(path, f"{where}: {error}") from None
    record.kind = record.kind.strip().lower()
    if record.kind == "chat" and "text" not in value and not isinstance(value, str):
        raise UnreadableFile(path, f"{where} has no `text`")
    return record


def _message(record: _Record, number: int, room: str) -> Message:
    text, user, name, own_room = (
        "" if value is None else str(value) for value in (record.text, record.user, record.name, record.room)
    )
    if not all(map(is_text, (user, name, own_room))):
        raise Refusal("bad_text", "")
    user = user or f"viewer-{number}"
    return Message(
        text,
        own_room or room,
        user,
        name or user,
        record.roles or frozenset(),
        record.address or _made_up_address(user),
        record.data or {},
        record.profile if isinstance(record.profile, dict) else {},
    )


def _made_up_address(user: str) -> str:
    """In the range kept for documentation. With one address for all, guests would share a rate limit."""
    return f"2001:db8:{hashlib.sha256(user.encode()).digest()[:4].hex(':', 2)}::1"


def _seconds(record: _Record) -> float | None:
    value = next(
        (each for each in (record.at, record.time, record.timestamp) if each not in (None, "")), None
    )
    if value is None:
        return None
    try:
        number = float(value)
    except ValueError:
        try:
            moment = datetime.fromisoformat(str(value).strip())
        except ValueError:
            raise ValueError(f"the time {value!r:.40} is neither a number nor ISO 8601") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not math.isfinite(number) or abs(number) > 1e20:
        raise ValueError(f"the time {value!r:.40} is out of range")
    # A Unix time shows its unit by its size. A small number is an offset, in its field's own unit.
    if number < 1e9:
        return number / 1000 if value is record.at else number
    while number > 1e11:
        number /= 1000
    return number
