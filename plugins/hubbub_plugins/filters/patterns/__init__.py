"""`patterns`: operators' regular expressions, and ready-made rules for links and contact details."""

from collections.abc import Mapping
from typing import Any

import click
from pydantic import BaseModel

from hubbub import Filter, Node, Route, hookimpl

from .commands import patterns
from .filter import PatternFilter
from .sets import COLLECTION, Document, PatternSetSummary, compile_document


class Settings(BaseModel, extra="forbid"):
    pass


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    Settings(**settings)
    return PatternFilter(node.rulebook(COLLECTION, compile_document)).check


@hookimpl
def routes(node: Node) -> list[Route]:
    example = {"patterns": [r"free\s+coins"], "ready": ["links"], "action": "flag"}
    return node.rulebook(COLLECTION, compile_document).routes(
        "pattern set", Document, PatternSetSummary, example
    )


@hookimpl
def commands() -> list[click.Command]:
    return [patterns]
