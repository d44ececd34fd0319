"""`sql`, `status`, `fields`, `slow` and `report`."""

import csv
import re
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import click
import msgspec

from hubbub.kit import Backend, backend_command, echo_table, json_line

from ..sdk import Page
from .common import echo_records, open_directory, overview, path

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


@click.command()
@click.argument("query")
@click.option(
    "--param", "-p", "params", multiple=True, help="The value of the next ?: JSON, or else a string."
)
@click.option("--json", "style", flag_value="json", help="A JSON object a row.")
@click.option("--csv", "style", flag_value="csv", help="CSV that a spreadsheet will not run as formulas.")
@backend_command
def sql(backend: Backend, query: str, params: tuple[str, ...], style: str | None) -> None:
    """Run a SELECT, and print all of its rows."""
    values = list(map(_parameter, params))
    with open_directory(backend) as directory:

        def pages() -> Iterator[Page[dict[str, Any]]]:
            yield (page := directory.page(query, values, row=dict))
            while page.cursor:
                yield (page := directory.page(query, values, row=dict, cursor=page.cursor))

        first = next(following := pages())
        if first.incomplete:
            lacking = ", ".join(first.incomplete)
            click.echo(f"The index lacks some data from {lacking}: see `hubbub directory status`", err=True)
        rows = (msgspec.to_builtins(row) for page in chain([first], following) for row in page.rows)
        if style == "json":
            for row in rows:
                print(json_line(row))
        elif style == "csv":
            lines = chain([first.columns], (row.values() for row in rows))
            csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC).writerows(
                map(_inert, line) for line in lines
            )
        else:
            shown = (["NULL" if value is None else value for value in row.values()] for row in rows)
            echo_table(list(first.columns), shown)


@click.command()
@backend_command
def status(backend: Backend) -> None:
    """Show each source's queue, lag and limits."""
    state = overview(backend)
    click.echo(f"Engine: {state['engine']}" + (f", at home on {state['home']}" if state["home"] else ""))
    sources = {source["name"]: source for source in state["sources"]}
    queues = [
        queue | sources[queue["source"]] | {"index": index["name"], "index_rate": index["rate"]}
        for index in state["indexes"]
        for queue in index["queues"]
    ]
    columns = "index source pending lag written dead rate index_rate workers problem"
    echo_records(queues, *columns.split())
    for queue in queues:
        if loss := queue.get("loss"):
            index, source = queue["index"], queue["source"]
            command = f"hubbub directory reconcile {index} FILE --id COLUMN --source {source} --repair"
            remedy = "It is being sent again; or run" if loss["mending"] else "To mend it, run"
            click.echo(f"{index} lacks data from {source}: {loss['cause']}. {remedy} `{command}`")


@click.command()
@click.argument("index")
@backend_command
def fields(backend: Backend, index: str) -> None:
    """List the fields of INDEX."""
    echo_records(backend.request("GET", path("indexes", index))["fields"], "name", "type", "source")


@click.command()
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@backend_command
def slow(backend: Backend, limit: int) -> None:
    """List the latest slow queries."""
    queries = backend.request("GET", path("slow"), params={"limit": limit})["queries"]
    for query in queries:
        query["at"] = f"{datetime.fromtimestamp(query['at'] / 1000, UTC):%FT%TZ}"
    echo_records(queries, "at", "ms", "caller", "request_id", "error", "sql")


@click.command()
@click.argument("day", default="")
@backend_command
def report(backend: Backend, day: str) -> None:
    """Sum up the queries of DAY (UTC; by default today) by their shape."""
    shapes = backend.request("GET", path("report"), params={"day": day})["shapes"]
    echo_records(shapes, "count", "slow", "failed", "mean_ms", "max_ms", "slowest_caller", "shape")


def _parameter(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        return text


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


COMMANDS = [sql, status, fields, slow, report]
