"""`bans`: timed and permanent bans of users and addresses, in one room or in all."""

from collections.abc import Mapping
from typing import Any

import click

from hubbub import Filter, Node, Route, Service, hookimpl

from .commands import bans
from .register import Register
from .routes import BanRoutes
from .strikes import StrikeRule, Strikes


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    StrikeRule(**settings)
    return Register(node).check


@hookimpl
def services(settings: Mapping[str, Any], node: Node) -> list[Service]:
    rule = StrikeRule(**settings)
    return [Strikes(node, Register(node), rule).run] if rule.strikes else []


@hookimpl
def routes(node: Node) -> list[Route]:
    return BanRoutes(node, Register(node)).routes()


@hookimpl
def commands() -> list[click.Command]:
    return [bans]
