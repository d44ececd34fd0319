"""Hubbub and other servers under the same loads, on loopback.

python -m tests.bench.side_by_side [CASE...] [--runs 3] [--only SERVER] [--json FILE] [--plot FILE]
python -m tests.bench.side_by_side bytes --chat FILE
python -m tests.bench.side_by_side --redraw JSON_FILE --plot FILE

Each run has a fresh server, which shares one core with its store. The generator has another. Hubbub has
its default filters, its archive and its embedded Redis, with only its rate limits off. Of the peers,
those with `+redis` check tokens and log each line, python-socketio publishes through a store, and none has a
filter. It needs cc, npm and Debian's Nchan, and installs the other peers under ~/.cache/hubbub-peers.
"""

import json
import os
import platform
from dataclasses import asdict
from pathlib import Path

import click

from hubbub.bench.reactor import raise_file_limit
from hubbub.kit.files import read_text_file
from tests.bench.peers import report
from tests.bench.peers.cases import CASES
from tests.bench.peers.clients import CLIENTS
from tests.bench.peers.drain import load_drain
from tests.bench.peers.servers import install
from tests.bench.peers.trial import run_trial

FILE = click.Path(path_type=Path, dir_okay=False)


def server_of(entrant):
    return entrant.partition("/")[0]


def describe_machine():
    model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t :")
    return {"cpu": model, "kernel": platform.release(), "python": platform.python_version()}


def measure(cases, only, runs, seconds, chat, json_file):
    if len(cores := sorted(os.sched_getaffinity(0))) < 2:
        raise click.ClickException("this needs two cores")
    if (needed := max(case.viewers + case.senders for case in cases.values()) + 200) > raise_file_limit():
        raise click.ClickException(f"this needs a `ulimit -Hn` of {needed}")
    entrants = {
        name: [entrant for entrant in case.entrants if not only or server_of(entrant) in only]
        for name, case in cases.items()
    }
    servers = sorted({server_of(entrant) for listed in entrants.values() for entrant in listed})
    versions = {server: install(server) for server in servers}
    record = {"machine": describe_machine(), "versions": versions, "seconds": seconds, "cases": {}}
    load_drain()
    os.sched_setaffinity(0, {cores[1]})
    # Interleaved, so that a noisy minute falls on every server alike.
    for round_number in range(1, runs + 1):
        for name, case in cases.items():
            for entrant in entrants[name]:
                run = run_trial(case, entrant, seconds, cores[0], chat)
                kept = record["cases"].setdefault(name, asdict(case) | {"runs": {}})
                kept["runs"].setdefault(entrant, []).append(run)
                report.summarise(kept)
                figures = (f"{report.HEADINGS[x]} {report.format_figure(x, run[x])}" for x in case.figures)
                click.echo(f"{round_number}/{runs} {name} {entrant}: {', '.join(figures)}", err=True)
                if json_file:  # after each run, so that an interruption loses little
                    json_file.write_text(json.dumps(record, indent=1) + "\n")
    return record


@click.command(help=__doc__.replace("\n\n", "\n\n\b\n"), context_settings={"show_default": True})
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--runs", default=3, type=click.IntRange(1, 99))
@click.option("--seconds", default=5.0, type=click.FloatRange(0.5, 15), help="Of sending, in each run.")
@click.option("--only", multiple=True, type=click.Choice(list(CLIENTS)), help="May repeat.")
@click.option("--scale", default=1.0, type=click.FloatRange(0.001, 4), help="Multiplies the crowds.")
@click.option("--chat", type=FILE, help="For `bytes`: send its lines, in place of ten-byte ones.")
@click.option("--json", "json_file", type=FILE, help="Write every run, the medians and the ratios.")
@click.option("--plot", type=FILE)
@click.option("--redraw", type=click.File(), help="Measure nothing, and report from this JSON.")
def main(names, runs, seconds, only, scale, chat, json_file, plot, redraw):
    if redraw:
        record = json.load(redraw)
        record["cases"] = {name: case for name, case in record["cases"].items() if name in names or not names}
    else:
        cases = {name: CASES[name].scaled(scale) for name in names or CASES}
        texts = [text for text in read_text_file(chat).lines if text.strip()] if chat else ()
        record = measure(cases, only, runs, seconds, texts, json_file)
    if not record["cases"]:
        raise click.ClickException("there is nothing to report for those cases and servers")
    report.print_tables(record)
    if plot:
        report.draw(record, plot)


if __name__ == "__main__":
    main()
