"""`spam`: naive Bayes models, trained by a command, pushed to every node and applied from its memory."""

from collections.abc import Mapping
from typing import Any

import click
from pydantic import BaseModel

from hubbub import Filter, Node, Route, Traits, hookimpl

from .filter import SpamFilter
from .routes import model_routes
from .rules import COLLECTION, compile_rules


class Settings(BaseModel, extra="forbid"):
    exempt_privileged: bool = True


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    exempt_privileged = Settings(**settings).exempt_privileged
    return SpamFilter(node.rulebook(COLLECTION, compile_rules), exempt_privileged).check


@hookimpl
def filter_traits() -> Traits:
    return Traits(rehearses=True)


@hookimpl
def routes(node: Node) -> list[Route]:
    return model_routes(node.rulebook(COLLECTION, compile_rules))


@hookimpl
def commands() -> list[click.Command]:
    from .cli import spam  # a node has no use for it

    return [spam]
