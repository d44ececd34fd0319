"""`hubbub bans`."""

from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from hubbub.kit import (
    Backend,
    UnreadableFile,
    backend_command,
    echo_json,
    encoding_option,
    printable,
    tracked,
)

from .reader import read_subjects

PATHS = {False: "/v1/bans", True: "/v1/address-bans"}
BATCH = 10_000

_room = click.option("--room", help="In this room only. Default: in all.")
_address = click.option("--address", is_flag=True, help="Of IP addresses, not of users.")
_seconds = click.option("--seconds", type=float, help="For how long. Default: for good.")
_reason = click.option("--reason", help="For other moderators to see.")
_message = click.option("--message", help="For the banned user to see.")
_shadow = click.option("--shadow", is_flag=True, help="Accept their lines, and show them to no one else.")
_shorten = click.option("--shorten", is_flag=True, help="Even in the place of a ban that ends later.")
_force = click.option("--force", is_flag=True, help="Even a proxy's address, and so everyone behind it.")


@click.group()
def bans() -> None:
    """Ban users and addresses from sending."""


@bans.command()
@click.argument("subject")
@_room
@_address
@_seconds
@_reason
@_message
@_shadow
@_force
@_shorten
@click.option("--purge", is_flag=True, help="Delete the user's lines too.")
@backend_command
def add(backend: Backend, subject: str, address: bool, **terms: Any) -> None:
    """Ban SUBJECT, a user's id or an address."""
    click.echo(_describe(backend.request("PUT", f"{PATHS[address]}/{quote(subject, safe='')}", json=terms)))


@bans.command()
@click.argument("subject")
@_room
@_address
@backend_command
def lift(backend: Backend, subject: str, address: bool, room: str | None) -> None:
    """Lift the ban of SUBJECT."""
    if not backend.request("DELETE", f"{PATHS[address]}/{quote(subject, safe='')}", json={"room": room})[
        "lifted"
    ]:
        raise click.ClickException(f"{subject} has no ban {_scope(room)}")
    click.echo(f"Lifted the ban of {subject} {_scope(room)}.")


@bans.command("list")
@_room
@_address
@backend_command
def list_(backend: Backend, address: bool, room: str | None) -> None:
    """Show the bans for all rooms, or those of one."""
    after = ""
    while after is not None:
        page = backend.request("GET", PATHS[address], params={"room": room, "after": after, "limit": 1000})
        for ban in page["bans"]:
            click.echo(_describe(ban))
        after = page["next"]


@bans.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@_room
@_address
@_seconds
@_reason
@_message
@_shadow
@_force
@_shorten
@encoding_option
@backend_command
def import_(backend: Backend, encoding: str | None, file: Path, address: bool, **terms: Any) -> None:
    """Ban everyone in FILE: one on each line, a JSON array, or a table with a column `user` or `address`."""
    subjects = list(dict.fromkeys(read_subjects(file, address, encoding)))
    if not subjects:
        raise UnreadableFile(file, "it names no one")
    kept = 0
    for start in tracked(range(0, len(subjects), BATCH), "Banning"):
        batch = {"subjects": subjects[start : start + BATCH], **terms}
        kept += backend.request("POST", PATHS[address], json=batch).get("kept", 0)
    click.echo(f"Banned {len(subjects):,} {_scope(terms['room'])}, from {subjects[0]!r} to {subjects[-1]!r}.")
    if kept:
        click.echo(f"{kept:,} of them keep a longer ban, which --shorten would replace.")


@click.command()
@click.argument("user")
@click.option("--limit", default=50, type=click.IntRange(1, 1000), show_default=True, help="Of each list.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@backend_command
def lookup(backend: Backend, user: str, limit: int, as_json: bool) -> None:
    """Show a user's bans, earlier sanctions and recent lines, in all rooms."""
    record = backend.request("GET", f"/v1/users/{quote(user, safe='')}/record", params={"limit": limit})
    if as_json:
        return echo_json(record)
    for title, name, row in (
        ("Bans in force", "bans", _describe),
        ("Sanctions", "sanctions", _describe_sanction),
        ("Recent lines", "lines", _describe_line),
    ):
        click.echo(f"{title}:" if record[name] else f"{title}: none")
        for item in record[name]:
            click.echo(printable(f"  {row(item)}"))
    return None


def _describe_sanction(entry: dict[str, Any]) -> str:
    details = [f"{name}={value!r}" for name, value in entry["details"].items() if value and name != "user"]
    deed = f"{entry['action']} {_scope(entry['room'])} by {entry['actor']}"
    return "  ".join([_moment(entry["at"]), deed, *details])


def _describe_line(line: dict[str, Any]) -> str:
    fate = [line["status"], line["reason"], *(name for name in ("shadowed", "deleted") if line[name])]
    return f"{_moment(line['at'])}  {line['room']}  [{', '.join(filter(None, fate))}]  {line['text']}"


def _moment(milliseconds: int) -> str:
    return str(datetime.fromtimestamp(milliseconds // 1000).astimezone())


def _scope(room: str | None) -> str:
    return f"in {room}" if room else "in all rooms"


def _describe(ban: dict[str, Any]) -> str:
    end = f"until {_moment(ban['until'])}" if ban["until"] else "for good"
    reason = f": {ban['reason']!r}" if ban["reason"] else ""
    banned = "shadow-banned" if ban.get("shadow") else "banned"
    return f"{ban.get('user') or ban['address']} is {banned} {_scope(ban['room'])} {end}{reason}"
