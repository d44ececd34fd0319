"""`hubbub bench`."""

import ipaddress
import math
import re
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hubbub_protocols.names import is_room_name

from ..config import ConfigError, load_config
from ..datafolder import find_secret
from ..kit.backend import Backend, backend_command
from ..kit.files import UnreadableFile, encoding_option, read_text_file
from ..kit.progress import open_stages
from ..kit.terminal import echo_json, echo_table, printable

if TYPE_CHECKING:
    from ..bench.plan import Plan

MAX_CHAT_BYTES = 64 << 20
LINES_PER_SENDER = 2
EVENING_SENDERS = 200
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("nan is not a number.", param, ctx)
        return number


@click.command(context_settings={"show_default": True})
@click.option("--viewers", default=500, type=click.IntRange(1, 1_000_000), help="In all.")
@click.option("--rooms", default=1, type=click.IntRange(1, 100_000), help="They share viewers and lines.")
@click.option("--evening", is_flag=True, help="Rooms by Zipf's law, random moments, 200 senders or more.")
@click.option("--rate", default=20.0, type=_Number(0.1, 100_000), help="Lines a second, in all.")
@click.option("--senders", type=click.IntRange(1, 100_000), help="Default: half of --rate, at most 400.")
@click.option("--duration", "seconds", default=10.0, type=_Number(0.5, 3600), help="Seconds of sending.")
@click.option("--wait", default=10.0, type=_Number(0, 600), help="Seconds until a missing line is lost.")
@click.option("--mix", default="websocket", help="Such as websocket=8,stream=1,poll=1.")
@click.option("--chat", type=click.Path(path_type=Path), metavar="FILE", help="Send its lines, in a loop.")
@click.option("--processes", default=1, type=click.IntRange(1, 64), help="Each needs a free core.")
@click.option("--room", "real_room", metavar="NAME", help="Use this room, whose viewers will see the lines.")
@click.option("--source", "sources", multiple=True, metavar="ADDRESS", help="Connect from here. May repeat.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a report.")
@click.option("--plot", type=click.Path(path_type=Path), metavar="FILE", help="Draw a .png, .svg or .pdf.")
@encoding_option
@backend_command
def bench(
    backend: Backend,
    encoding: str | None,
    senders: int | None,
    mix: str,
    chat: Path | None,
    as_json: bool,
    plot: Path | None,
    **load: Any,
) -> None:
    """Put a running node under load, and report what it delivered, how late, and at what cost."""
    from ..bench.findings import find_causes  # of no use to the other commands
    from ..bench.plan import CHAT, BenchError, Plan
    from ..bench.target import find_endpoint

    _check_load(load)
    _check_plot(plot)
    shares, texts = _read_mix(mix), _read_chat(chat, encoding) if chat else CHAT
    options = click.get_current_context().params
    config = load_config(options["config_file"], {"server.data_dir": options["data_dir"]})
    if (secret := find_secret(config, "secret", generate=False)) is None:
        raise ConfigError("auth.secret: not known here; set HUBBUB_AUTH__SECRET")
    fewest = EVENING_SENDERS if load["evening"] else 1
    senders = senders or min(max(fewest, math.ceil(load["rate"] / LINES_PER_SENDER)), 400)
    backend.request("GET", "/healthz")
    try:
        load |= {"senders": senders, "plugin_settings": config.plugins.settings}
        plan = Plan(find_endpoint(backend), secret, mix=shares, texts=texts, **load)
        summary = _run_with_progress(plan, backend)
    except BenchError as error:
        raise click.ClickException(str(error)) from None
    summary["findings"] = find_causes(summary, config)
    (echo_json if as_json else _echo_report)(summary)
    if plot:
        from ..bench.plot import draw

        try:
            draw(summary, plot)
        except OSError as error:
            raise click.ClickException(f"cannot write {plot}: {error.strerror}") from None


def _check_load(load: dict[str, Any]) -> None:
    if load["rooms"] > load["viewers"]:
        raise click.ClickException("--rooms: there are more rooms than viewers")
    if (room := load["real_room"]) is not None and (not is_room_name(room) or load["rooms"] > 1):
        raise click.ClickException("--room: expected the name of one room, and no --rooms")
    for source in load["sources"]:
        try:
            ipaddress.ip_address(source)
        except ValueError:
            raise click.ClickException(f"--source: {source!r} is not an IP address") from None


def _check_plot(plot: Path | None) -> None:
    """Before the run, which may be long."""
    if plot and (plot.suffix.lower() not in _PLOT_SUFFIXES or not plot.parent.is_dir()):
        raise click.ClickException("--plot: expected a .png, .svg or .pdf file in a folder that exists")
    if plot and not find_spec("matplotlib"):
        raise click.ClickException("--plot needs matplotlib: pip install 'hubbub[bench]'")


def _read_mix(mix: str) -> dict[str, int]:
    parts = [re.fullmatch(r"(websocket|stream|poll)(?:=([0-9]{1,7}))?", x.strip()) for x in mix.split(",")]
    shares = {part[1]: int(part[2] or 1) for part in parts if part}
    if len(shares) < len(parts) or not any(shares.values()):
        raise click.ClickException("--mix: expected shares such as websocket=8,stream=1,poll=1")
    return {name: share for name, share in shares.items() if share}


def _read_chat(path: Path, encoding: str | None) -> tuple[str, ...]:
    if path.is_file() and path.stat().st_size > MAX_CHAT_BYTES:
        raise UnreadableFile(path, f"it is larger than {MAX_CHAT_BYTES >> 20} MiB; use a part of it")
    if texts := tuple(line for line in read_text_file(path, encoding=encoding).lines if line.strip()):
        return texts
    raise UnreadableFile(path, "there is no chat in it")


def _run_with_progress(plan: "Plan", backend: Backend) -> dict[str, Any]:
    from ..bench.run import run
    from ..bench.target import read_usage

    phases: set[str] = set()

    def show(phase: str, done: float, total: float) -> None:
        if phase not in phases and not sys.stderr.isatty():
            click.echo(f"{phase}...", err=True)
        phases.add(phase)
        report(phase, done, total)

    with open_stages(threaded=False) as report:  # the generators are forked
        return run(plan, partial(read_usage, backend, plan.endpoint), show).summary()


def _echo_report(summary: dict[str, Any]) -> None:
    load, joins, node = summary["load"], summary["joins"], summary["node"]
    click.echo(f"Joins       {joins['viewers']:,} of {load['viewers']:,} viewers in {joins['seconds']:.1f} s")
    if load["evening"]:
        click.echo(
            "Rooms       {occupied:,} with viewers, {most_viewers:,} in the largest".format(
                **summary["rooms"]
            )
        )
    click.echo(printable(f"Lines       {_counts(summary['lines'], 'accepted')}"))
    click.echo(f"Deliveries  {_counts(summary['deliveries'], 'lost')}")
    if node:
        click.echo(
            f"Node        {node['cores']:.2f} cores, {_cell(node['cpu_us_per_delivery'])} µs a delivery, "
            f"{_cell(node['memory_mib_before'])} MiB before and {node['memory_mib_peak']:,} at the peak"
        )
    else:
        click.echo("Node        unknown: /metrics did not answer, or not always from the same node")
    click.echo(f"Generator   {max(each['busy_share'] for each in summary['generators']):.0%} busy\n")
    latencies = (f"{name} ms" for name in summary["all"]["latency_ms"])
    header = ("transport", "viewers", "received", *latencies, "bytes down", "bytes up", "a delivery")
    rows = summary["transports"] | ({"all": summary["all"]} if len(load["mix"]) > 1 else {})
    echo_table(header, (_row(*each) for each in rows.items()), numeric=True)
    for finding in summary["findings"]:
        click.echo("\n" + printable(f"{finding['cause']}: {finding['message']}"))


def _row(name: str, transport: dict[str, Any]) -> list[str]:
    sizes = (transport[key] for key in ("bytes_down", "bytes_up", "bytes_per_delivery"))
    figures = (transport["viewers"], transport["received"], *transport["latency_ms"].values(), *sizes)
    return [name, *map(_cell, figures)]


def _cell(figure: float | None) -> str:
    return "-" if figure is None else f"{figure:,}"


def _counts(counts: dict[str, Any], even_if_zero: str) -> str:
    parts = []
    for name, count in counts.items():
        if isinstance(count, dict):
            parts += [f"{number:,} {name} ({reason})" for reason, number in count.items()]
        elif count or name == even_if_zero:
            parts.append(f"{count:,} {name.replace('_', ' ')}")
    return ", ".join(parts)
