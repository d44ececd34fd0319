"""`patterns`: operators' regular expressions, and ready-made rules for links and contact details."""

from collections.abc import Mapping
from typing import Any

import click
from pydantic import BaseModel

from hubbub import Filter, Node, Route, Traits, hookimpl

from .commands import patterns
from .filter import PatternFilter
from .routes import set_routes
from .sets import COLLECTION, compile_document


class Settings(BaseModel, extra="forbid"):
    pass


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    Settings(**settings)
    return PatternFilter(node.rulebook(COLLECTION, compile_document)).check


@hookimpl
def filter_traits() -> Traits:
    return Traits(rehearses=True)


@hookimpl
def routes(node: Node) -> list[Route]:
    return set_routes(node.rulebook(COLLECTION, compile_document))


@hookimpl
def commands() -> list[click.Command]:
    return [patterns]
