"""`hubbub floods`."""

import re
from datetime import datetime
from typing import Any
from urllib.parse import quote

import click

from hubbub.kit import Backend, backend_command, one_line

from .candidates import MAX_CANDIDATES, PATH


@click.group()
def floods() -> None:
    """Review flooded lines, as candidates for the spam corpus."""


@floods.command("list")
@backend_command
def list_(backend: Backend) -> None:
    """Show the candidates, newest first: id, time, kind, room and text."""
    for found in _candidates(backend):
        moment = datetime.fromtimestamp(found["at"] // 1000).astimezone()
        _print_row(found["id"], str(moment), found["kind"], found["room"], found["text"])


@floods.command()
@click.option("--label", default="spam", show_default=True)
@backend_command
def export(backend: Backend, label: str) -> None:
    """Print the candidates as label<TAB>text, for `hubbub spam train`."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", label):
        raise click.ClickException("a label is 1-64 letters, digits or _.-")
    for found in _candidates(backend):
        _print_row(label, found["text"])


@floods.command()
@click.argument("ids", nargs=-1, required=True)
@backend_command
def dismiss(backend: Backend, ids: tuple[str, ...]) -> None:
    """Remove the candidates that are not spam."""
    for each in ids:
        backend.request("DELETE", f"{PATH}/{quote(each, safe='')}")
        click.echo(f"Dismissed {each}.")


@floods.command()
@backend_command
def clear(backend: Backend) -> None:
    """Remove every candidate."""
    click.echo(f"Removed {backend.request('DELETE', PATH)['removed']:,}.")


def _candidates(backend: Backend) -> Any:
    return backend.request("GET", PATH, params={"limit": MAX_CANDIDATES})["candidates"]


def _print_row(*cells: str) -> None:
    click.echo("\t".join(" ".join(one_line(cell).split()) for cell in cells).encode())  # UTF-8 in any locale
