"""`hubbub directory`."""

import click

from . import admin, loading, reading

directory = click.Group(
    "directory",
    [*loading.COMMANDS, *reading.COMMANDS, *admin.COMMANDS],
    help="Load, query and run the streamer directory.",
)
