"""`hubbub modes`."""

from typing import Any
from urllib.parse import quote

import click
import msgspec

from hubbub import Backend, backend_command

from .state import Modes, in_words


@click.command()
@click.argument("room")
@click.option("--slow", type=float, metavar="SECONDS", help="The time between one user's lines; 0 is off.")
@click.option("--signed-in-only/--guests-too", default=None)
@click.option("--privileged-only/--viewers-too", default=None)
@click.option("--no-newcomers/--newcomers-too", "no_newcomers", default=None)
@click.option("--newcomer-seconds", type=float, help="For how long after their first line users are new.")
@click.option("--roles-only", multiple=True, metavar="NAME", help="Only users with this role; may repeat.")
@click.option("--any-role", is_flag=True, help="Turn --roles-only off.")
@click.option("--closed/--open", default=None)
@click.option("--reset", is_flag=True, help="Turn the other modes off.")
@backend_command
def modes(backend: Backend, room: str, reset: bool, any_role: bool, **given: Any) -> None:
    """Show or change who may send in ROOM, and how often."""
    changes = msgspec.structs.asdict(Modes()) if reset else {}
    if any_role and given["roles_only"]:
        raise click.UsageError("give --roles-only or --any-role, not both")
    given["roles_only"] = [] if any_role else given["roles_only"] or None
    changes |= {mode: value for mode, value in given.items() if value is not None}
    path = f"/v1/rooms/{quote(room, safe='')}/modes"
    now = backend.request("PATCH" if changes else "GET", path, json=changes or None)
    click.echo(in_words(Modes(**{mode: now[mode] for mode in Modes.__struct_fields__ if mode in now})))
