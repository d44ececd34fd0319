"""`reactions`: hearts and the like, which are counted and never logged."""

from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import quote

import click
import msgspec
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from hubbub import (
    Backend,
    CommandHandler,
    Message,
    Node,
    RateLimit,
    Refusal,
    RoomCommand,
    Route,
    backend_command,
    documented,
    hookimpl,
)
from hubbub.kit import echo_table

FRAME = "reactions"


class Settings(BaseModel, extra="forbid", allow_inf_nan=False):
    names: list[Annotated[str, Field(min_length=1, max_length=64)]] = ["heart"]
    per_second: PositiveFloat = 20
    burst: PositiveInt = 100
    """With `per_second`, this is how many reactions one user may add on one node."""


class React(RoomCommand, tag="react", frozen=True):
    name: str
    count: Annotated[int, msgspec.Meta(ge=1)] = 1


@hookimpl
def viewer_commands(settings: Mapping[str, Any], node: Node) -> list[CommandHandler]:
    chosen = Settings(**settings)
    names, burst = chosen.names, chosen.burst
    totals, allowance = node.totals(FRAME, names), RateLimit(chosen.per_second, burst)

    def react(command: React, sender: Message) -> None:
        if command.name not in names:
            raise Refusal("unknown_reaction", f"the reactions are: {', '.join(names)}")
        if command.count > burst:
            raise Refusal("bad_count", f"`count` is at most {burst}")
        if wait := allowance.take(sender.user, command.count):
            raise Refusal(
                "rate_limited", "reactions are being sent too fast", retry_after=round(wait + 0.001, 3)
            )
        if not sender.shadowed:
            totals.add(command.room, command.name, command.count)

    return [
        CommandHandler(
            React, react, per_second=chosen.per_second, burst=burst, receipt=False, takes_shadowed=True
        )
    ]


@hookimpl
def routes(settings: Mapping[str, Any], node: Node) -> list[Route]:
    totals = node.totals(FRAME, Settings(**settings).names)

    @documented("getReactions", answer={"totals": dict[str, int]})
    async def read(room: str, caller: object) -> dict[str, Any]:
        """Get a room's totals of reactions, over all nodes."""
        return {"totals": await totals.read(room)}

    @documented("resetReactions", answer={"totals": dict[str, int]})
    async def reset(room: str) -> dict[str, Any]:
        """Count a room's reactions from nothing again."""
        async with node.audited("reactions.reset", room=room):
            await totals.reset(room)
        return {"totals": {}}

    path = "/v1/rooms/<room:room>/reactions"
    return [
        Route("GET", path, read, "viewer", scope="read"),
        Route("DELETE", path, reset, "room", scope=("publish", "moderate")),
    ]


@click.command()
@click.argument("room")
@click.option("--reset", is_flag=True, help="Count from nothing again.")
@backend_command
def reactions(backend: Backend, room: str, reset: bool) -> None:
    """Show or reset the totals of reactions in ROOM."""
    answer = backend.request("DELETE" if reset else "GET", f"/v1/rooms/{quote(room, safe='')}/reactions")
    if totals := answer["totals"]:
        echo_table(["Reaction", "Total"], sorted(totals.items()))
    else:
        click.echo("No reactions.")


@hookimpl
def commands() -> list[click.Command]:
    return [reactions]
