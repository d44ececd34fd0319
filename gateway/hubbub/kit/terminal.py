"""Output that may hold users' text, which must not steer the terminal."""

import json
import unicodedata
from collections.abc import Iterable, Sequence

import click
import msgspec

_UNSAFE = ("Cc", "Cf", "Cs", "Zl", "Zp")


def printable(text: str, width: int | None = None) -> str:
    """Escapes what would steer a terminal, or be invisible in one."""
    if width and len(text) > width:
        text = text[: width - 1] + "…"
    return "".join(ascii(char)[1:-1] if unicodedata.category(char) in _UNSAFE else char for char in text)


def one_line(text: str) -> str:
    """Turns control characters and line ends into spaces, and drops what is invisible."""
    kept = (char for char in text if unicodedata.category(char) != "Cf")
    return "".join(" " if char.isspace() or unicodedata.category(char) in _UNSAFE else char for char in kept)


def counted(count: int, noun: str) -> str:
    """Give a count with its noun, such as `1 line` or `1,200 lines`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def echo_json(value: object) -> None:
    """Prints a document in ASCII, which is safe in a terminal too."""
    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def echo_table(header: Sequence[str], rows: Iterable[Iterable[object]], *, numeric: bool = False) -> None:
    """Prints rows whole, so that they can be searched. With `numeric`, later columns hold numbers."""
    from rich.cells import cell_len  # every node loads the commands, and has no use for rich

    columns = []
    for at, values in enumerate(zip(header, *rows, strict=True)):
        cells = [printable(str(value)) for value in values]
        width = max(map(cell_len, cells))
        has_numbers = (numeric and at > 0) or any(type(value) in (int, float) for value in values)
        align = str.rjust if has_numbers else str.ljust
        columns.append([align(cell, width + len(cell) - cell_len(cell)) for cell in cells])
    for row in zip(*columns, strict=True):
        click.echo("  ".join(row).rstrip())
