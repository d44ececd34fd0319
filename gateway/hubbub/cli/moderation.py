"""Commands for moderators. `bans` and `modes` come from their plugins."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any
from urllib.parse import quote

import click

from ..kit.backend import Backend, backend_command
from ..kit.terminal import echo_json, one_line, printable

_TEACHING = ("held.approve", "held.refuse", "line.delete", "report.uphold")
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _path(kind: str, name: str, *rest: str) -> str:
    return "/".join(("/v1", kind, *(quote(part, safe="") for part in (name, *rest))))


def _moment(milliseconds: int) -> str:
    return str(datetime.fromtimestamp(milliseconds // 1000).astimezone())


@click.command()
@click.argument("room")
@click.argument("line_id", metavar="ID")
@click.option("--label", default="spam", show_default=True, help="Its category for training, or ''.")
@backend_command
def delete(backend: Backend, room: str, line_id: str, label: str) -> None:
    """Delete one line."""
    backend.request("DELETE", _path("rooms", room, "events", line_id), json={"label": label or None})
    click.echo("Deleted.")


@click.command()
@click.argument("room")
@backend_command
def clear(backend: Backend, room: str) -> None:
    """Delete a room's live chat. Older lines stay in its archive."""
    backend.request("POST", _path("rooms", room, "clear"))
    click.echo("Cleared.")


@click.command()
@click.argument("user")
@click.option("--room", help="Default: all rooms.")
@backend_command
def purge(backend: Backend, user: str, room: str | None) -> None:
    """Delete a user's lines."""
    rooms = backend.request("POST", _path("users", user, "purge"), json={"room": room})["rooms"]
    click.echo(f"Purged in {', '.join(rooms)}." if rooms else "No room's log has a line of the user's.")


@click.command()
@click.argument("user")
@click.option("--revoke", is_flag=True, help="Also refuse the tokens issued until now.")
@click.option("--seconds", type=float, help="For how long to refuse them. Default: for good.")
@click.option("--restore", is_flag=True, help="Disconnect no one, and accept revoked tokens again.")
@backend_command
def disconnect(backend: Backend, user: str, restore: bool, **terms: Any) -> None:
    """End a user's sessions on every node."""
    if restore:
        backend.request("DELETE", _path("users", user, "revocation"))
    else:
        backend.request("POST", _path("users", user, "disconnect"), json=terms)
    click.echo("Restored." if restore else "Disconnected.")


@click.group()
def held() -> None:
    """Decide on lines that filters have held."""


@held.command("list")
@click.argument("room")
@backend_command
def list_held(backend: Backend, room: str) -> None:
    """Show the oldest 1,000 that wait."""
    for line in backend.request("GET", _path("rooms", room, "held"), params={"limit": 1000})["held"]:
        event = line["event"]
        sender = event["user"] + (f" (now {line['barred']})" if "barred" in line else "")
        click.echo(printable(f"{event['id']}  {line['reason']}  {sender}: {event['text']}"))


@held.command()
@click.argument("room")
@click.argument("line_id", metavar="ID")
@backend_command
def approve(backend: Backend, room: str, line_id: str) -> None:
    """Deliver a held line."""
    backend.request("POST", _path("rooms", room, "held", line_id, "approve"))
    click.echo("Approved.")


@held.command()
@click.argument("room")
@click.argument("line_id", metavar="ID")
@click.option("--label", default="spam", show_default=True, help="Its category, for training.")
@backend_command
def refuse(backend: Backend, room: str, line_id: str, label: str) -> None:
    """Drop a held line."""
    backend.request("POST", _path("rooms", room, "held", line_id, "refuse"), json={"label": label})
    click.echo("Refused.")


@held.command()
@click.option("--room", help="Default: all.")
@backend_command
def export(backend: Backend, room: str | None) -> None:
    """Print moderators' decisions as label<TAB>text, for `hubbub spam train`.

    They are those on held lines, deletions and upheld reports. A line has only its latest.
    """
    seen = set()
    for entry in _audit_entries(backend, room):
        if entry["action"] not in _TEACHING or "text" not in entry["details"]:
            continue
        if (line := (entry["room"], entry["details"].get("id"))) not in seen:
            seen.add(line)
            text = one_line(entry["details"]["text"])
            # A spreadsheet would take these for the start of a formula or a quotation.
            guard = " " * text.startswith(("=", "+", "-", "@", '"'))
            click.echo(f"{entry['details']['label']}\t{guard}{text}")


def _audit_entries(backend: Backend, room: str | None) -> Iterator[dict[str, Any]]:
    before = ""
    while before is not None:
        page = backend.request("GET", "/v1/audit", params={"room": room, "before": before, "limit": 500})
        yield from page["entries"]
        if "trimmed" in page:
            click.echo(
                f"{page['trimmed']:,} older entries were trimmed; a database would keep them.", err=True
            )
        if "incomplete" in page:
            click.echo(f"Warning: {page['incomplete']}.", err=True)
        before = page["next"]


@click.command()
@click.option("--room", help="Default: everything.")
@click.option("--limit", default=50, type=click.IntRange(min=1), show_default=True)
@_json_option
@backend_command
def audit(backend: Backend, room: str | None, limit: int, as_json: bool) -> None:
    """Show who did what, newest first."""
    entries = list(islice(_audit_entries(backend, room), limit))
    if as_json:
        return echo_json(entries)
    for entry in entries:
        details = " ".join(f"{key}={value!r}" for key, value in entry["details"].items() if value is not None)
        where = entry["room"] or "-"
        click.echo(
            printable(f"{_moment(entry['at'])}  {entry['actor']}  {entry['action']}  {where}  {details}")
        )
    return None


@click.command()
@click.option("--id", help="A line's id.")
@click.option("--user", help="Alone, it shows the user's recent lines.")
@click.option("--name", help="The name that was shown, in place of --user.")
@click.option("--ref", help="With --user.")
@click.option("--room")
@_json_option
@backend_command
def trace(backend: Backend, as_json: bool, **wanted: str | None) -> None:
    """Show what became of a line, and why."""
    lines = backend.request("GET", "/v1/trace", params=wanted)["lines"]
    if as_json:
        return echo_json(lines)
    if not lines:
        raise click.ClickException("no such line is on record; it is too old, or never reached a node")
    stories: dict[object, list[dict[str, Any]]] = {}
    for place, line in enumerate(lines):
        stories.setdefault(line["id"] or place, []).insert(0, line)
    for story in stories.values():
        first = story[0]
        click.echo(printable(f"{_moment(first['at'])}  {first['room']}  {first['user']}: {first['text']}"))
        for row in (row for line in story for row in _story_of(line)):
            click.echo(printable(row))
    return None


def _story_of(line: dict[str, Any]) -> Iterator[str]:
    for step in line["steps"]:
        yield f"  {step['filter']}: {step['verdict']} {step['reason'] or ''}".rstrip()
        for cause in step["causes"]:
            version = cause["version"] and f"version {cause['version']}"
            origin = " ".join(filter(None, (cause["source"], version, cause["category"])))
            yield f"    {cause['rule']!r}  {origin}"
    if line.get("after"):
        deed = "deleted" if line["steps"][0]["verdict"] == "reject" else "reported"
        yield f"  {deed} after it was published"
        return
    fate = [line["status"], line["reason"] and f"({line['reason']})", line["id"] and f"as {line['id']}"]
    if audience := line["audience"]:
        named = [*(f"bucket {bucket}" for bucket in audience["buckets"]), *audience["users"]]
        fate.append(f"for {'the whole room' if audience['everyone'] else ', '.join(named) or 'no one'}")
    fate += line["decided_by"] and f"by {line['decided_by']}", line["deleted"] and "and later deleted"
    yield f"  {' '.join(filter(None, fate))}"


COMMANDS = [audit, clear, delete, disconnect, held, purge, trace]
