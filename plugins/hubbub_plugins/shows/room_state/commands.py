"""`hubbub state`."""

from urllib.parse import quote

import click
import msgspec

from hubbub import Backend, backend_command
from hubbub.kit import echo_json, printable

from .routes import PIN


def _path(room: str, *parts: str) -> str:
    return "/v1/rooms/" + "/".join(quote(part, safe="") for part in (room, *parts))


@click.group()
def state() -> None:
    """What a room shows to every newcomer, such as a pinned line."""


@state.command()
@click.argument("room")
@backend_command
def show(backend: Backend, room: str) -> None:
    """Print the state of ROOM as JSON."""
    echo_json(backend.request("GET", _path(room, "state"))["state"])


@state.command("set")
@click.argument("room")
@click.argument("key")
@click.argument("value")
@backend_command
def set_(backend: Backend, room: str, key: str, value: str) -> None:
    """Set KEY in ROOM to VALUE, which is JSON."""
    try:
        body = msgspec.json.encode(msgspec.json.decode(value))
    except (ValueError, RecursionError):
        raise click.BadParameter("""expected JSON, such as '{"title":"Kettle"}' or '"text"'""") from None
    backend.request("PUT", _path(room, "state", key), content=body)
    click.echo(f"Set {printable(key)}.")


@state.command()
@click.argument("room")
@click.argument("key")
@backend_command
def remove(backend: Backend, room: str, key: str) -> None:
    """Remove KEY from ROOM."""
    backend.request("DELETE", _path(room, "state", key))
    click.echo(f"Removed {printable(key)}.")


@state.command()
@click.argument("room")
@click.argument("line")
@backend_command
def pin(backend: Backend, room: str, line: str) -> None:
    """Pin the line of ROOM whose id is LINE."""
    event = backend.request("PUT", _path(room, PIN), json={"target": line})["value"]
    click.echo(f"Pinned: {printable(event.get('text') or event['name'], 80)}")


@state.command()
@click.argument("room")
@backend_command
def unpin(backend: Backend, room: str) -> None:
    """Take down what is pinned in ROOM."""
    backend.request("DELETE", _path(room, "state", PIN))
    click.echo("Unpinned.")
