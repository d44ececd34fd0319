"""`words`: word lists, pushed to every node and matched from its memory."""

from collections.abc import Mapping
from typing import Any

import click
from pydantic import BaseModel, NonNegativeInt

from hubbub import BackupPart, Filter, Node, Route, Service, Traits, hookimpl
from hubbub.kit import store_key

from .commands import words
from .filter import WordFilter
from .lists import COLLECTION, compile_list
from .room_lists import RoomLists
from .room_routes import room_routes
from .routes import list_routes


class Settings(BaseModel, extra="forbid"):
    room_lists: NonNegativeInt = 20_000
    """This many rooms may have a list of their own."""
    room_lists_per_user: NonNegativeInt = 100


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    Settings(**settings)
    return WordFilter(node.rulebook(COLLECTION, compile_list), RoomLists(node)).check


@hookimpl
def services(node: Node) -> list[Service]:
    return [RoomLists(node).preparer()]


@hookimpl
def filter_traits() -> Traits:
    return Traits(rehearses=True)


@hookimpl
def routes(settings: Mapping[str, Any], node: Node) -> list[Route]:
    checked, rooms = Settings(**settings), RoomLists(node)
    return [
        *list_routes(node, node.rulebook(COLLECTION, compile_list), rooms),
        *room_routes(rooms, (checked.room_lists, checked.room_lists_per_user)),
    ]


@hookimpl
def backup_parts() -> list[BackupPart]:
    return [
        BackupPart("rooms' own lists", ledgers=["room-words"]),
        BackupPart("turns", keys=[store_key("room-words:*", "turn")], policy="skip"),
    ]


@hookimpl
def commands() -> list[click.Command]:
    return [words]
