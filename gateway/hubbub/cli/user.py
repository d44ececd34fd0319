"""`hubbub user`: a user's export and erasure."""

import json
import sys
import time
from typing import Any
from urllib.parse import quote

import click

from ..kit.backend import Backend, backend_command
from ..kit.progress import open_progress
from ..kit.terminal import echo_json, echo_table, printable

POLL_SECONDS = 1


def _path(user: str) -> str:
    if not user:
        raise click.UsageError("name a USER")
    # A user may be called `..`, which would otherwise step out of the path.
    return f"/v1/users/{quote(user, safe='', errors='surrogateescape').replace('.', '%2E')}"


@click.group("user")
def user_commands() -> None:
    """Export or erase all that is held about a user."""


@user_commands.command()
@click.argument("user")
@backend_command
def export(backend: Backend, user: str) -> None:
    """Print all that is held about USER, as JSON Lines."""
    last = "{}"
    for last in backend.lines(f"{_path(user)}/export"):
        sys.stdout.buffer.write(f"{last}\n".encode())
    sys.stdout.buffer.flush()
    if (end := json.loads(last)).get("source") != "export":
        raise click.ClickException("the export was cut short")
    if not end["complete"]:
        raise click.ClickException(f"the export is incomplete ({_causes(end)})")


@user_commands.command()
@click.argument("user")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@backend_command
def erase(backend: Backend, user: str, as_json: bool) -> None:
    """Erase all that is held about USER, for good. Their bans stay in force."""
    with open_progress("Erasing"):
        answer = backend.request("POST", f"{_path(user)}/erasure")
        while not answer["ended_at"]:
            time.sleep(POLL_SECONDS)
            if "problems" in (answer := backend.request("GET", f"{_path(user)}/erasure")):
                raise click.ClickException(f"not finished, and will be tried again ({_causes(answer)})")
    if as_json:
        echo_json(answer)
        return
    erased = answer["erased"].items()
    if rows := [(source, kind, count) for source, counts in erased for kind, count in counts.items()]:
        echo_table(("Source", "Kind", "Erased"), rows)
    click.echo(printable(f"Erased {user}." if rows else f"Nothing was held about {user}."))
    if silent := answer.get("silent_nodes"):
        click.echo(
            f"These nodes have not confirmed that they forgot the user: {', '.join(silent)}.", err=True
        )


def _causes(answer: dict[str, Any]) -> str:
    return printable("; ".join(f"{source}: {cause}" for source, cause in answer["problems"].items()))
