"""The commands that plugins take from viewers."""

import inspect
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple

from hubbub_protocols.commands import BUILT_IN_OPS, CommandParser, RoomCommand, op_of
from hubbub_protocols.errors import Refusal

from ..api.filters import Message
from ..api.node import StoreError
from ..api.viewers import CommandHandler
from ..kit.rates import RateLimit
from ..metrics import Metrics
from .guard import Guard
from .loader import Plugin

DEADLINE = 5
_OP = re.compile(r"[a-z][a-z0-9_]{0,63}")


class Handling(NamedTuple):
    """The `guard` returns a refusal where the plugin raises one, since that is no failure of the plugin's."""

    op: str
    guard: Guard
    allowance: RateLimit
    receipt: bool
    takes_shadowed: bool


class Handlers:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self.by_shape: dict[type[RoomCommand], Handling] = {}
        self.parser = CommandParser()

    def add(self, plugin: Plugin, handler: CommandHandler) -> None:
        shape = handler.shape
        if not (isinstance(shape, type) and issubclass(shape, RoomCommand) and _OP.fullmatch(op_of(shape))):
            raise plugin.fault("needs a RoomCommand whose tag is up to 64 of a-z, 0-9 and _ for each command")
        if (op := op_of(shape)) in {*BUILT_IN_OPS, *map(op_of, self.by_shape)}:
            raise plugin.fault(f"adds the command {op!r}, which is taken")
        if not handler.per_second > 0:
            raise plugin.fault(f"must give the command {op!r} a `per_second` above 0")
        guard = Guard(plugin.name, partial(_refusal_of, handler.handle), self._metrics, DEADLINE)
        allowance = RateLimit(handler.per_second, handler.burst)
        self.by_shape[shape] = Handling(op, guard, allowance, handler.receipt, handler.takes_shadowed)
        try:
            self.parser = CommandParser(self.by_shape)
        except (TypeError, NameError) as error:
            raise plugin.fault(f"adds the command {op!r}, which cannot be read: {error}") from None


def _refusal_of(
    handle: Callable[..., Any], command: RoomCommand, sender: Message
) -> Refusal | Awaitable[Refusal | None] | None:
    try:
        work = handle(command, sender)
    except Refusal as refusal:
        return refusal
    return _refusal_after(work) if work is not None and inspect.isawaitable(work) else None


async def _refusal_after(work: Awaitable[object]) -> Refusal | None:
    try:
        await work
    except Refusal as refusal:
        return refusal
    except StoreError as error:
        return error.refusal()
    return None
