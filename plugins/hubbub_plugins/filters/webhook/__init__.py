"""`webhook`: asks an HTTP service about each line, so that a filter can be in any language."""

from collections.abc import Mapping
from typing import Any

from hubbub import Filter, Node, follow_settings, hookimpl

from .caller import Caller
from .settings import Settings


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    return Caller(follow_settings(settings, Settings.model_validate, "secret"), node.id).check
