"""The commands for a node's rows, works and actions."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
import msgspec

from hubbub.kit import (
    Backend,
    UnreadableFile,
    backend_command,
    counted,
    encoding_option,
    open_progress,
    tracked,
)

from ..records import read_objects, to_write
from .display import FILE, Json, complain, say, show_explanation, show_work

BATCH_ROWS = 200
BATCH_BYTES = 500_000


@click.command("import")
@click.argument("file", type=FILE)
@click.option(
    "--as-of",
    type=datetime.fromisoformat,
    metavar="TIME",
    help="When its data was true, in ISO 8601. Default: when the file was written.",
)
@encoding_option
@backend_command
def import_(backend: Backend, encoding: str | None, file: Path, as_of: datetime | None) -> None:
    """Store the records in a JSON Lines file. A row that is newer is left alone."""
    totals: Counter[str] = Counter()
    with open_progress() as progress:
        task = progress.add_task("Importing", total=None)
        for batch in _batches(file, encoding, as_of):
            answer = backend.request("POST", "/v1/catalog/rows", json=list(batch.values()))
            for error in answer.pop("errors"):
                complain(file, list(batch)[error["index"]], error["problem"])
            totals.update(answer)
            progress.advance(task, len(batch))
    if not totals.total():
        raise UnreadableFile(file, "it has no usable records; each is one JSON object on a line of its own")
    say(", ".join(f"{count:,} {effect}" for effect, count in totals.items() if count) + ".")


def _batches(file: Path, encoding: str | None, as_of: datetime | None) -> Iterator[dict[int, Json]]:
    batch: dict[int, Json] = {}
    size = 0
    for line, fields in read_objects(file, partial(complain, file), encoding):
        as_of = as_of or datetime.fromtimestamp(file.stat().st_mtime)
        try:
            write = to_write(fields, int(as_of.timestamp() * 1000))
        except ValueError as error:
            complain(file, line, str(error))
            continue
        place = {
            "site": write.key[0],
            "url": write.key[1],
            "version": write.version,
            "removed": write.removed,
        }
        batch[line] = place | msgspec.to_builtins(write.record or {}) | (write.statistics or {})
        size += len(msgspec.json.encode(batch[line]))
        if len(batch) == BATCH_ROWS or size > BATCH_BYTES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch


@click.command()
@click.argument("site")
@backend_command
def export(backend: Backend, site: str) -> None:
    """Print a site's rows as JSON Lines. `import` and `match` can read them."""
    for page in _pages(backend, "GET", "/v1/catalog/rows", site=site):
        for row in page["rows"]:
            record, statistics = row.pop("record"), row.pop("statistics")
            click.echo(msgspec.json.encode(row | record | statistics))


@click.command()
@click.argument("title")
@backend_command
def find(backend: Backend, title: str) -> None:
    """Show the works whose words begin as TITLE's do, or else those called something like it."""
    for page in _pages(backend, "GET", "/v1/catalog/works", title=title):
        if not page["works"] and not page["next"]:
            raise click.ClickException("no work has such a title")
        for work in page["works"]:
            show_work(work)


@click.command()
@click.argument("rows", nargs=4, metavar="SITE URL SITE URL")
@backend_command
def why(backend: Backend, rows: tuple[str, ...]) -> None:
    """Explain why two rows are, or are not, the same work."""
    query = dict(zip(("site", "url", "other_site", "other_url"), rows, strict=True))
    show_explanation(backend.request("GET", "/v1/catalog/explain", params=query))


@click.command()
@click.argument("work", type=click.IntRange(1))
@click.argument("other", type=click.IntRange(1))
@backend_command
def merge(backend: Backend, work: int, other: int) -> None:
    """Make two works one, for good."""
    show_work(backend.request("POST", f"/v1/catalog/works/{work}/merge", json={"work": other}))


@click.command()
@click.argument("site")
@click.argument("page", metavar="URL")
@backend_command
def split(backend: Backend, site: str, page: str) -> None:
    """Take a row out of its work, for good."""
    show_work(backend.request("POST", "/v1/catalog/split", json={"site": site, "url": page}))


@click.command()
@click.argument("name")
@click.argument("verb", type=click.Choice(["retry", "rerun", "discard"]))
@backend_command
def action(backend: Backend, name: str, verb: str) -> None:
    """Steer an action. It can retry its failures now, rerun on every row, or discard what waits."""
    path = f"/v1/catalog/actions/{quote(name, safe='')}"
    if verb == "retry":
        say(f"Retrying {counted(backend.request('POST', f'{path}/retry')['marks'], 'change')}.")
    elif verb == "discard":
        say(f"Discarded {counted(backend.request('DELETE', f'{path}/marks')['marks'], 'change')}.")
    else:
        count = sum(page["rows"] for page in tracked(_pages(backend, "POST", f"{path}/rerun"), "Marking"))
        say(f"Marked {counted(count, 'row')} for {name}.")


def _pages(backend: Backend, method: str, path: str, **query: Any) -> Iterator[Json]:
    after = ""
    while after is not None:
        yield (page := backend.request(method, path, params=query | {"after": after, "limit": 500}))
        after = page["next"]


COMMANDS = [import_, export, find, why, merge, split, action]
