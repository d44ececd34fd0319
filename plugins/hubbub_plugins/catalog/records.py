"""What one site says about one video, and files of such records."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from hubbub.kit import find_encoding, read_file, read_json_lines

MAX_LINE = 1 << 20
MAX_URL_BYTES = 2000  # with the site, it must fit an entry of a PostgreSQL index
MAX_ITEMS = 1000
MAX_CLOCK_LEAD = 60
MAX_TEXT = 2000
MAX_DESCRIPTION = 100_000
LISTS = ("aliases", "directors", "actors", "tags")
NUMBERS = ("year", "season", "episodes", "seconds")
STATISTICS = ("views", "likes", "comments", "rating")

Text = Annotated[str, msgspec.Meta(max_length=MAX_TEXT)]
Texts = Annotated[tuple[Text, ...], msgspec.Meta(max_length=MAX_ITEMS)]
Count = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
Amount = Annotated[float, msgspec.Meta(ge=0, le=1e15)]
Key = tuple[str, str]
"""A site, and a URL or id there."""

_CONTROL = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """The descriptive data. An empty field is unknown."""

    title: Text
    aliases: Texts = ()
    description: Annotated[str, msgspec.Meta(max_length=MAX_DESCRIPTION)] = ""
    channel: Text = ""
    region: Text = ""
    language: Text = ""
    year: Annotated[int, msgspec.Meta(ge=0, le=9999)] = 0
    season: Count = 0
    episodes: Count = 0
    seconds: Count = 0
    directors: Texts = ()
    actors: Texts = ()
    tags: Texts = ()
    uploader: Text = ""
    uploader_url: Text = ""
    image: Text = ""


FIELDS: tuple[str, ...] = Record.__struct_fields__


class Write(NamedTuple):
    """`version` is when its data was true, in Unix milliseconds."""

    key: Key
    version: int
    record: Record | None = None
    statistics: dict[str, int | float] | None = None
    removed: bool = False


def to_write(fields: Mapping[str, Any], default_version: int) -> Write:
    """A whole record, statistics alone, or a removal. Raises ValueError."""
    key, version = to_key(fields, "url", "id"), fields.get("version")
    version = default_version if version is None else version
    if type(version) is not int or not 0 <= version <= (time.time() + MAX_CLOCK_LEAD) * 1000:
        raise ValueError("its version is not a past time in Unix milliseconds")
    if fields.get("removed") is True:
        return Write(key, version, removed=True)
    statistics = to_statistics(fields)
    only_counts = statistics and fields.keys().isdisjoint(FIELDS)
    return Write(key, version, None if only_counts else to_record(fields), statistics)


def to_record(fields: Mapping[str, Any]) -> Record:
    """Takes null for unknown, numbers as text, and one value for a list. Raises ValueError."""
    known = {name: _tidy(fields.get(name)) for name in FIELDS}
    for name, value in known.items():
        if name in LISTS:
            known[name] = [value] if value and isinstance(value, str) else value
        elif name not in NUMBERS and type(value) is int:
            known[name] = str(value)
    if not known["title"]:
        raise ValueError("it has no title")
    record: Record = _convert(
        {name: value for name, value in known.items() if value not in (None, "")}, Record
    )
    return record


def to_statistics(fields: Mapping[str, Any]) -> dict[str, float]:
    given = {name: fields[name] for name in STATISTICS if fields.get(name) not in (None, "")}
    amounts: dict[str, float] = _convert(given, dict[str, Amount])
    return {name: amount if name == "rating" else round(amount) for name, amount in amounts.items()}


def to_key(fields: Mapping[str, Any], *names: str) -> Key:
    """The site, and the first of `names` that is given."""
    name = next((name for name in names if fields.get(name) not in (None, "")), names[0])
    return _identifier(fields, "site", 200), _identifier(fields, name, MAX_URL_BYTES)


def _identifier(fields: Mapping[str, Any], name: str, longest: int) -> str:
    value = fields.get(name)
    text = str(value).strip() if type(value) in (str, int) else ""
    if not text:
        raise ValueError(f"it has no {name}")
    if _CONTROL.search(text) or _UNSTORABLE.search(text) or len(text.encode()) > longest:
        raise ValueError(f"its {name} is over {longest} bytes, or holds a control character")
    return text


def _tidy(value: Any, inner: bool = False) -> Any:
    if isinstance(value, list | tuple) and not inner:
        items = (_tidy(str(item) if type(item) is int else item, inner=True) for item in value)
        return [item for item in items if item not in (None, "")]
    return _UNSTORABLE.sub("", value).strip() if isinstance(value, str) else value


def _convert(fields: dict[str, Any], shape: Any) -> Any:
    try:
        return msgspec.convert(fields, shape, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`$.", "`")) from None


def read_objects(
    path: Path, report: Callable[[int, str], None], encoding: str | None = None
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each object of a JSON Lines file, with its line's number. Other lines go to `report`."""
    content = read_file(path)
    # Not `read_text_file`, which would refuse the whole file for one damaged line.
    codec = find_encoding(content, encoding)
    text = content.decode(codec, "replace" if codec.startswith(("utf-16", "utf-32")) else "surrogateescape")
    del content
    lines = (line[1] for line in re.finditer(r"([^\r\n]*)(?:\r\n?|\n|$)", text))
    for number, fields in read_json_lines(lines, report, _parse):
        yield number, {name.strip().lower(): value for name, value in fields.items()}


def _parse(line: str) -> Any:
    if len(line) > MAX_LINE:
        raise ValueError(f"it is over {MAX_LINE:,} characters")
    try:
        return json.loads(line.encode(), parse_constant=lambda _: None)  # pandas writes NaN for unknown
    except UnicodeEncodeError:
        raise ValueError("it is damaged, or not UTF-8; --encoding names another encoding") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not one JSON object: {error.msg} (column {error.colno})") from None
