"""What the directory's commands have in common."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, get_args
from urllib.parse import quote

import click

from hubbub.kit import Backend, echo_table, printable

from ..model.values import Type
from ..sdk import Directory, DirectoryError

TYPES = get_args(Type)


def path(*steps: str) -> str:
    return "/".join(["/v1/directory", *(quote(step, safe="") for step in steps)])


def overview(backend: Backend) -> Any:
    absent = 'the node does not run the directory: add "directory" to its plugins.enable'
    return backend.request("GET", path(), absent=absent)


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


def echo_records(records: Sequence[dict[str, Any]], *names: str) -> None:
    echo_table(
        names, ([record[name] if record[name] is not None else "" for name in names] for record in records)
    )
