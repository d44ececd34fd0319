"""`hubbub filters`."""

import logging
import math
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hubbub_protocols.names import is_room_name

from ..config import load_config
from ..kit.backend import config_options
from ..kit.files import encoding_option
from ..kit.progress import tracked
from ..kit.terminal import counted, echo_json, echo_table, printable
from ..logger import configure_logging
from .node import store_option

if TYPE_CHECKING:
    from ..host.replay import Example, Report
    from .recording import Recording

EXAMPLE_WIDTH = 100
_COLUMNS = ("rewrite", "flag", "hold", "reject", "error", "trial")


@click.group()
def filters() -> None:
    """Try the filter chain."""


@filters.command("try")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--room", default="lobby", show_default=True, help="For lines that name none.")
@click.option("--rate", default=1.0, show_default=True, help="Lines a second, for lines without a time.")
@click.option("--format", "form", type=click.Choice(["auto", "lines", "json"]), default="auto")
@click.option("--skip", multiple=True, metavar="FILTER", help="Leave this filter out. May repeat.")
@click.option(
    "--examples", default=3, type=click.IntRange(0, 1000), show_default=True, help="For each reason."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a report.")
@config_options
@store_option
@encoding_option
def try_(
    encoding: str | None,
    file: Path,
    room: str,
    rate: float,
    form: str,
    skip: tuple[str, ...],
    examples: int,
    as_json: bool,
    config_file: Path | None,
    data_dir: Path | None,
    store: str | None,
) -> None:
    """Replay the chat in FILE through the filters, and report what each would do. It changes nothing."""
    from ..host.replay import replay  # slow to import, and of no use to the other commands
    from .recording import read_recording

    if not is_room_name(room):
        raise click.ClickException(f"--room: {room!r} is not the name of a room")
    if not 0.001 <= rate < math.inf:
        raise click.ClickException("--rate: expected a number of lines a second, from 0.001 up")
    config = load_config(config_file, {"server.data_dir": data_dir, "store.url": store})
    configure_logging(config.server)
    if config.server.log_level != "debug":
        logging.getLogger("hubbub").setLevel(logging.CRITICAL)  # the report has the failures
    recording = read_recording(file, form, room, rate, config, encoding)
    with redirect_stdout(sys.stderr):  # a filter's print() is no part of the report
        report = replay(config, tracked(recording.lines, "Replaying"), skip=skip, examples=examples)
    if as_json:
        echo_json({"file": recording._asdict() | {"lines": len(recording.lines)}, **vars(report)})
    else:
        _echo_inputs(recording, report, rate)
        _echo_findings(report)


def _echo_inputs(recording: "Recording", report: "Report", rate: float) -> None:
    from .recording import describe_skipped

    total = len(recording.lines)
    click.echo(f"Read {counted(total, 'line')} ({recording.format}, {recording.encoding}).")
    if recording.skipped:
        click.echo(f"Skipped: {describe_skipped(recording.skipped)}.")
    if anonymous := total - recording.with_user:
        click.echo(f"Without a user: {anonymous:,}, each given one of its own.")
    if timeless := total - recording.with_time:
        click.echo(f"Without a time: {timeless:,}, replayed as {rate:g} a second.")
    if report.store_problem:
        click.echo(printable(f"The store was not read: {report.store_problem}"))
    for each in report.loaded:
        if each.version is not None:
            click.echo(
                printable(
                    f"Loaded {each.collection}/{each.name} version {each.version} from the {each.source}."
                )
            )
        if each.problem:
            click.echo(printable(f"Refused {each.collection}/{each.name} {each.problem}"))
    if not report.loaded:
        click.echo("No lists, patterns or models are in force.")
    for name in report.ledgers:
        click.echo(f"Loaded the ledger {name} from the data folder.")


def _echo_findings(report: "Report") -> None:
    click.echo()
    header = ("filter", "lines", *_COLUMNS, "mean µs", "p99 µs", "max µs")
    echo_table(header, map(_row, report.filters), numeric=True)
    for summary in report.filters:
        for tally in summary["verdicts"]:
            what = printable(f"{summary['name']}: {tally.verdict} {tally.reason}".rstrip(), 2 * EXAMPLE_WIDTH)
            click.echo(f"\n{what}: {tally.count:,} ({tally.count / summary['lines']:.2%})")
            for example in tally.examples:
                _echo_example(example)
    click.echo(f"\nIn all: {', '.join(f'{count:,} {what}' for what, count in report.outcomes.items())}.")
    if report.unpublished:
        click.echo(f"Events that filters would have published: {report.unpublished:,}.")


def _row(summary: dict[str, Any]) -> list[str]:
    counts = (sum(tally.count for tally in summary["verdicts"] if tally.verdict == kind) for kind in _COLUMNS)
    costs = (f"{cost:,.1f}" for cost in summary["microseconds"].values())
    name = summary["name"] + " (after)" * (summary["when"] == "after")
    return [name, *(f"{count:,}" for count in (summary["lines"], *counts)), *costs]


def _echo_example(example: "Example") -> None:
    click.echo(f"  {example.line:>7}  {printable(example.text, EXAMPLE_WIDTH)}")
    if example.becomes is not None:
        click.echo(f"  becomes  {printable(example.becomes, EXAMPLE_WIDTH)}")
    for cause in example.causes:
        source = cause.source and f"{cause.source} version {cause.version}"
        details = ", ".join(filter(None, (source, cause.category)))
        click.echo(f"  because  {printable(cause.rule + (details and f' ({details})'), 2 * EXAMPLE_WIDTH)}")
