"""Output that may hold users' text."""

import json
import unicodedata
from collections.abc import Iterable, Sequence

import click
import msgspec

_UNSAFE = ("Cc", "Cf", "Cs", "Zl", "Zp")


def printable(text: str, width: int | None = None) -> str:
    """With escapes for what would steer a terminal, or be invisible in one."""
    if width and len(text) > width:
        text = text[: width - 1] + "…"
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _UNSAFE else char for char in text)


def echo_json(value: object) -> None:
    """All in ASCII, so that it is safe in a terminal too."""
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def echo_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, numeric: bool = False) -> None:
    """Never wrapped or cut, so that it can be searched. `numeric` is about all columns but the first."""
    table = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    align = str.rjust if numeric else str.ljust
    for first, *others in table:
        click.echo("  ".join([first.ljust(widths[0]), *map(align, others, widths[1:])]).rstrip())
