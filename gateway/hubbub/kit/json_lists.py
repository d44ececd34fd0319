"""Lists of words or names that were saved as JSON, where lines or a table would also do."""

from collections.abc import Sequence
from typing import Any, NoReturn

import msgspec

from .files import TextFile, UnreadableFile, without_remarks
from .headers import plain_heading
from .json_lines import read_json_lines


def read_json_list(file: TextFile, names: Sequence[str]) -> list[str]:
    """Returns the entries of an array, of an object's array, or of JSON Lines. Raises UnreadableFile.

    An entry that is an object, and an object with several arrays, has one of `names` as a key.
    """
    value = _decode(file)
    if isinstance(value, dict):
        arrays = {key: each for key, each in value.items() if isinstance(each, list)}
        is_wrapper = len(arrays) == 1 and _member(value, names) is None
        value = _member(arrays, names, next(iter(arrays.values())) if is_wrapper else [value])
    entries = [_member(each, names) if isinstance(each, dict) else each for each in value]
    for place, entry in enumerate(entries, 1):
        if type(entry) not in (str, int):
            problem = f"entry {place} of its JSON is neither a text, nor an object with `{names[0]}`"
            raise UnreadableFile(file.path, problem)
    return list(map(str, entries))


def _decode(file: TextFile) -> Any:
    lines = without_remarks(file.lines)
    try:
        return msgspec.json.decode("\n".join(lines))
    except (msgspec.DecodeError, RecursionError) as error:
        problem = f"it starts as JSON, but is none: {error}"

    def refuse(*_: object) -> NoReturn:
        raise UnreadableFile(file.path, problem)

    return [each for _, each in read_json_lines(lines, refuse)]


def _member(fields: dict[str, Any], names: Sequence[str], default: Any = None) -> Any:
    plain = {plain_heading(key): value for key, value in fields.items()}
    return next((plain[name] for name in map(plain_heading, names) if name in plain), default)
