"""A viewer's command to a plugin, from the command to its answer."""

from dataclasses import replace
from typing import Any

from hubbub_protocols.commands import RoomCommand
from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import Receipt

from ..api.filters import Message, Reject
from ..api.identity import Identity
from ..host.guard import OPEN_SECONDS, PluginFailed
from ..host.plugins import Plugins
from ..metrics import Metrics
from .ingress import Ingress


class Dispatch:
    def __init__(self, ingress: Ingress, plugins: Plugins, metrics: Metrics) -> None:
        self.parser = plugins.handlers.parser
        self._handlers = plugins.handlers.by_shape
        self._check_sender = ingress.check_sender
        self._bar = plugins.chain.bar
        self._refusals = metrics.refusals

    def is_quiet(self, command: RoomCommand) -> bool:
        return not self._handlers[type(command)].receipt

    async def run(self, identity: Identity, address: str, command: RoomCommand) -> Refusal | None:
        op, guard, allowance, _, takes_shadowed = self._handlers[type(command)]
        if wait := allowance.take(identity.user):
            return Refusal(
                "rate_limited", f"`{op}` is being sent too fast", retry_after=round(wait + 0.001, 3)
            )
        try:
            self._check_sender(identity, command.room)
        except Refusal as refusal:
            return refusal
        sender = viewer_in(command.room, identity, address)
        if isinstance(stop := await self._bar(sender), Reject):
            return Refusal(stop.reason, "you may not take part in this room", retry_after=stop.retry_after)
        if stop:
            if not takes_shadowed:
                return None
            sender = replace(sender, shadowed=True)
        try:
            return await guard.call(
                sender.subscriber if sender.guest else sender.user, _as_is, command, sender
            )
        except PluginFailed:
            return Refusal("plugin_error", f"`{op}` is failing on this node", retry_after=OPEN_SECONDS)

    def receipt(self, command: RoomCommand, refusal: Refusal | None) -> Receipt:
        op = self._handlers[type(command)].op
        if refusal is None:
            return Receipt("accepted", command.ref, op=op)
        self._refusals.labels("command").inc()  # a plugin's own codes could be endless
        delay = refusal.details.get("retry_after")
        return Receipt(
            "rejected", command.ref, reason=refusal.code, message=refusal.message, retry_after=delay, op=op
        )

    def answer_on_socket(self, command: RoomCommand, refusal: Refusal | None) -> object:
        if not self.is_quiet(command):
            return self.receipt(command, refusal)
        if refusal is None:
            return None
        receipt = self.receipt(command, refusal)
        return refusal.frame() | {"op": receipt.op} | ({"ref": receipt.ref} if receipt.ref else {})


def viewer_in(room: str, identity: Identity, address: str) -> Message:
    """Describes a viewer to a plugin, as a message with no text."""
    return Message("", room, identity.user, identity.name, identity.roles_in(room), address)


def _as_is(refusal: Any) -> Refusal | None:
    return refusal if isinstance(refusal, Refusal) else None
