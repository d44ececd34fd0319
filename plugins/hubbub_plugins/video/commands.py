"""`hubbub video`. A node imports this too, so what only a worker needs is imported when it runs."""

import json
import logging
import re
import sys
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any
from urllib.parse import quote, urljoin

import click
import structlog
import trio

from hubbub import Backend, Refusal, backend_command, check_room_name

from .extras import needing_extra
from .programs import Failure, find_program
from .settings import Plan
from .wire import check_relay, room_path

UNHEALTHY = 3


def _checked(check: Callable[[str], str]) -> Callable[..., str | None]:
    def callback(_: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
        try:
            return value if value is None or (not value and parameter.name == "relay") else check(value)
        except (Refusal, ValueError) as error:
            raise Failure(f"{parameter.human_readable_name.upper()}: {error}") from None

    return callback


def _check_listener(address: str) -> str:
    if not (found := re.fullmatch(r".+:([0-9]{1,5})", address)) or not 0 < int(found[1]) < 65_536:
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:1935")
    return address


_room = click.argument("room", callback=_checked(check_room_name))
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_title = click.option("--title", help="The show's title.")
_keep = click.option("--keep/--no-keep", default=None, help="Whether to keep shows as replays.")
_relay = click.option(
    "--relay", metavar="URL", callback=_checked(check_relay), help="An RTMP address to send it on to."
)


def _work(backend: Backend, job: Callable[..., Awaitable[None]], *arguments: object) -> None:
    from .link import Link, open_client

    async def main() -> None:
        async with open_client(backend) as client:
            await job(Link(client), *arguments)

    render = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
    )
    structlog.configure(
        [structlog.processors.add_log_level, structlog.processors.TimeStamper("%H:%M:%S", utc=False), render],
        structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.PrintLoggerFactory(sys.stdout),
    )
    trio.run(main)


@click.group()
def video() -> None:
    """Live video: put it on air, and watch its health."""


@video.command()
@_room
@click.argument("source")
@click.option("--loop", is_flag=True, help="Play a file again and again.")
@_title
@_keep
@_relay
@backend_command
def ingest(backend: Backend, room: str, source: str, loop: bool, title: str | None, **options: Any) -> None:
    """Broadcast SOURCE in ROOM: a file, played in real time, or a URL that ffmpeg reads."""
    find_program("ffmpeg")
    with needing_extra():
        from .worker import studio
        from .worker.outbox import Billing
        from .worker.source import Source
    changes = {name: value for name, value in options.items() if value is not None}
    _work(
        backend,
        studio.ingest,
        Billing(room, title=title and title[:300]),
        Source.named(source, loop=loop),
        changes,
    )


@video.command()
@click.option(
    "--rtmp",
    metavar="HOST:PORT",
    default="127.0.0.1:1935",
    show_default=True,
    callback=_checked(_check_listener),
    help="Where hosts publish, and RTMP players read.",
)
@click.option(
    "--rtsp", metavar="HOST:PORT", callback=_checked(_check_listener), help="Also serve RTSP players here."
)
@click.option(
    "--max-streams", type=click.IntRange(1), default=8, show_default=True, help="Refuse more publishers."
)
@backend_command
def serve(backend: Backend, rtmp: str, rtsp: str | None, max_streams: int) -> None:
    """Take RTMP from hosts with a stream key, and broadcast it in their rooms."""
    find_program("ffmpeg")
    with needing_extra():
        from .worker import studio
        from .worker.mediamtx import Listeners
    _work(backend, studio.serve, Listeners(rtmp, rtsp), max_streams)


@video.command()
@click.argument("playlist")
@click.option(
    "--seconds",
    type=click.FloatRange(0, 86_400),
    help="Watch this long; 0 only reads it. Default: until it can be judged.",
)
@click.option("--follow", is_flag=True, help="Print each change until the stream ends.")
@click.option(
    "--report",
    "room",
    metavar="ROOM",
    callback=_checked(check_room_name),
    help="Follow, and make what is found part of this room's health.",
)
@click.option(
    "--allow-host",
    "hosts",
    metavar="GLOB",
    multiple=True,
    help="Also contact this host, if a playlist names it.",
)
@click.option(
    "--black-seconds", type=click.FloatRange(1, 25), default=Plan().black_seconds, show_default=True
)
@click.option(
    "--frozen-seconds", type=click.FloatRange(1, 86_400), default=Plan().frozen_seconds, show_default=True
)
@_json
@click.option(
    "--url", envvar="HUBBUB_URL", help="For --report: the node's address. Default: the local node's."
)
def probe(
    playlist: str,
    seconds: float | None,
    follow: bool,
    room: str | None,
    hosts: tuple[str, ...],
    as_json: bool,
    url: str | None,
    **limits: Any,
) -> None:
    """Check any HLS stream. PLAYLIST is a URL or a file. Exits with 3 if the stream has a fault."""
    find_program("ffmpeg")
    with needing_extra():
        from .probe.session import Probe
    session = Probe(playlist, hosts, as_json, Plan(**limits))
    if room or follow:
        backend = backend_command(lambda found: found)(url, None, None) if room else None
        trio.run(session.follow, backend, room)
        return
    found = trio.run(session.judge, seconds)
    if found["problems"] or found["state"] in ("stalled", "black", "frozen"):
        sys.exit(UNHEALTHY)


@video.command()
@_room
@click.option("--user", help="The host whom it is for; their followers are told when they go live.")
@click.option("--revoke", is_flag=True, help="Only revoke the room's key.")
@_json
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


@video.command()
@_room
@_title
@_keep
@_relay
@backend_command
def options(backend: Backend, room: str, **given: Any) -> None:
    """Show or set ROOM's options, for its next broadcast. An empty --title or --relay removes it."""
    changes = {name: None if value == "" else value for name, value in given.items() if value is not None}
    now = backend.request("PATCH" if changes else "GET", f"{room_path(room)}/options", json=changes or None)
    click.echo(json.dumps(now, ensure_ascii=False))


@video.command()
@click.argument("room", required=False, callback=_checked(check_room_name))
@_json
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


@video.command()
@_room
@backend_command
def end(backend: Backend, room: str) -> None:
    """End ROOM's show now, without waiting for the host to come back."""
    backend.request("POST", f"{room_path(room)}/end")


@video.command()
@_room
@click.option("--reason", default="by an operator")
@backend_command
def stop(backend: Backend, room: str, reason: str) -> None:
    """Take ROOM's video off the air and close its chat, until `allow`."""
    backend.request("PUT", f"{room_path(room)}/stop", json={"reason": reason})


@video.command()
@_room
@backend_command
def allow(backend: Backend, room: str) -> None:
    """Lift a stop: ROOM may broadcast and chat again."""
    backend.request("DELETE", f"{room_path(room)}/stop")


@video.command()
@_room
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
            title = "".join(filter(str.isprintable, each["title"]))
            click.echo(f"{each['id']}  {began:%Y-%m-%d %H:%M}  {each['seconds']:.0f} s  {page_url}  {title}")
        after = page["next"]
