"""`load` and `reconcile`: the commands that read a file."""

from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hubbub.kit import Backend, backend_command, encoding_option, json_line, open_progress, printable

from ..sdk import Update
from .common import open_directory, overview, parse_types, path

if TYPE_CHECKING:
    from ..files.sheet import Sheet

PATIENCE = 30


def _file_command(command: Callable[..., None]) -> click.Command:
    for add in (
        encoding_option,
        click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="How to read 01/02/2030."),
        click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, as in 1,234."),
        click.option("--version", "version_column", metavar="COLUMN", help="The column with rows' versions."),
        click.option("--source", default="load", show_default=True, help="The source that the file is from."),
        click.option("--id", "id_column", metavar="COLUMN", required=True, help="The column with rows' ids."),
        click.argument("file", type=Path),
        click.argument("index"),
    ):
        command = add(command)
    return click.command()(command)


@_file_command
@click.option("--type", "types", metavar="COLUMN=TYPE", multiple=True, help="In place of the inferred type.")
@click.option("--no-infer", is_flag=True, help="Refuse columns that are not declared.")
@backend_command
def load(
    backend: Backend, index: str, source: str, types: tuple[str, ...], no_infer: bool, **file: Any
) -> None:
    """Load a CSV or JSON Lines FILE into INDEX, and wait until its rows are searchable."""
    declared, dead_before = _state_of(backend, index, source)
    sheet = _read(declared, source, types=parse_types(types), infer=not no_infer, **file)
    terms = {name: {"type": type_, "source": source} for name, type_ in sheet.types.items()}
    backend.request("PATCH", path("indexes", index), json={"fields": terms})
    for name, type_ in sheet.types.items():
        if name not in declared:
            click.echo(f"New field: {name} ({type_})", err=True)
    with open_directory(backend, source, PATIENCE) as directory, open_progress() as progress:
        directory.write(index, progress.track(sheet.documents, description="Sending"))
        progress.add_task("Indexing", total=None)
        dead = directory.flush(index) - dead_before
    if dead > 0:
        raise click.ClickException(
            f"{dead} rows were not written: see `hubbub directory dead {index} {source}`"
        )
    click.echo(f"Loaded {len(sheet.documents):,} rows into {index}")


@_file_command
@click.option("--repair", is_flag=True, help="Make the index match the file.")
@click.option("--as-of", type=int, metavar="VERSION", help="Leave later versions alone. Default: now.")
@backend_command
def reconcile(
    backend: Backend, index: str, source: str, repair: bool, as_of: int | None, **file: Any
) -> None:
    """Print how INDEX differs from FILE, a snapshot of all of a source's documents, as JSON Lines."""
    declared, dead_before = _state_of(backend, index, source)
    sheet = _read(declared, source, infer=False, **file)
    nulls = dict.fromkeys(sheet.types)
    snapshot = (Update(each.id, nulls | dict(each.fields), each.version) for each in sheet.documents)
    kinds, newer = Counter[str](), 0
    with open_directory(backend, source, PATIENCE) as directory, open_progress("Comparing"):
        for difference in directory.reconcile(index, snapshot, repair=repair, as_of=as_of):
            print(json_line(asdict(difference)))
            kinds[difference.kind] += 1
            newer += bool(difference.newer)
        if repair and (dead := directory.flush(index) - dead_before) > 0:
            raise click.ClickException(f"{dead} repairs failed: see `hubbub directory dead {index} {source}`")
    found = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items()) or "No differences"
    outcome = "; repaired" if repair and kinds else ""
    click.echo(found + outcome + (f"; {newer:,} are newer in the index, and stay" if newer else ""), err=True)


def _state_of(backend: Backend, index: str, source: str) -> tuple[dict[str, Any], int]:
    """The index's fields by name, and the source's number of dead letters."""
    for each in overview(backend)["indexes"]:
        if each["name"] == index:
            dead = sum(queue["dead"] for queue in each["queues"] if queue["source"] == source)
            return {field["name"]: field for field in each["fields"]}, dead
    return {}, 0


def _read(declared: dict[str, Any], source: str, file: Path, **options: Any) -> "Sheet":
    if not find_spec("dateutil"):
        raise click.ClickException("reading files needs `pip install 'hubbub[directory]'`")
    from ..files.sheet import Options, read_sheet

    with open_progress("Reading"):
        sheet = read_sheet(file, Options(declared=declared, source=source, **options))
    for note in sheet.notes:
        click.echo(printable(note), err=True)
    return sheet


COMMANDS = [load, reconcile]
