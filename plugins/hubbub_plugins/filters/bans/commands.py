"""`hubbub bans`."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from hubbub import Backend, TableRow, UnreadableFile, backend_command, read_table
from hubbub.kit import find_headers, tracked

PATHS = {False: "/v1/bans", True: "/v1/address-bans"}
BATCH = 10_000
HEADINGS = {
    False: ["user", "users", "user id", "username", "login", "id"],
    True: ["address", "addresses", "ip", "ip address"],
}
"""These head a column of users, and one of addresses. The likeliest is first."""
SEPARATORS = "\t,;|"

_room = click.option("--room", help="In this room only. Default: in all.")
_address = click.option("--address", is_flag=True, help="Of IP addresses, not of users.")
_seconds = click.option("--seconds", type=float, help="For how long. Default: for good.")
_reason = click.option("--reason", help="For other moderators to see.")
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
@_force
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
@_force
@backend_command
def import_(backend: Backend, file: Path, address: bool, **terms: Any) -> None:
    """Ban everyone in FILE: one on each line, or a table with a column headed `user` or `address`."""
    subjects = list(dict.fromkeys(read_subjects(file, address)))
    if not subjects:
        raise UnreadableFile(file, "it names no one")
    for start in tracked(range(0, len(subjects), BATCH), "Banning"):
        backend.request("POST", PATHS[address], json={"subjects": subjects[start : start + BATCH], **terms})
    click.echo(f"Banned {len(subjects):,} {_scope(terms['room'])}, from {subjects[0]!r} to {subjects[-1]!r}.")


def read_subjects(file: Path, address: bool = False) -> Iterator[str]:
    rows = [row for row in read_table(file).rows if not row.cells[0].startswith(("# ", "```"))]
    column, rows = _find_column(rows, HEADINGS[address])
    for number, cells in rows:
        if column is None:
            cells = [cell for cell in cells if cell.strip()]
            if cells[1:] or set(cells[0]) & set(SEPARATORS):
                problem = f"line {number} has several cells; head a column `{HEADINGS[address][0]}`"
                raise UnreadableFile(file, problem)
        subject = "".join(cells[column or 0 :][:1]).strip()
        if not (subject.isprintable() and 0 < len(subject) <= 128):
            raise UnreadableFile(file, f"line {number} does not name one user or address")
        yield subject


def _find_column(rows: list[TableRow], wanted: list[str]) -> tuple[int | None, list[TableRow]]:
    """Returns the column, if one is headed, and the rows below."""
    for row, [column], above, below in find_headers(rows, wanted):
        # Alone on its line it may be someone's id, unless it is first or under a title.
        if row.cells[1:] or not above or (len(above) == 1 and " " in above[0].cells[0].strip()):
            return column, below
    return None, rows


def _scope(room: str | None) -> str:
    return f"in {room}" if room else "in all rooms"


def _describe(ban: dict[str, Any]) -> str:
    end = f"until {datetime.fromtimestamp(ban['until'] // 1000).astimezone()}" if ban["until"] else "for good"
    reason = f": {ban['reason']!r}" if ban["reason"] else ""
    return f"{ban.get('user') or ban['address']} is banned {_scope(ban['room'])} {end}{reason}"
