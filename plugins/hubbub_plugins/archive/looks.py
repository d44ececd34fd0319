"""The colour, mode and time in a line's `data`, as each player spells them. See also static/comment.js."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

WHITE = 0xFFFFFF
MAX_COLOR_LENGTH = 64
MAX_TIME = 1e13
DATED = 1e9
"""From here on, a time on the video's timeline is Unix seconds."""
SPECIAL = "special"
"""The mode of an imported comment whose text is a program, such as Bilibili's 7."""

_HEX = re.compile("#?[0-9a-fA-F]{6}")
_WHOLE = re.compile("-?[0-9]{1,10}")
# Where they disagree, on 1 and 2, a number is DPlayer's and ArtPlayer's and not Bilibili's.
_MODES = {
    **dict.fromkeys(["scroll", "normal", "right", "rtl", "0", "3"], "scroll"),
    **dict.fromkeys(["top", "1", "5"], "top"),
    **dict.fromkeys(["bottom", "2", "4"], "bottom"),
    **dict.fromkeys(["ltr", "6"], "ltr"),
    **dict.fromkeys([SPECIAL, "7", "8", "9"], SPECIAL),
}


def unquoted(data: Mapping[str, Any]) -> dict[str, Any]:
    """Forms and spreadsheets give a number as a string, and nothing as an empty one."""
    plain = dict(data)
    for key in ("color", "mode", "time"):
        if not isinstance(value := plain.get(key), str):
            continue
        if not (value := value.strip()):
            del plain[key]
        elif key == "time":
            with suppress(ValueError):
                plain[key] = value if read_time(float(value)) is None else float(value)
        elif key == "color" and _WHOLE.fullmatch(value) and not _HEX.fullmatch(value):
            plain[key] = int(value)
    return plain


def read_color(value: object) -> int | None:
    """As 0xRRGGBB, or None if it is no colour."""
    if type(value) in (int, float) and isinstance(value, int | float):
        # Android's have an alpha byte, and so a sign.
        return int(value) & WHITE if -(2**31) <= value < 2**32 and value == int(value) else None
    if not isinstance(value, str) or len(value) > MAX_COLOR_LENGTH:
        return None
    return int(value[-6:], 16) if _HEX.fullmatch(value) else _read_css_color(value)


@lru_cache(maxsize=1024)
def _read_css_color(text: str) -> int | None:
    from tinycss2.color4 import Color, parse_color  # most nodes never see one

    try:
        color = parse_color(text)
        if not isinstance(color, Color):
            return None
        channels = (round(255 * min(max(part or 0, 0), 1)) for part in color.to("srgb").coordinates)
        return int.from_bytes(channels)
    except (NotImplementedError, ValueError, ArithmeticError):
        return None


def read_mode(value: object) -> str | None:
    """`scroll`, `top`, `bottom`, `ltr` or `special`, or None if it is no mode."""
    return _MODES.get(str(value).lower().removesuffix(".0")) if type(value) in (str, int, float) else None


def read_time(value: object) -> float | None:
    """In seconds, or None if it is no time. Only an imported one may be negative."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if abs(value) < MAX_TIME else None
