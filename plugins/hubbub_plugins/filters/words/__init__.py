"""`words`: word lists, pushed to every node and matched from its memory."""

from collections.abc import Mapping
from typing import Any

import click
from pydantic import BaseModel

from hubbub import Filter, Node, Route, hookimpl

from .commands import words
from .filter import WordFilter
from .lists import COLLECTION, compile_list
from .routes import list_routes


class Settings(BaseModel, extra="forbid"):
    pass


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    Settings(**settings)
    return WordFilter(node.rulebook(COLLECTION, compile_list)).check


@hookimpl
def routes(node: Node) -> list[Route]:
    return list_routes(node, node.rulebook(COLLECTION, compile_list))


@hookimpl
def commands() -> list[click.Command]:
    return [words]
