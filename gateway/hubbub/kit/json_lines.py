"""JSON Lines: one object on each line."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

# JSON leaves these as they are, but a terminal obeys some, and some programs end a line at others.
_STEERING = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def read_json_lines(
    lines: Iterable[str],
    report: Callable[[int, str], None],
    parse: Callable[[str], Any] = msgspec.json.decode,
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields each object with its line's number. Any other line goes to `report`, which may raise."""
    for number, line in enumerate(lines, 1):
        # Files that were joined keep their byte order marks.
        if not (text := line.strip().strip("\ufeff\x1a")):
            continue
        try:
            value = parse(text)
        except ValueError as error:
            report(number, str(error))
        except RecursionError:
            report(number, "it is nested too deeply")
        else:
            if isinstance(value, dict):
                yield number, value
            else:
                report(number, "it is no object; put one record on each line")


def json_line(value: object) -> str:
    """Writes a value as one line, without its ending, whatever a reader takes for the end of one."""
    return _STEERING.sub(lambda found: f"\\u{ord(found[0]):04x}", msgspec.json.encode(value).decode())
