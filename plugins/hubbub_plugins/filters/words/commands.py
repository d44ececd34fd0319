"""`hubbub words`."""

import sys
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote

import click

from hubbub import Backend, backend_command

from .lists import Action
from .matcher import Matcher, fold, mask, outside
from .reader import Reading, UnreadableList, read_list

_FILE = click.Path(path_type=Path)
_plain_option = click.option("--plain", is_flag=True, help="Take each line of FILE as one word.")


@click.group()
def words() -> None:
    """Manage word lists."""


@words.command()
@click.argument("name")
@click.argument("file", type=_FILE)
@click.option("--action", type=click.Choice(get_args(Action)), default="mask", show_default=True)
@click.option("--room", help="Apply it to this room only.")
@_plain_option
@backend_command
def push(backend: Backend, plain: bool, name: str, file: Path, action: Action, room: str | None) -> None:
    """Store FILE as the next version of the list NAME, for every node."""
    reading = _read(file, plain)
    stored = backend.request(
        "PUT", _path(name), json={"words": reading.words, "action": action, "room": room}
    )
    more = ", …" if reading.words[3:] else ""
    click.echo(f"Read {reading.encoding}, {reading.layout}: {', '.join(map(repr, reading.words[:3]))}{more}")
    click.echo(_describe(stored))


@words.command("list")
@backend_command
def list_(backend: Backend) -> None:
    """Show the lists that a node enforces."""
    for stored in backend.request("GET", "/v1/words")["lists"]:
        click.echo(_describe(stored))


@words.command()
@click.argument("name")
@backend_command
def remove(backend: Backend, name: str) -> None:
    """Stop enforcing the list NAME, on every node."""
    backend.request("DELETE", _path(name))
    click.echo(f"Removed {name}.")


@words.command()
@click.argument("file", type=_FILE)
@click.option("--allow", type=_FILE, metavar="FILE", help="Phrases inside which nothing is masked.")
@_plain_option
def check(file: Path, plain: bool, allow: Path | None) -> None:
    """Print each line of stdin as the list in FILE would mask it. Needs no node."""
    denied, allowed = Matcher(_read(file, plain).words), Matcher(_read(allow, plain).words if allow else [])
    output = sys.stdout.buffer
    for raw in sys.stdin.buffer:
        text = raw.decode(errors="replace").rstrip("\r\n")
        line = fold(text)
        output.write(mask(text, outside(denied.find(line), allowed.find(line), len(text))).encode() + b"\n")


def _read(file: Path, plain: bool) -> Reading:
    try:
        return read_list(file.read_bytes(), plain=plain)
    except OSError as error:
        raise click.ClickException(f"{file}: {error.strerror}") from None
    except UnreadableList as error:
        raise click.ClickException(f"{file}: {error}") from None


def _path(name: str) -> str:
    return f"/v1/words/{quote(name, safe='')}"


def _describe(stored: dict[str, Any]) -> str:
    scope = f"in {stored['room']}" if stored["room"] else "in every room"
    size = f"{stored['words']:,} word{'s' * (stored['words'] != 1)}"
    return f"{stored['name']} version {stored['version']}: {size}, {stored['action']} {scope}"
