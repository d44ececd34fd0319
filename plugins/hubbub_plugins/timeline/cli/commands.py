"""`hubbub timeline`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click

from hubbub import BackgroundNode, node_command
from hubbub.kit import Backend, backend_command, encoding_option, tracked

from ..settings import Settings
from ..sql import open_database
from .follow_files import read_follows

BATCH = 5000


@click.group()
def timeline() -> None:
    """Follows, and the fan-out of posts."""


@timeline.command("import-follows")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--mutual", is_flag=True, help="Each row's users follow each other.")
@click.option("--header/--no-header", default=None, help="Whether row 1 is a heading. Default: by its words.")
@encoding_option
@backend_command
def import_follows(
    backend: Backend, encoding: str | None, file: Path, mutual: bool, header: bool | None
) -> None:
    """Add the follows in FILE, a table of two columns: follower, followed. It is safe to run again."""
    rows = read_follows(file, header, encoding)
    pairs, added = [pair for pair in rows if pair[0] != pair[1]], 0
    for start in tracked(range(0, len(pairs), BATCH), "Importing"):
        batch = {"follows": pairs[start : start + BATCH], "mutual": mutual}
        added += _request(backend, "POST", "/follows", json=batch)["added"]
    follower, followed = rows[0]
    click.echo(
        f"Added {added:,} follows from {len(rows):,} rows. In the first, {follower!r} follows {followed!r}."
    )
    if skipped := len(rows) - len(pairs):
        click.echo(f"Left out {skipped:,} in which a user follows themselves.")


@timeline.command()
@backend_command
def status(backend: Backend) -> None:
    """Show what the workers have yet to do."""
    state = _request(backend, "GET", "")
    queued = "{queued_posts:,} posts, {queued_inboxes:,} inboxes".format(**state)
    click.echo(f"Mode: {state['mode']}. Queued: {queued}. Lag: {state['lag_seconds']:,.0f} s.")


@timeline.command()
@click.argument("user")
@backend_command
def purge(backend: Backend, user: str) -> None:
    """Delete all of USER's posts for good, held ones too."""
    deleted = _request(backend, "POST", f"/users/{quote(user, safe='')}/purge")["deleted"]
    click.echo(f"Deleted {deleted:,} posts.")


@timeline.command()
@node_command("timeline")
async def worker(node: BackgroundNode, settings: Mapping[str, Any]) -> None:
    """Fan posts out until stopped. Any number may run, with the nodes' store, database and settings."""
    from ..sql import clock
    from ..worker import Worker

    options, database = Settings(**settings), open_database(node)
    await database.read(clock.latest)  # a wrong URL ends it now, while an outage later is waited out
    node.log.info("the worker has started")
    await Worker(node, database, options).run()


def _request(backend: Backend, method: str, path: str, **options: Any) -> Any:
    absent = "this node has no timelines: add `timeline` to plugins.enable"
    return backend.request(method, f"/v1/timelines{path}", absent=absent, **options)
