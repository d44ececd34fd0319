"""The subcommands that every rulebook has."""

from datetime import datetime
from typing import Any
from urllib.parse import quote

import click

from .backend import Backend, backend_command
from .terminal import counted


def rules_path(collection: str, name: str) -> str:
    """Give the route of a rulebook's document."""
    return f"/v1/{collection}/{quote(name, safe='')}"


def describe_rules(stored: dict[str, Any]) -> str:
    """Gives one line for what a rulebook's routes answer. A summary's `about` says what the rules are."""
    scope = f"in {stored['room']}" if stored["room"] else "in every room"
    trial = ", on trial" * stored["trial"]
    return f"{stored['name']} version {stored['version']}: {stored.get('about', 'applies')} {scope}{trial}"


def rulebook_group(collection: str, summary: str) -> click.Group:
    """Makes a group with `list`, `versions`, `rollback`, `trial` and `remove`. The plugin adds `push`."""
    group = click.Group(collection, help=summary)
    _add_views(group, collection)
    _add_changes(group, collection)
    return group


def _add_views(group: click.Group, collection: str) -> None:
    @group.command("list")
    @backend_command
    def list_(backend: Backend) -> None:
        """Show what is in force, its hits, and each node's version."""
        listing = backend.request("GET", f"/v1/{collection}")
        for stored in listing["lists"]:
            click.echo(f"{describe_rules(stored)}; {counted(stored['hits'], 'hit')}")
            for node in listing["nodes"]:
                click.echo(f"  node {node['node']}: version {node['versions'].get(stored['name'], 'none')}")
        for node in listing["nodes"]:
            for name, problem in node["refused"].items():
                click.echo(f"node {node['node']} refused {name} {problem}")

    @group.command()
    @click.argument("name")
    @backend_command
    def versions(backend: Backend, name: str) -> None:
        """Show the versions of NAME that are kept."""
        for kept in backend.request("GET", f"{rules_path(collection, name)}/versions")["versions"]:
            moment = datetime.fromtimestamp(kept["at"] // 1000).astimezone()
            click.echo(f"version {kept['version']}  {moment}  {kept['bytes']:,} bytes")


def _add_changes(group: click.Group, collection: str) -> None:
    @group.command()
    @click.argument("name")
    @click.argument("version", type=int, required=False)
    @backend_command
    def rollback(backend: Backend, name: str, version: int | None) -> None:
        """Put VERSION of NAME back in force, or the one before this."""
        stored = backend.request(
            "POST", f"{rules_path(collection, name)}/rollback", json={"version": version}
        )
        click.echo(f"Restored version {stored['restored']} as {describe_rules(stored)}")

    @group.command()
    @click.argument("name")
    @click.argument("state", type=click.Choice(["on", "off"]))
    @backend_command
    def trial(backend: Backend, name: str, state: str) -> None:
        """Only count the hits of NAME, or enforce it."""
        stored = backend.request("PATCH", rules_path(collection, name), json={"trial": state == "on"})
        click.echo(describe_rules(stored))

    @group.command()
    @click.argument("name")
    @backend_command
    def remove(backend: Backend, name: str) -> None:
        """Stop enforcing NAME, on every node."""
        backend.request("DELETE", rules_path(collection, name))
        click.echo(f"Removed {name}.")
