"""Reaching the node, and printing users' text."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, get_args
from urllib.parse import quote

import click
from rich.cells import cell_len

from hubbub import Backend

from ..model.values import Type
from ..sdk import Directory, DirectoryError

if TYPE_CHECKING:
    from rich.progress import Progress

_STEERING = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
TYPES = get_args(Type)


def path(*steps: str) -> str:
    return "/".join(["/v1/directory", *(quote(step, safe="") for step in steps)])


def overview(backend: Backend) -> Any:
    try:
        return backend.request("GET", path())
    except click.ClickException as error:
        if error.message.startswith("not_found"):
            problem = 'the node does not run the directory: add "directory" to its plugins.enable'
            raise click.ClickException(problem) from None
        raise


@contextmanager
def open_directory(backend: Backend, source: str | None = None, patience: float = 0) -> Iterator[Directory]:
    verify = backend.tls_context()
    try:
        with Directory(
            backend.url, backend.api_key, source=source, patience=patience, verify=verify
        ) as client:
            yield client
    except DirectoryError as error:
        if error.code in ("not_found", "unreachable"):
            overview(backend)
        raise click.ClickException(printable(str(error))) from None


def parse_types(pairs: Iterable[str]) -> dict[str, Any]:
    types = {}
    for pair in pairs:
        name, _, type_ = pair.rpartition("=")
        if not name or type_ not in TYPES:
            raise click.ClickException(f"{pair!r} is not NAME=TYPE, with one of: {', '.join(TYPES)}")
        types[name] = type_
    return types


def show_progress(step: str | None = None) -> "Progress":
    """On a terminal only."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    progress = Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=sys.stdout.isatty()
    )
    if step:
        progress.add_task(step, total=None)
    return progress


def echo_json(value: object) -> None:
    """On one line, whatever a reader takes for the end of one."""
    print(_STEERING.sub(lambda found: json.dumps(found[0])[1:-1], json.dumps(value, ensure_ascii=False)))


def printable(text: str) -> str:
    """With escapes for what would steer a terminal."""
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], text)


def echo_table(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    values = [list(header), *map(list, rows)]
    table = [["NULL" if value is None else printable(str(value)) for value in row] for row in values]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    numeric = [any(type(value) in (int, float) for value in column) for column in zip(*values, strict=True)]
    for row in table:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (
            gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, numeric, strict=True)
        )
        click.echo("  ".join(cells).rstrip())


def echo_records(records: Sequence[dict[str, Any]], *names: str) -> None:
    echo_table(
        names, ([record[name] if record[name] is not None else "" for name in names] for record in records)
    )
