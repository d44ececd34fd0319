"""The commands that run programs. A node imports this too, so a worker's code is imported when it runs."""

import logging
import re
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import click
import structlog
import trio

from hubbub import Backend, backend_command, check_room_name

from ..extras import needing_extra
from ..programs import find_program
from ..settings import Plan
from .parameters import checked, json_option, keep_option, relay_option, room_argument, title_option

UNHEALTHY = 3


def _check_listener(address: str) -> str:
    if not (found := re.fullmatch(r".+:([0-9]{1,5})", address)) or not 0 < int(found[1]) < 65_536:
        raise ValueError("expected HOST:PORT, such as 127.0.0.1:1935")
    return address


def _work(backend: Backend, job: Callable[..., Awaitable[None]], *arguments: object) -> None:
    from ..link import Link, open_client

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
    try:
        trio.run(main)
    except ExceptionGroup as group:  # one cause, such as a stop, may fail several parts at once
        raise group.exceptions[0] from None


@click.command()
@room_argument
@click.argument("source")
@click.option("--loop", is_flag=True, help="Play a file again and again.")
@title_option
@keep_option
@relay_option
@backend_command
def ingest(backend: Backend, room: str, source: str, loop: bool, title: str | None, **options: Any) -> None:
    """Broadcast SOURCE in ROOM: a file, played in real time, or a URL that ffmpeg reads."""
    find_program("ffmpeg")
    with needing_extra():
        from ..worker import studio
        from ..worker.outbox import Billing
        from ..worker.source import Source
    changes = {name: value for name, value in options.items() if value is not None}
    _work(
        backend,
        studio.ingest,
        Billing(room, title=title and title[:300]),
        Source.named(source, loop=loop),
        changes,
    )


@click.command()
@click.option(
    "--rtmp",
    metavar="HOST:PORT",
    default="127.0.0.1:1935",
    show_default=True,
    callback=checked(_check_listener),
    help="Where hosts publish, and RTMP players read.",
)
@click.option(
    "--rtsp", metavar="HOST:PORT", callback=checked(_check_listener), help="Also serve RTSP players here."
)
@click.option(
    "--max-streams", type=click.IntRange(1), default=8, show_default=True, help="Refuse more publishers."
)
@backend_command
def serve(backend: Backend, rtmp: str, rtsp: str | None, max_streams: int) -> None:
    """Take RTMP from hosts with a stream key, and broadcast it in their rooms."""
    find_program("ffmpeg")
    with needing_extra():
        from ..worker import studio
        from ..worker.mediamtx import Listeners
    _work(backend, studio.serve, Listeners(rtmp, rtsp), max_streams)


@click.command()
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
    callback=checked(check_room_name),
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
@json_option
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
        from ..probe.session import Probe
    session = Probe(playlist, hosts, as_json, Plan(**limits))
    if room or follow:
        backend = backend_command(lambda found: found)(url, None, None) if room else None
        trio.run(session.follow, backend, room)
        return
    found = trio.run(session.judge, seconds)
    if found["problems"] or found["state"] in ("stalled", "black", "frozen"):
        sys.exit(UNHEALTHY)
