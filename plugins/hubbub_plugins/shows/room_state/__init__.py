"""`room_state`: the routes and commands for a room's state, and for its pinned line."""

import click

from hubbub import Node, Route, hookimpl

from .commands import state
from .routes import StateRoutes


@hookimpl
def routes(node: Node) -> list[Route]:
    return StateRoutes(node).routes()


@hookimpl
def commands() -> list[click.Command]:
    return [state]
