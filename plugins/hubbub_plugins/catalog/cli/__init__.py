"""`hubbub catalog`."""

import click

from . import files, rows, sites


@click.group(commands=[*files.COMMANDS, *sites.COMMANDS, *rows.COMMANDS])
def catalog() -> None:
    """Crawl sites for videos, and keep one record of each work."""
