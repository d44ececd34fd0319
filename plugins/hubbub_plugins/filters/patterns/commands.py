"""`hubbub patterns`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from hubbub import describe_rules, mask, rulebook_group, rules_path
from hubbub.kit import Backend, backend_command, encoding_option, read_stdin

from .reader import Reading, read_patterns
from .ready import ReadyRule
from .sets import COLLECTION, Action, Document, Field, PatternSet

patterns = rulebook_group(COLLECTION, "Manage sets of regular expressions.")


def _rule_options(command: Callable[..., None]) -> Callable[..., None]:
    ready = click.Choice(get_args(ReadyRule))
    summary = "Match FILE's patterns only against the text as written."
    click.option("--exact/--no-exact", default=None, help=summary)(command)
    click.option("--ready", type=ready, multiple=True, help="Add a ready-made rule. May repeat.")(command)
    return click.argument("file", type=click.Path(path_type=Path), required=False)(command)


@patterns.command()
@click.argument("name")
@_rule_options
@click.option("--action", type=click.Choice(get_args(Action)), help="For a new set, the default is mask.")
@click.option("--category", help="A label for moderators and metrics.")
@click.option("--room", help="Apply it to this room only, or with '' to all.")
@click.option("--trial/--no-trial", default=None, help="Only count its hits.")
@click.option(
    "--field",
    "fields",
    type=click.Choice(get_args(Field)),
    multiple=True,
    help="Where to look. May repeat. For a new set, all three.",
)
@click.option("--no-ready", is_flag=True, help="Drop the ready-made rules that NAME has.")
@encoding_option
@backend_command
def push(
    backend: Backend, encoding: str | None, no_ready: bool, name: str, file: Path | None, **options: Any
) -> None:
    """Store FILE, a pattern a line, as the next version of the set NAME, for every node.

    NAME keeps each option that is not given.
    """
    reading = _read(file, encoding, options["ready"])
    fields = {option: value for option, value in options.items() if value not in (None, ())}
    fields["patterns"] = reading.patterns
    if options["room"] == "":
        fields["room"] = None
    if no_ready:
        fields.setdefault("ready", [])
    exists = any(stored["name"] == name for stored in backend.request("GET", f"/v1/{COLLECTION}")["lists"])
    stored = backend.request("PATCH" if exists else "PUT", rules_path(COLLECTION, name), json=fields)
    if file:
        more = ", …" if reading.patterns[3:] else ""
        click.echo(
            f"Read {reading.encoding}: {', '.join(f'`{each}`' for each in reading.patterns[:3])}{more}"
        )
    click.echo(describe_rules(stored))


@patterns.command()
@_rule_options
@encoding_option
def check(encoding: str | None, file: Path | None, ready: tuple[ReadyRule, ...], exact: bool | None) -> None:
    """Print each line of stdin as the patterns in FILE would mask it. Needs no node."""
    rules = PatternSet(
        Document(patterns=_read(file, encoding, ready).patterns, ready=list(ready), exact=bool(exact))
    )
    for text in read_stdin(encoding):
        sys.stdout.buffer.write(mask(text, (span for _, span in rules.find(text))).encode() + b"\n")


def _read(file: Path | None, encoding: str | None, ready: tuple[ReadyRule, ...]) -> Reading:
    if not file and not ready:
        raise click.ClickException("give a FILE of patterns, or --ready RULE")
    return read_patterns(file, encoding) if file else Reading([], "")
