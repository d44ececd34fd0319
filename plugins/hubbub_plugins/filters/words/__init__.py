"""`words`: word lists, pushed to every node and matched from its memory."""

from collections.abc import Mapping
from typing import Any

import click
from pydantic import BaseModel

from hubbub import Filter, Node, Route, hookimpl

from .commands import words
from .filter import WordFilter
from .lists import COLLECTION
from .routes import ListRoutes


class Settings(BaseModel, extra="forbid"):
    pass


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    Settings(**settings)
    word_filter = WordFilter()
    node.replicated(COLLECTION).watch(word_filter.swap)
    return word_filter.check


@hookimpl
def routes(node: Node) -> list[Route]:
    return ListRoutes(node).routes()


@hookimpl
def commands() -> list[click.Command]:
    return [words]
