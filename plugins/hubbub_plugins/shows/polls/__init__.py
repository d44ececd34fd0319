"""`polls`: a question for a room, with one vote for each user."""

from collections.abc import Mapping
from typing import Annotated, Any
from weakref import WeakKeyDictionary

import click
import msgspec
from pydantic import BaseModel, NonNegativeInt

from hubbub import BackupPart, CommandHandler, Message, Node, RoomCommand, Route, Service, UserData, hookimpl
from hubbub.kit import store_key

from .commands import polls
from .privacy import VoteData
from .routes import PollRoutes
from .running import Polls

_OF_NODE = WeakKeyDictionary[Node, Polls]()


class Settings(BaseModel, extra="forbid"):
    guests_per_address: NonNegativeInt = 20
    """Guests can take new ids at will, so only this many at one address vote in a poll."""


class Vote(RoomCommand, tag="vote", frozen=True):
    poll: Annotated[str, msgspec.Meta(max_length=128)]
    option: int


def _polls(settings: Mapping[str, Any], node: Node) -> Polls:
    if node not in _OF_NODE:
        _OF_NODE[node] = Polls(node, Settings(**settings).guests_per_address)
    return _OF_NODE[node]


@hookimpl
def viewer_commands(settings: Mapping[str, Any], node: Node) -> list[CommandHandler]:
    running = _polls(settings, node)

    async def vote(command: Vote, sender: Message) -> None:
        await running.vote(command.poll, command.option, command.ref, sender)

    return [CommandHandler(Vote, vote, per_second=2, burst=20, takes_shadowed=True)]


@hookimpl
def services(settings: Mapping[str, Any], node: Node) -> list[Service]:
    return [_polls(settings, node).run]


@hookimpl
def routes(settings: Mapping[str, Any], node: Node) -> list[Route]:
    return PollRoutes(node, _polls(settings, node)).routes()


@hookimpl
def user_data(node: Node) -> UserData:
    votes = VoteData(node.store)
    return UserData(votes.export, votes.erase)


@hookimpl
def backup_parts() -> list[BackupPart]:
    return [
        BackupPart("polls", keys=[store_key("poll:*", "tally")]),
        BackupPart("voters", keys=[store_key("poll:*", "voters")], ledgers=["polls"], bookkeeping=True),
        BackupPart("turns", keys=[store_key("poll:*", "turn")], policy="skip"),
    ]


@hookimpl
def commands() -> list[click.Command]:
    return [polls]
