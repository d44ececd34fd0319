"""`hubbub words`."""

import sys
from pathlib import Path
from typing import Any, get_args

import click

from hubbub import Backend, backend_command, describe_rules, mask, read_text_file, rulebook_group, rules_path

from .lists import COLLECTION, Action
from .matcher import Matcher, outside, spans
from .reader import read_list
from .skeleton import Line

_FILE = click.Path(path_type=Path)
_plain_option = click.option("--plain", is_flag=True, help="Take each line of FILE as one word.")
_pinyin_option = click.option("--pinyin", is_flag=True, help="Also match Chinese words spelled in pinyin.")
_homophones_option = click.option(
    "--homophones", is_flag=True, help="Also match pinyin, and other characters of the same sound."
)

words = rulebook_group(COLLECTION, "Manage word lists.")


@words.command()
@click.argument("name")
@click.argument("file", type=_FILE)
@click.option("--action", type=click.Choice(get_args(Action)), default="mask", show_default=True)
@click.option("--room", help="Apply it to this room only.")
@click.option("--category", default="", help="What its hits are counted and reported as.")
@click.option("--trial", is_flag=True, help="Only count its hits.")
@_pinyin_option
@_homophones_option
@_plain_option
@backend_command
def push(backend: Backend, plain: bool, name: str, file: Path, **options: Any) -> None:
    """Store FILE as the next version of the list NAME, for every node."""
    text = read_text_file(file)
    reading = read_list(text, plain=plain)
    stored = backend.request("PUT", rules_path(COLLECTION, name), json={"words": reading.words, **options})
    more = ", …" if reading.words[3:] else ""
    click.echo(f"Read {text.encoding}, {reading.layout}: {', '.join(map(repr, reading.words[:3]))}{more}")
    click.echo(describe_rules(stored))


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
@click.argument("file", type=_FILE)
@click.option("--allow", type=_FILE, metavar="FILE", help="Phrases inside which nothing is masked.")
@_pinyin_option
@_homophones_option
@_plain_option
def check(file: Path, plain: bool, allow: Path | None, pinyin: bool, homophones: bool) -> None:
    """Print each line of stdin as the list in FILE would mask it. Needs no node."""
    denied = Matcher.of(
        read_list(read_text_file(file), plain=plain).words, spoken=pinyin, homophones=homophones
    )
    exceptions = read_text_file(allow) if allow else None
    allowed = Matcher.of(
        read_list(exceptions, plain=plain).words if exceptions and any(exceptions.lines) else []
    )
    typed = sys.stdin.isatty()
    for raw in sys.stdin.buffer:
        line = Line(text := raw.decode(errors="replace").rstrip("\r\n"))
        if hits := denied.find(line):
            text = mask(text, spans(outside(hits, allowed.find(line, allowing=True), len(text))))
        sys.stdout.buffer.write(text.encode() + b"\n")
        if typed:
            sys.stdout.buffer.flush()
