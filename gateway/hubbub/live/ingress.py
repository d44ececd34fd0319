"""A viewer's line, from the command to the receipt."""

import copy
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

import msgspec
import trio

from hubbub_protocols.commands import Send
from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import Chat, check_data, check_text
from hubbub_protocols.frames import Receipt

from ..api.filters import Flag, Hold, Message, Reject
from ..api.identity import Identity
from ..api.node import StoreError
from ..config import Config
from ..host.guard import OPEN_SECONDS, PluginFailed
from ..host.plugins import Plugins
from ..host.policies import choose_audience
from ..logs import log
from ..metrics import Metrics
from ..store.log import Held, Logs, Record, Write, ref_key
from .identities import check_access
from .publisher import stamp
from .rooms import Rooms
from .seating import Seating
from .switches import Switches

MAX_LINES_UNDER_WAY = 10_000
JUDGING_SECONDS = 0.01
COUNTED_REASONS = {"filter_error", "overloaded", "rate_limited", "read_only", "store_unavailable"}
_decode_receipt = msgspec.json.Decoder(Receipt).decode


class Ingress:
    def __init__(
        self, config: Config, logs: Logs, rooms: Rooms, plugins: Plugins, switches: Switches, metrics: Metrics
    ) -> None:
        self._config = config
        self._logs = logs
        self._rooms = rooms
        self._plugins = plugins
        self._switches = switches
        self._metrics = metrics
        self.under_way = 0
        self._refs_under_way: dict[str, trio.Event] = {}

    async def send(self, identity: Identity, address: str, commands: Sequence[Send]) -> list[Receipt]:
        """Receipts for the first of one sender's lines to one room: at least one, and usually all."""
        try:
            check_access(identity, commands[0].room)
            if identity.guest and not self._config.auth.guests_may_send:
                raise Refusal("forbidden", "guests may not send")
            if self.under_way >= MAX_LINES_UNDER_WAY:
                raise Refusal("overloaded", "too many lines are waiting", retry_after=1)
            commands = _until_a_repeat(commands)
            keys = [command.ref and ref_key(command.room, identity.user, command.ref) for command in commands]
            async with self._take_turn(keys):
                return await self._process(identity, address, commands, keys)
        except StoreError:
            refusal = Refusal("store_unavailable", "try again with the same ref", retry_after=1)
        except Refusal as error:
            refusal = error
        return [self._count(_rejection(command, refusal)) for command in commands]

    def _count(self, receipt: Receipt) -> Receipt:
        self._metrics.lines.labels(receipt.status).inc()
        if receipt.status == "rejected":
            # A filter's own reasons could be endless, and are counted under its name instead.
            self._metrics.drops.labels(
                receipt.reason if receipt.reason in COUNTED_REASONS else "refused"
            ).inc()
        return receipt

    @asynccontextmanager
    async def _take_turn(self, keys: Sequence[str | None]) -> AsyncIterator[None]:
        """A repeat waits for the first attempt, or it would be judged, and rate limited, as a new line."""
        refs = self._refs_under_way
        mine = dict.fromkeys(filter(None, keys), done := trio.Event())
        self.under_way += len(keys)
        try:
            while busy := next((key for key in mine if key in refs), None):
                await refs[busy].wait()
            refs |= mine
            try:
                yield
            finally:
                for key in mine:
                    del refs[key]
                done.set()
        finally:
            self.under_way -= len(keys)

    async def _process(
        self, identity: Identity, address: str, commands: Sequence[Send], keys: Sequence[str | None]
    ) -> list[Receipt]:
        room = commands[0].room
        # Asked first so that filters never see a repeat, and again in the write, which settles races.
        remembered = iter(await self._logs.receipts([key for key in keys if key]))
        seating = self._rooms.seating(room)
        bucket = await seating.bucket_of_sender(identity.user)
        roles = identity.roles_in(room)
        receipts: list[Receipt] = []
        writes: dict[int, Write] = {}
        stop_at = trio.current_time() + JUDGING_SECONDS
        for command, key in zip(commands, keys, strict=True):
            if key and (first := next(remembered)):
                receipts.append(_decode_receipt(first))
                continue
            message = Message(command.text, room, identity.user, identity.name, roles, address)
            receipt, record = await self._judge(command, message, seating, bucket)
            # A malformed line would get the same answer again, and has passed no rate limit on its way here.
            if record or (key and receipt.retry_after is None and receipt.message is None):
                writes[len(receipts)] = Write(record, key, msgspec.json.encode(receipt))
            else:
                self._count(receipt)
            receipts.append(receipt)
            if trio.current_time() > stop_at:
                break  # a slow filter must not hold back the lines that it has already passed
        for index, first in zip(writes, await self._logs.write(room, list(writes.values())), strict=True):
            if first:
                receipts[index] = _decode_receipt(first)
            else:
                self._count(receipts[index])
        return receipts

    async def _judge(
        self, command: Send, message: Message, seating: Seating, bucket: int
    ) -> tuple[Receipt, Record | Held | None]:
        try:
            if self._switches.now.read_only and not message.privileged:
                raise Refusal("read_only", "chat is read-only for now", retry_after=10)
            check_text(command.text, self._config.limits.text_length)
            check_data(command.data, self._config.limits.data_bytes)
        except Refusal as refusal:
            return _rejection(command, refusal), None
        if command.data:
            message = replace(message, data=copy.deepcopy(command.data))
        message, verdict, steps = await self._plugins.chain.judge(message, self._switches.now.bypass)
        for name, step in steps:
            if isinstance(step, Flag):
                log.info("flagged", plugin=name, reason=step.reason, room=message.room, user=message.user)
        if isinstance(verdict, Reject):
            return Receipt(
                "rejected", command.ref, reason=verdict.reason, retry_after=verdict.retry_after
            ), None
        rewritten = any(getattr(step.verdict, "data", None) is not None for step in steps)
        chat = Chat(
            message.user, message.text, message.name, data=dict(message.data) if rewritten else command.data
        )
        event = stamp(chat)
        if isinstance(verdict, Hold):
            receipt = Receipt("held", command.ref, chat.id, reason=verdict.reason)
            return receipt, Held(event, verdict.reason, bucket, command.ref)
        try:
            audience = choose_audience(self._plugins.delivery, message, bucket, seating.buckets)
        except PluginFailed:
            return Receipt("rejected", command.ref, reason="delivery_error", retry_after=OPEN_SECONDS), None
        record = Record(event, sender="" if message.privileged else message.user)
        if not audience.everyone:
            record.buckets, record.users = tuple(audience.buckets), tuple(audience.users)
        return Receipt("accepted", command.ref, chat.id, message.text), record


def _until_a_repeat(commands: Sequence[Send]) -> Sequence[Send]:
    refs = set()
    for index, command in enumerate(commands):
        if command.ref and command.ref in refs:
            return commands[:index]
        refs.add(command.ref)
    return commands


def _rejection(command: Send, refusal: Refusal) -> Receipt:
    retry_after = refusal.details.get("retry_after")
    return Receipt(
        "rejected", command.ref, reason=refusal.code, message=refusal.message, retry_after=retry_after
    )
