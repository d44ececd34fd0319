"""`hubbub words`."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args
from urllib.parse import quote

import click

from hubbub import describe_rules, mask, rulebook_group, rules_path
from hubbub.kit import (
    Backend,
    backend_command,
    counted,
    encoding_option,
    open_progress,
    printable,
    read_stdin,
    read_text_file,
)

from .lists import COLLECTION, Action
from .matcher import Matcher, outside, spans
from .reader import read_list
from .room_lists import RoomAction
from .skeleton import Line

SHOWN_CHARACTERS = 100
PATIENCE_SECONDS = 90
POLL_SECONDS = 0.1
_FILE = click.Path(path_type=Path)
_plain_option = click.option("--plain", is_flag=True, help="Take each line of FILE as one word.")
_MATCHING = {
    "anywhere": "Also match inside other words.",
    "pinyin": "Also match Chinese words spelled in pinyin.",
    "homophones": "Also match pinyin, and other characters of the same sound.",
}

words = rulebook_group(COLLECTION, "Manage word lists.")


def _matching_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, summary in reversed(_MATCHING.items()):
        command = click.option(f"--{name}/--no-{name}", default=None, help=summary)(command)
    return command


@words.command()
@click.argument("name")
@click.argument("file", type=_FILE)
@click.option("--action", type=click.Choice(get_args(Action)), help="For a new list, the default is mask.")
@click.option("--room", help="Apply it to this room only, or with '' to all.")
@click.option("--category", help="What its hits are counted and reported as.")
@click.option("--trial/--no-trial", default=None, help="Only count its hits.")
@_matching_options
@click.option("--dry-run", is_flag=True, help="Only show what it would hit.")
@_plain_option
@encoding_option
@backend_command
def push(
    backend: Backend, encoding: str | None, plain: bool, dry_run: bool, name: str, file: Path, **options: Any
) -> None:
    """Store FILE as the next version of the list NAME, for every node.

    It first shows the commonest words and the recent chat that the list would hit. NAME keeps each option
    that is not given.
    """
    text = read_text_file(file, encoding=encoding)
    reading = read_list(text, plain=plain)
    more = ", …" if reading.words[3:] else ""
    click.echo(f"Read {text.encoding}, {reading.layout}: {', '.join(map(repr, reading.words[:3]))}{more}")
    fields = {option: value for option, value in options.items() if value is not None}
    fields |= {"words": reading.words} | ({"room": None} if options["room"] == "" else {})
    listed = backend.request("GET", f"/v1/{COLLECTION}")["lists"]
    current = next((stored for stored in listed if stored["name"] == name), None)
    draft = {option: current[option] for option in options if current} | fields
    reach = backend.request("POST", "/v1/word-reach", json={"name": name, "draft": draft})
    if draft.get("action") != "allow":
        _show_reach(reach)
    if dry_run:
        click.echo("Nothing was stored.")
    else:
        stored = backend.request("PATCH" if current else "PUT", rules_path(COLLECTION, name), json=fields)
        _wait_for_nodes(backend, name, stored["version"])
        click.echo(describe_rules(stored))


def _wait_for_nodes(backend: Backend, name: str, version: int) -> None:
    """A node needs seconds for its first list, or for a very long one, and lets its words by until then."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    with open_progress("Waiting for the other nodes"):
        while True:
            nodes = backend.request("GET", f"/v1/{COLLECTION}")["nodes"]
            if not (behind := [node for node in nodes if node["versions"].get(name, 0) < version]):
                return
            refusals = (node["refused"].get(name, "") for node in behind)
            if time.monotonic() > deadline or all(why.startswith(f"version {version}:") for why in refusals):
                names = ", ".join(node["node"] for node in behind)
                raise click.ClickException(
                    f"version {version} is stored, but not in force on {names}; see `hubbub words list`"
                )
            time.sleep(POLL_SECONDS)


def _show_reach(reach: dict[str, Any]) -> None:
    click.echo("It hits these common words:" if reach["words"] else "It hits no common word.")
    for each in reach["words"]:
        entry = f", by {each['listed']!r}" * (each["listed"] != each["word"])
        click.echo(f"  {each['word']!r} ({each['language']}), {each['per_million']:,} in a million{entry}")
    if reach["lines_read"]:
        click.echo(f"It hits {reach['lines_hit']:,} of {reach['lines_read']:,} recent lines of chat.")
    for each in reach["lines"]:
        click.echo(f"  {each['room']}: {each['text'][:SHOWN_CHARACTERS]!r}, by {each['listed']!r}")


def _add_change(command: str, field: str, summary: str) -> None:
    @words.command(command, help=summary)
    @click.argument("name")
    @click.argument("word", nargs=-1, required=True)
    @backend_command
    def change(backend: Backend, name: str, word: tuple[str, ...]) -> None:
        stored = backend.request("POST", f"{rules_path(COLLECTION, name)}/changes", json={field: word})
        click.echo(describe_rules(stored))


_add_change("add", "add", "Add single words to the list NAME.")
_add_change("drop", "remove", "Take single words out of the list NAME.")


@words.command()
@click.argument("name")
@click.option("--version", type=int, help="An earlier one.")
@backend_command
def show(backend: Backend, name: str, version: int | None) -> None:
    """Print the words of the list NAME."""
    query = {} if version is None else {"version": version}
    for word in backend.request("GET", rules_path(COLLECTION, name), params=query)["words"]:
        click.echo(" ".join(word.split()))


@words.command()
@click.argument("name", metavar="ROOM")
@click.argument("file", type=_FILE, required=False)
@click.option("--action", type=click.Choice(get_args(RoomAction)), help="A new list masks by default.")
@click.option("--remove", is_flag=True, help="Leave the room with no list.")
@_plain_option
@encoding_option
@backend_command
def room(
    backend: Backend,
    encoding: str | None,
    plain: bool,
    remove: bool,
    name: str,
    file: Path | None,
    action: str | None,
) -> None:
    """Print the list that ROOM's own hosts keep, or replace its words with those in FILE."""
    path = f"/v1/rooms/{quote(name, safe='')}/words"
    if remove and (file or action):
        raise click.ClickException("--remove takes no FILE and no --action")
    own = backend.request("DELETE" if remove else "GET", path)
    if file:
        own["words"] = read_list(read_text_file(file, encoding=encoding), plain=plain).words
    if file or action:
        own = backend.request("PUT", path, json=own | {"action": action or own["action"]})
    else:
        for word in own["words"]:
            click.echo(printable(word))
    about = f"{counted(len(own['words']), 'word')}, {own['action']}" if own["words"] else "no list"
    click.echo(f"{name}: {about}", err=not (file or action or remove))


@words.command()
@click.argument("file", type=_FILE)
@click.option("--allow", type=_FILE, metavar="FILE", help="Phrases inside which nothing is masked.")
@_matching_options
@_plain_option
@encoding_option
def check(encoding: str | None, file: Path, plain: bool, allow: Path | None, **options: bool | None) -> None:
    """Print each line of stdin as the list in FILE would mask it. Needs no node."""
    denied = Matcher.of(
        read_list(read_text_file(file, encoding=encoding), plain=plain).words,
        spoken=bool(options["pinyin"]),
        homophones=bool(options["homophones"]),
        anywhere=bool(options["anywhere"]),
    )
    exceptions = read_text_file(allow, encoding=encoding) if allow else None
    allowed = Matcher.of(
        read_list(exceptions, plain=plain).words if exceptions and any(exceptions.lines) else [],
        allowing=True,
    )
    if objections := denied.objections | allowed.objections:
        raise click.ClickException("; ".join(objections.values()))
    typed = sys.stdin.isatty()
    for text in read_stdin(encoding):
        line = Line(text)
        if hits := denied.find(line):
            text = mask(text, spans(outside(hits, allowed.find(line), len(text))))
        sys.stdout.buffer.write(text.encode() + b"\n")
        if typed:
            sys.stdout.buffer.flush()
