"""`modes`: slow mode, and the modes that say who may send in a room."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import click
from pydantic import BaseModel, PositiveInt

from hubbub import BackupPart, Filter, Node, Route, Service, Traits, UserData, hookimpl
from hubbub.kit import store_key

from .commands import modes
from .filter import ModeFilter
from .regulars import Regulars
from .requests import follow_requests, take_requests
from .routes import ModeRoutes
from .showing import Follower
from .state import RoomModes


class Settings(BaseModel, extra="forbid"):
    memory: PositiveInt = 30 * 86_400
    """For how long a silent room remembers who has spoken in it."""


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    return ModeFilter(node, RoomModes(node), Regulars(node, Settings(**settings).memory)).check


@hookimpl
def filter_traits() -> Traits:
    return Traits(essential=True, chat_only=True, rehearses=True)


@hookimpl
def services(settings: Mapping[str, Any], node: Node) -> list[Service]:
    regulars = Regulars(node, Settings(**settings).memory)
    node.observe(regulars.observe)
    changer = ModeRoutes(node, RoomModes(node))
    requests = (partial(serve, node, changer) for serve in (take_requests, follow_requests))
    return [regulars.record, Follower(node, RoomModes(node)).run, *requests]


@hookimpl
def routes(node: Node) -> list[Route]:
    return ModeRoutes(node, RoomModes(node)).routes()


@hookimpl
def user_data(settings: Mapping[str, Any], node: Node) -> UserData:
    regulars = Regulars(node, Settings(**settings).memory)
    return UserData(regulars.export, regulars.erase, regulars.forget)


@hookimpl
def backup_parts() -> list[BackupPart]:
    return [
        BackupPart("rooms' regulars", keys=[store_key("regulars:*", "*")]),
        BackupPart("turns", keys=[store_key("slow:*", "*"), store_key("modes:*", "*")], policy="skip"),
    ]


@hookimpl
def commands() -> list[click.Command]:
    return [modes]
