"""`hubbub polls`."""

from typing import Any
from urllib.parse import quote

import click

from hubbub import Backend, backend_command
from hubbub.kit import echo_table, printable


def _path(backend: Backend, room: str, poll_id: str | None) -> str:
    path = f"/v1/rooms/{quote(room, safe='')}"
    if poll_id is None:
        if not (shown := backend.request("GET", f"{path}/state")["state"].get("poll")):
            raise click.ClickException("the room shows no poll")
        poll_id = shown["id"]
    return f"{path}/polls/{quote(poll_id, safe='')}"


def _echo(poll: dict[str, Any]) -> None:
    notes = ["closed" if poll["closed"] else "open", *["some may have voted twice"] * poll["inexact"]]
    click.echo(f"{printable(poll['question'])} ({', '.join(notes)})")
    echo_table(["Option", "Votes"], zip(poll["options"], poll["votes"], strict=True))


@click.group()
def polls() -> None:
    """Ask a room a question. Without an ID, a command means the poll that the room shows."""


@polls.command()
@click.argument("room")
@click.argument("question")
@click.argument("options", nargs=-1, required=True)
@click.option("--seconds", type=float, default=60, show_default=True, help="How long it is open.")
@backend_command
def start(backend: Backend, room: str, **poll: Any) -> None:
    """Start a poll in ROOM, and print its id."""
    click.echo(backend.request("POST", f"/v1/rooms/{quote(room, safe='')}/polls", json=poll)["id"])


@polls.command()
@click.argument("room")
@click.argument("poll_id", metavar="[ID]", required=False)
@backend_command
def show(backend: Backend, room: str, poll_id: str | None) -> None:
    """Print a poll's tallies."""
    _echo(backend.request("GET", _path(backend, room, poll_id)))


@polls.command()
@click.argument("room")
@click.argument("poll_id", metavar="[ID]", required=False)
@click.option("--remove", is_flag=True, help="Also stop showing it to the room.")
@backend_command
def close(backend: Backend, room: str, poll_id: str | None, remove: bool) -> None:
    """Close a poll now, and print its result."""
    path = _path(backend, room, poll_id)
    _echo(backend.request("DELETE", path) if remove else backend.request("POST", f"{path}/close"))
