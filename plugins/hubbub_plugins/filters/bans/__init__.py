"""`bans`: timed and permanent bans of users and addresses, in one room or in all."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import click
from pydantic import Field

from hubbub import BackupPart, Filter, Node, Route, Service, Traits, UserData, hookimpl
from hubbub.kit import repeat, store_key

from .commands import bans, lookup
from .held import HeldLines
from .privacy import BanData
from .record import lookup_route
from .register import Register
from .routes import BanRoutes
from .standing import Standing
from .strikes import StrikeRule, Strikes


class Settings(StrikeRule):
    guest_seconds: Annotated[float, Field(ge=0, le=1e9)] = 3600
    """For how long a guest's ban also holds for new guests at its address; 0 is off."""


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    return Register(node, Settings(**settings).guest_seconds).check


@hookimpl
def filter_traits() -> Traits:
    return Traits(essential=True, checked_again=True, bars_users=True)


@hookimpl
def services(settings: Mapping[str, Any], node: Node) -> list[Service]:
    rule = Settings(**settings)
    register, held = Register(node, rule.guest_seconds), HeldLines(node)
    noting = partial(repeat, node.log, "noting held lines", held.record)
    strikes = [Strikes(node, register, rule).run] if rule.strikes else []
    return [Standing(node, register, held).run, held.follow, noting, *strikes]


@hookimpl
def routes(settings: Mapping[str, Any], node: Node) -> list[Route]:
    register = Register(node, Settings(**settings).guest_seconds)
    return [*BanRoutes(node, register).routes(), lookup_route(node, register.ledger)]


@hookimpl
def user_data(settings: Mapping[str, Any], node: Node) -> UserData:
    data = BanData(node, Register(node, Settings(**settings).guest_seconds).ledger)
    return UserData(data.export, data.erase)


@hookimpl
def backup_parts() -> list[BackupPart]:
    return [
        BackupPart("strikes", keys=[store_key("strikes:*", "*")]),
        BackupPart(
            "viewers' held lines", keys=[store_key("standing:*", "*")], ledgers=["standing"], bookkeeping=True
        ),
    ]


@hookimpl
def commands() -> list[click.Command]:
    return [bans, lookup]
