"""`hubbub video`."""

import click

from .managing import allow, end, key, options, replays, status, stop
from .running import ingest, probe, serve

video = click.Group(
    "video",
    [ingest, serve, probe, key, options, status, end, stop, allow, replays],
    help="Live video: put it on air, and watch its health.",
)
