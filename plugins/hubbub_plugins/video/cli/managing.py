"""The commands that only ask a node."""

import json
from datetime import datetime
from typing import Any
from urllib.parse import quote, urljoin

import click

from hubbub import check_room_name
from hubbub.kit import Backend, backend_command, one_line

from ..wire import room_path
from .parameters import checked, json_option, keep_option, relay_option, room_argument, title_option


@click.command()
@room_argument
@click.option("--user", help="The host whom it is for; their followers are told when they go live.")
@click.option("--revoke", is_flag=True, help="Only revoke the room's key.")
@json_option
@backend_command
def key(backend: Backend, room: str, user: str | None, revoke: bool, as_json: bool) -> None:
    """Make a stream key for ROOM. The one before stops working, even on air."""
    if revoke:
        backend.request("DELETE", f"{room_path(room)}/key")
        click.echo(f"{room} has no stream key now.")
        return
    made = backend.request("POST", f"{room_path(room)}/key", json={"user": user})
    words = f"Server:     {made['server']}\nStream key: {made['stream_key']}\nFor ffmpeg: {made['url']}"
    click.echo(json.dumps(made) if as_json else words)


@click.command()
@room_argument
@title_option
@keep_option
@relay_option
@backend_command
def options(backend: Backend, room: str, **given: Any) -> None:
    """Show or set ROOM's options, for its next broadcast. An empty --title or --relay removes it."""
    changes = {name: None if value == "" else value for name, value in given.items() if value is not None}
    now = backend.request("PATCH" if changes else "GET", f"{room_path(room)}/options", json=changes or None)
    click.echo(json.dumps(now, ensure_ascii=False))


@click.command()
@click.argument("room", required=False, callback=checked(check_room_name))
@json_option
@backend_command
def status(backend: Backend, room: str | None, as_json: bool) -> None:
    """Show the health of ROOM's stream, or of all."""
    answer = backend.request("GET", f"{room_path(room)}/health" if room else "/v1/video")
    if as_json:
        click.echo(json.dumps(answer))
        return
    for stream in [answer] if room else answer["streams"]:
        renditions = " ".join(each["name"] for each in stream.get("show", {}).get("renditions", ()))
        click.echo(f"{stream['room']}: {stream['state']} {renditions}".rstrip())
        for stage in stream["stages"]:
            if room or not stage["ok"]:
                click.echo(f"  {stage['name']:<11}{stage['fault'] or 'ok'}")


@click.command()
@room_argument
@backend_command
def end(backend: Backend, room: str) -> None:
    """End ROOM's show now, without waiting for the host to come back."""
    backend.request("POST", f"{room_path(room)}/end")


@click.command()
@room_argument
@click.option("--reason", default="by an operator")
@backend_command
def stop(backend: Backend, room: str, reason: str) -> None:
    """Take ROOM's video off the air and close its chat, until `allow`."""
    backend.request("PUT", f"{room_path(room)}/stop", json={"reason": reason})


@click.command()
@room_argument
@backend_command
def allow(backend: Backend, room: str) -> None:
    """Lift a stop: ROOM may broadcast and chat again."""
    backend.request("DELETE", f"{room_path(room)}/stop")


@click.command()
@room_argument
@click.option("--delete", "id", metavar="ID", help="Delete this replay.")
@backend_command
def replays(backend: Backend, room: str, id: str | None) -> None:
    """List ROOM's replays, newest first."""
    if id:
        backend.request("DELETE", f"{room_path(room)}/replays/{quote(id, safe='')}")
        return
    after: str | None = ""
    while after is not None:
        page = backend.request("GET", f"{room_path(room)}/replays", params={"after": after})
        for each in page["replays"]:
            began = datetime.fromtimestamp(each["started_at"] / 1000)
            page_url = urljoin(backend.url, each["url"])
            title = one_line(each["title"])
            click.echo(f"{each['id']}  {began:%Y-%m-%d %H:%M}  {each['seconds']:.0f} s  {page_url}  {title}")
        after = page["next"]
