"""`hubbub danmaku`. Every node loads this, so what only a command needs is imported on use."""

import gc
import sys
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
import msgspec

from hubbub import Refusal, check_room_name
from hubbub.kit import Backend, UnreadableFile, backend_command, counted, encoding_option, open_progress

from ..lines import EVERY_ROOM, Line

PAGE = 5000


@click.group()
def danmaku() -> None:
    """Import, export and erase archived chat."""


def _request(backend: Backend, method: str, path: str, **options: Any) -> Any:
    gc.collect()  # httpx leaves each request and answer in a cycle, and these are megabytes
    return backend.request(
        method, path, absent="this node has no archive, which needs `rooms.archive`", **options
    )


def _path(room: str) -> str:
    try:
        if check_room_name(room).startswith("@"):
            raise click.ClickException("a private room has no archive")
    except Refusal as refusal:
        raise click.ClickException(refusal.message) from None
    return f"/v1/archive/{quote(room, safe='')}"


def _moment(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    try:
        if text is None or text.removeprefix("-").isdecimal():
            return None if text is None else int(text)
        return round(datetime.fromisoformat(text).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise click.BadParameter("expected milliseconds, or a date such as 2026-03-01T20:00+08:00") from None


@danmaku.command("import")
@click.argument("room")
@click.argument("file", type=Path)
@click.option("--repair", is_flag=True, help="Take the whole comments of a damaged or unfinished file.")
@encoding_option
@backend_command
def import_(backend: Backend, encoding: str | None, room: str, file: Path, repair: bool) -> None:
    """Add a file of Bilibili XML or JSON Lines to ROOM's archive. `-` is stdin.

    A broken file adds nothing, and a comment that is there, or was deleted, is not added again.
    """
    import sqlite3

    from ..files.common import BadLine
    from ..files.staging import Staged, read_comments

    path = _path(room)
    _request(backend, "POST", path, json={"events": []})  # a wrong key should not wait for a long file
    left_out: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    with closing(Staged()) as staged, open_progress() as progress:
        try:
            with click.open_file(file, "rb") as source:
                size = file.stat().st_size if file.is_file() else None
                advance = partial(progress.advance, progress.add_task("Reading", total=size))
                staged.add(read_comments(source, left_out, advance, repair=repair, encoding=encoding))
            if size == 0 and file.suffix.lower() == ".xml":  # as JSON Lines, it would be an empty room
                raise BadLine(1, "the file is empty")
            importing = progress.add_task("Importing", total=staged.count)
            for batch in staged.batches():
                counts.update(_request(backend, "POST", path, content=b'{"events":[%s]}' % b",".join(batch)))
                progress.advance(importing, len(batch))
        except (BadLine, OSError, UnicodeError) as error:
            raise UnreadableFile(file, getattr(error, "strerror", None) or str(error)) from None
        except sqlite3.Error as error:
            raise click.ClickException(f"cannot keep a temporary copy of {file}: {error}") from None
    others = {"already there": counts["known"], "deleted earlier": counts["deleted"]}
    rest = "".join(f"; {count:,} {why}" for why, count in others.items() if count)
    click.echo(f"Imported {counted(counts['added'], 'comment')} into {room}{rest}.")
    if left_out:
        click.echo(
            f"Not comments, and left out: {', '.join(counted(n, kind) for kind, n in left_out.items())}."
        )


@danmaku.command()
@click.argument("room")
@click.option(
    "--format",
    "form",
    type=click.Choice(["xml", "jsonl"], case_sensitive=False),
    default="xml",
    help="Default: xml.",
)
@click.option(
    "--from",
    "start",
    metavar="TIME",
    callback=_moment,
    help="Where the recording starts: a date, or milliseconds.",
)
@click.option("--to", "end", metavar="TIME", callback=_moment, help="Where it ends.")
@click.option(
    "--by",
    type=click.Choice(["time", "at"]),
    default="time",
    help="Choose lines by their time in the video (the default), or by when they were sent.",
)
@backend_command
def export(backend: Backend, room: str, form: str, start: int | None, end: int | None, by: str) -> None:
    """Write ROOM's archive to stdout, as Bilibili XML or JSON Lines."""
    from ..files.bilibili import HEAD, TAIL, write_comment
    from ..files.json_lines import write_json_line

    query = {"by": by, "from": start, "to": end, "limit": PAGE}
    # Asked for before anything is written, so that a refusal leaves the output empty.
    page = _request(backend, "GET", path := f"{_path(room)}/export", params=query)
    origin, gap, count = page["origin"], page.get("gap"), 0
    head, write, tail = (
        (HEAD, partial(write_comment, origin=origin), TAIL) if form == "xml" else ("", write_json_line, "")
    )
    with open_progress(shown=not sys.stdout.isatty()) as progress:
        exporting = progress.add_task("Exporting", total=None)
        _write(head)
        while True:
            _write("".join(map(write, msgspec.convert(page["events"], list[Line]))))
            count += len(page["events"])
            progress.update(exporting, description=f"Exported {count:,}")
            if not page["next"]:
                break
            page = _request(backend, "GET", path, params=query | {"after": page["next"]})
        _write(tail)
    if gap:
        click.echo("Warning: the archive has a gap here; see `hubbub danmaku status`.", err=True)
    elif not count:
        click.echo(f"Warning: the archive has no such lines of {room}.", err=True)


def _write(text: str) -> None:
    try:
        click.echo(text.encode(), nl=False)
    except BrokenPipeError:
        raise  # click ends quietly
    except OSError as error:
        raise click.ClickException(f"cannot write the export: {error.strerror}") from None


@danmaku.command()
@click.option("--user", help="Erase this user's lines.")
@click.option("--room", help="Only in this room. Without --user, all of its lines.")
@backend_command
def erase(backend: Backend, user: str | None, room: str | None) -> None:
    """Remove a user's lines, or a room's, from the archive for good."""
    if user == "" or (user, room) == (None, None):
        raise click.UsageError("name a --user, a --room or both")
    # A user may be called `..`, which would otherwise step out of the path.
    path = f"/v1/archive-users/{quote(user, safe='').replace('.', '%2E')}" if user else _path(room or "")
    deleted, more = 0, True
    with open_progress("Erasing"):
        while more:
            answer = _request(backend, "DELETE", path, params={} if room is None else {"room": room})
            deleted, more = deleted + answer["deleted"], answer["more"]
    click.echo(f"Erased {counted(deleted, 'line')}.")


@danmaku.command()
@backend_command
def status(backend: Backend) -> None:
    """Show the rooms that wait to be archived, and what was missed."""
    state = _request(backend, "GET", "/v1/archive")
    waiting = (
        f"{counted(state['waiting_rooms'], 'room')} waiting, for up to {state['waiting_seconds']:.1f} s."
    )
    click.echo(waiting if state["waiting_rooms"] else "No room is waiting.")
    for gap in state["gaps"]:
        start, end = (f"{datetime.fromtimestamp(gap[key] / 1000, UTC):%F %T}" for key in ("from", "to"))
        missed = counted(gap["missed"], "event") if gap["missed"] else "perhaps some events"
        where = "any room" if gap["room"] == EVERY_ROOM else gap["room"]
        click.echo(f"Gap in {where}: {missed}, from {start if gap['from'] else 'its start'} to {end} UTC.")
