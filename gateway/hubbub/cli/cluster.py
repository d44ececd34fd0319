"""Commands about all of the nodes."""

import time
from collections import defaultdict
from datetime import timedelta
from typing import Any

import click

from ..budget.accounts import STEPS
from ..kit.backend import Backend, backend_command
from ..kit.terminal import printable

_NORMAL: dict[str, Any] = {"read_only": False, "viewer_rate": None, "bypass": []}


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
@backend_command
def status(backend: Backend, as_json: bool) -> None:
    """Show the nodes, the costliest clients and the switches. Fail if the store has a problem."""
    from rich.console import Console
    from rich.table import Table

    state = backend.request("GET", "/v1/nodes") | {"switches": backend.request("GET", "/v1/switches")}
    console = Console(markup=False, highlight=False)
    if as_json:
        console.print_json(data=state)
        return _fail_on_problems(state["nodes"])
    table = Table(
        "node", "address", "status", "sessions", "rooms", "lag ms", "up", "version", box=None, pad_edge=False
    )
    for node in state["nodes"]:
        up = timedelta(seconds=int(time.time() - node["started"] / 1000))
        cells = (
            *(node[key] for key in ("node", "url", "status", "sessions", "rooms", "lag_ms")),
            up,
            node["version"],
        )
        table.add_row(*map(str, cells))
    console.width = max(console.width, 120)
    console.print(table)
    if costs := state.get("costliest"):
        table = Table("costliest", "kind", "of a core", "unsent", *STEPS, box=None, pad_edge=False)
        for cost in costs:
            load = f"{cost['share']:.1%}", f"{cost['held_bytes'] >> 10} KiB"
            table.add_row(printable(cost["name"]), cost["kind"], *load, *(str(cost[step]) for step in STEPS))
        console.print("", table, "")
    click.echo(_describe(state["switches"]))
    for node in state["nodes"]:
        for warning in node.get("warnings", ()):
            click.echo(printable(f"Warning: node {node['node']} at {node['url']}: {warning}"))
    for node in state.get("lost", ()):
        click.echo(printable(f"Warning: node {node['node']} at {node['url']} is lost; it was not stopped"))
    return _fail_on_problems(state["nodes"])


def _fail_on_problems(nodes: list[dict[str, Any]]) -> None:
    reporters = defaultdict(list)
    for node in nodes:
        if problem := node.get("problem"):
            reporters[problem].append(node["node"])
    if reporters:
        problems = (f"{problem} (node {', '.join(ids)})" for problem, ids in reporters.items())
        raise click.ClickException(printable("; ".join(problems)))


@click.command()
@click.option("--read-only/--writable", default=None, help="Refuse all lines but those of privileged users.")
@click.option("--rate", type=float, metavar="N", help="Send viewers at most N lines a second; 0 undoes it.")
@click.option(
    "--bypass", multiple=True, metavar="FILTER", help="Skip these filters, and no others. May repeat."
)
@click.option("--reset", is_flag=True, help="Turn every switch off.")
@backend_command
def degrade(
    backend: Backend, read_only: bool | None, rate: float | None, bypass: tuple[str, ...], reset: bool
) -> None:
    """Show or change the switches that degrade the service on every node."""
    changes = dict(_NORMAL) if reset else {}
    if read_only is not None:
        changes["read_only"] = read_only
    if rate is not None:
        changes["viewer_rate"] = rate or None
    if bypass:
        changes["bypass"] = bypass
    click.echo(
        _describe(backend.request("PATCH" if changes else "GET", "/v1/switches", json=changes or None))
    )


def _describe(switches: dict[str, Any]) -> str:
    active = [
        switches["read_only"] and "read-only",
        switches["viewer_rate"] and f"at most {switches['viewer_rate']:g} lines a second",
        switches["bypass"] and f"bypassing {', '.join(switches['bypass'])}",
    ]
    return f"Switches: {'; '.join(filter(None, active)) or 'none on'}"
