"""`hubbub reports`."""

from urllib.parse import quote

import click

from hubbub.kit import Backend, backend_command, counted, printable


def _path(room: str, *rest: str) -> str:
    return "/v1/rooms/" + "/".join(quote(part, safe="") for part in (room, "reports", *rest))


@click.group()
def reports() -> None:
    """Decide on lines that have been reported."""


@reports.command("list")
@click.argument("room")
@backend_command
def list_(backend: Backend, room: str) -> None:
    """Show the lines that wait, oldest first."""
    after = ""
    while after is not None:
        page = backend.request("GET", _path(room), params={"after": after})
        for line in page["reports"]:
            count = counted(line["count"], "report")
            click.echo(printable(f"{line['target']}  {count}  {line['user']}: {line['text']}"))
            for report in line["reports"]:
                who = report.get("user") or f"[{report['source']}]"
                click.echo(printable(f"  {who}: {report.get('reason', 'no reason given')}"))
        after = page["next"]


@reports.command()
@click.argument("room")
@click.argument("target", metavar="ID")
@click.option("--label", default="spam", show_default=True, help="Its category, for training.")
@backend_command
def uphold(backend: Backend, room: str, target: str, label: str) -> None:
    """Delete a reported line."""
    backend.request("POST", _path(room, target, "uphold"), json={"label": label})
    click.echo("Upheld, and the line is deleted.")


@reports.command()
@click.argument("room")
@click.argument("target", metavar="ID")
@backend_command
def dismiss(backend: Backend, room: str, target: str) -> None:
    """Leave a reported line as it is."""
    backend.request("POST", _path(room, target, "dismiss"))
    click.echo("Dismissed.")
