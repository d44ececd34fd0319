"""`hubbub backup` and `hubbub restore`."""

import gc
import json
import os
import secrets
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import click

from ..backup.file import BackupError, End, read_frames
from ..kit.backend import Backend, backend_command
from ..kit.children import stop_signals
from ..kit.files import UnreadableFile
from ..kit.progress import open_progress, open_stages
from ..kit.terminal import echo_table, printable

PIECE_BYTES = 512 << 10
_FILE = click.argument("file", type=click.Path(path_type=Path, dir_okay=False))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (BackupError, OSError) as error:
        raise UnreadableFile(path, printable(getattr(error, "strerror", None) or str(error))) from None


def _prepare(file: Path) -> None:
    """Refuses a pipe, and makes a stop signal clean up as Ctrl-C does."""
    with _naming(file):
        if str(file) == "-" or (file.exists() and not file.is_file()):
            raise BackupError("a backup is read twice, so it must be an ordinary file, and not a pipe")
    for number in stop_signals():
        signal.signal(number, signal.default_int_handler)


def _verify(file: BinaryIO) -> End:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    with open_stages() as report:
        for records in read_frames(file):
            report("Verifying", file.tell(), size)
            last = records[-1]
    assert isinstance(last, End)
    return last


@click.command()
@_FILE
@click.option("--database", is_flag=True, help="Add the SQL database: the archive and all plugins' tables.")
@backend_command
def backup(backend: Backend, file: Path, database: bool) -> None:
    """Save a running site's data in FILE, which is replaced only by a whole backup."""
    _prepare(file)
    with _naming(file):
        target = file.resolve()
        handle, draft = tempfile.mkstemp(".partial", f".{target.name[:50]}.", target.parent)
        try:
            with os.fdopen(handle, "w+b") as output:
                with open_progress() as progress:
                    bar = progress.add_task("Backing up", total=None)
                    for chunk in backend.chunks(f"/v1/backup?database={json.dumps(database)}"):
                        output.write(chunk)
                        progress.update(bar, description=f"Backing up: {output.tell() / 1e6:,.1f} MB")
                end, size = _verify(output), output.tell()
                os.fsync(output)
            Path(draft).replace(target)
        finally:
            Path(draft).unlink(missing_ok=True)
        with suppress(OSError):  # not every file system can do this for a folder
            os.fsync(folder := os.open(target.parent, os.O_RDONLY))
            os.close(folder)
    click.echo(printable(f"Wrote {file}: {size:,} bytes, {'with' if database else 'without'} the database."))
    _warn_of_omissions(end)


def _warn_of_omissions(end: End) -> None:
    if end.left_out:
        listed = printable(", ".join(end.left_out), 2000)
        click.echo(f"Warning: no running plugin claimed these, so the backup lacks them: {listed}.", err=True)


@click.command()
@_FILE
@click.option("--yes", "-y", is_flag=True, help="Do not ask before replacing a site's data.")
@click.option("--dry-run", is_flag=True, help="Only show what would change.")
@click.option("--skip-missing", is_flag=True, help="Go without the data of plugins that this site lacks.")
@backend_command
def restore(backend: Backend, file: Path, yes: bool, dry_run: bool, skip_missing: bool) -> None:
    """Put a running site's data back as it is in the backup FILE.

    Erasures, revocations, deletions and audit entries from after the backup stay in force.
    """
    _prepare(file)
    path = f"/v1/restores/{secrets.token_hex(16)}"
    try:
        with _naming(file), file.open("rb") as source:
            end = _verify(source)
            _upload(backend, path, source)
        _warn_of_omissions(end)
        mode = "plan" if dry_run else "apply" if yes else "if-empty"
        restored = _run(backend, path, mode, skip_missing, shows_plan=True)
        if not (restored or dry_run):
            if not _agrees():
                raise click.ClickException("nothing was changed; answer yes, or pass --yes")
            restored = _run(backend, path, "apply", skip_missing, shows_plan=False)
    finally:
        with suppress(click.ClickException):
            backend.request("DELETE", path)
    click.echo(printable(f"Restored {file}." if restored else "Nothing was changed."))


def _upload(backend: Backend, path: str, source: BinaryIO) -> None:
    size, offset = source.tell(), source.seek(0)
    with open_stages() as report:
        while piece := source.read(PIECE_BYTES):
            absent = "this node cannot restore a backup; upgrade it first"
            backend.request("PUT", path, params={"offset": offset}, content=piece, absent=absent)
            gc.collect(0)  # httpx leaves each piece in a cycle, and a command seldom collects
            report("Uploading", offset := offset + len(piece), size)


def _agrees() -> bool:
    click.echo("Replace this site's data with the backup's? [y/N] ", nl=False)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        click.echo()
    return answer.strip().lower() in ("y", "yes")


def _run(backend: Backend, path: str, mode: str, skip_missing: bool, *, shows_plan: bool) -> bool:
    again = "the restore may be unfinished, so run it again"
    try:
        with open_progress() as progress:
            bar = progress.add_task("Restoring", total=None)
            lines = backend.lines(path, "POST", json={"mode": mode, "skip_missing": skip_missing})
            for line in lines:
                if "stage" in (news := json.loads(line)):
                    progress.update(
                        bar, description=news["stage"], completed=news["done"], total=news["total"] or 1
                    )
                elif "plan" in news and shows_plan:
                    progress.stop()  # or the plan's first line would join the bar's
                    _show(news["plan"])
                    progress.start()
                elif "restored" in news:
                    # An answer left unfinished is closed by a finaliser, which would swallow a stop signal.
                    with suppress(click.ClickException):
                        list(lines)
                    return bool(news["restored"])
                elif "error" in news:
                    raise BackupError(
                        f"{news['error']}; {again if news['changed'] else 'nothing was changed'}"
                    )
        problem = "the node's answer was cut short"
    except BackupError as error:
        raise click.ClickException(printable(str(error))) from None
    except click.ClickException as error:
        problem = error.message
    except KeyboardInterrupt:
        if mode != "plan":
            click.echo("The node goes on with a restore that it has begun; see its audit log.", err=True)
        raise
    raise click.ClickException(problem if mode == "plan" else f"{problem}; {again}")


def _show(plan: dict[str, Any]) -> None:
    made = datetime.fromtimestamp(min(plan["made_at"] / 1000, 1e11), UTC)
    holding = "with" if plan["database"] else "without"
    click.echo(
        printable(
            f"Backup of {made:%Y-%m-%d %H:%M:%S} UTC by Hubbub {plan['release']}, {holding} the database."
        )
    )
    if rows := [
        [each[name] for name in ("kind", "added", "replaced", "removed")] for each in plan["changes"]
    ]:
        echo_table(("Kind", "Added", "Replaced", "Removed"), rows)
    else:
        click.echo("The site already has what is in the backup.")
    if plan["read_only"]:
        click.echo("The site was read-only, and will be so until you run `hubbub degrade --writable`.")
    if plan["skipped"]:
        click.echo(printable(f"Warning: the data of {', '.join(plan['skipped'])} is left out."), err=True)
    if not plan["same_secret"]:
        click.echo(
            "Warning: this site has another auth.secret. Add the old one to auth.extra_secrets, or the "
            "tokens, sessions and cursors that it signed are refused.",
            err=True,
        )
