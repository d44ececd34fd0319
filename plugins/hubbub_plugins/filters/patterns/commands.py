"""`hubbub patterns`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from hubbub import Backend, backend_command, describe_rules, mask, rulebook_group, rules_path

from .reader import Reading, read_patterns
from .ready import ReadyRule
from .sets import COLLECTION, Action, Document, Field, PatternSet

patterns = rulebook_group(COLLECTION, "Manage sets of regular expressions.")


def _rule_options(command: Callable[..., None]) -> Callable[..., None]:
    ready = click.Choice(get_args(ReadyRule))
    click.option("--exact", is_flag=True, help="Match FILE's patterns only against the text as written.")(
        command
    )
    click.option("--ready", type=ready, multiple=True, help="Add a ready-made rule. May repeat.")(command)
    return click.argument("file", type=click.Path(path_type=Path), required=False)(command)


@patterns.command()
@click.argument("name")
@_rule_options
@click.option("--action", type=click.Choice(get_args(Action)), default="mask", show_default=True)
@click.option("--category", default="", help="A label for moderators and metrics.")
@click.option("--room", help="Apply it to this room only.")
@click.option("--trial", is_flag=True, help="Only count its hits.")
@click.option(
    "--field",
    "fields",
    type=click.Choice(get_args(Field)),
    multiple=True,
    default=get_args(Field),
    help="Where to look. May repeat. Default: all three.",
)
@backend_command
def push(backend: Backend, name: str, file: Path | None, **options: Any) -> None:
    """Store FILE, a pattern a line, as the next version of the set NAME, for every node."""
    reading = _read(file, options["ready"])
    document = {"format": 1, "patterns": reading.patterns, **options}
    stored = backend.request("PUT", rules_path(COLLECTION, name), json=document)
    if file:
        more = ", …" if reading.patterns[3:] else ""
        click.echo(
            f"Read {reading.encoding}: {', '.join(f'`{each}`' for each in reading.patterns[:3])}{more}"
        )
    click.echo(describe_rules(stored))


@patterns.command()
@_rule_options
def check(file: Path | None, ready: tuple[ReadyRule, ...], exact: bool) -> None:
    """Print each line of stdin as the patterns in FILE would mask it. Needs no node."""
    rules = PatternSet(Document(patterns=_read(file, ready).patterns, ready=list(ready), exact=exact))
    for raw in sys.stdin.buffer:
        text = raw.decode(errors="replace").rstrip("\r\n")
        sys.stdout.buffer.write(mask(text, (span for _, span in rules.find(text))).encode() + b"\n")


def _read(file: Path | None, ready: tuple[ReadyRule, ...]) -> Reading:
    if not file and not ready:
        raise click.ClickException("give a FILE of patterns, or --ready RULE")
    return read_patterns(file) if file else Reading([], "")
