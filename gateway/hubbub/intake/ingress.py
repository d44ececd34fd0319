"""A viewer's line, from the command to the receipt."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import trio

from hubbub_protocols.commands import Send
from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import Chat, check_data, check_text
from hubbub_protocols.frames import Receipt
from hubbub_protocols.names import PRIVILEGED_ROLES

from ..api.audience import Audience
from ..api.database import DatabaseError
from ..api.filters import Flag, Hold, Message, Reject, Shadow
from ..api.identity import Identity
from ..api.node import StoreError
from ..api.outcomes import Outcome, Ruling
from ..budget import tariff
from ..budget.meter import current_meter
from ..cluster.switches import Switches
from ..host.guard import OPEN_SECONDS, PluginFailed
from ..host.plugins import Plugins
from ..host.policies import choose_audience
from ..host.screening import UNSEEN
from ..kit.rates import RateLimit
from ..live import Live, Loaded
from ..logger import logger
from ..metrics import Metrics
from ..rooms.access import check_access
from ..rooms.open_rooms import Rooms
from ..rooms.past import Past
from ..rooms.seating import Seating
from ..store.log import Held, Logs, Record, Write, ref_key
from .publisher import finish_event
from .room_rate import RoomRate

MAX_LINES_UNDER_WAY = 10_000
FLAGS_LOGGED_A_SECOND = 5
JUDGING_SECONDS = 0.01
COUNTED_REASONS = {
    "filter_error",
    "overloaded",
    "rate_limited",
    "read_only",
    "room_busy",
    "store_unavailable",
}
_decode_receipt = msgspec.json.Decoder(Receipt).decode


class _Seat:
    """A sender's bucket, which is taken only once a line has passed: for a mere sender it is a write."""

    def __init__(self, seating: Seating, user: str, watched: int | None = None) -> None:
        self.seating = seating
        self._user = user
        self._watched = watched
        self._bucket: int | None = None

    async def bucket(self) -> int:
        if self._bucket is None:
            self._bucket = await self.seating.bucket_of_sender(self._user, self._watched)
        return self._bucket


class Ingress:
    def __init__(
        self,
        live: Live,
        logs: Logs,
        rooms: Rooms,
        past: Past,
        plugins: Plugins,
        switches: Switches,
        metrics: Metrics,
        observers: Sequence[Callable[[Outcome], None]],
    ) -> None:
        self._observers = observers
        self.room_rate = RoomRate(live.now.config.limits.room_lines_per_second)
        self._flags_logged = RateLimit(FLAGS_LOGGED_A_SECOND, burst=10 * FLAGS_LOGGED_A_SECOND)
        self._settings_for = live.settings_for
        self._logs = logs
        self._rooms = rooms
        self._past = past
        self._plugins = plugins
        self._switches = switches
        self._metrics = metrics
        self._lines = {status: metrics.lines.labels(status) for status in ("accepted", "held", "rejected")}
        for reason in (*COUNTED_REASONS, "refused", "sampled"):
            metrics.drops.labels(reason)  # Prometheus misses the first rise of a series that is new
        self.under_way = 0
        self._refs_under_way: dict[str, trio.Event] = {}
        live.follow(self._configure)

    def _configure(self, now: Loaded) -> None:
        self._config, self._shown_roles = now.config, now.config.auth.shown_roles
        self.room_rate.set_rate(now.config.limits.room_lines_per_second)

    async def send(
        self, identity: Identity, address: str, commands: Sequence[Send], bucket: int | None = None
    ) -> list[Receipt]:
        """Returns receipts for the first of one sender's lines to one room: at least one, usually all."""
        try:
            self.check_sender(identity, commands[0].room)
        except Refusal as refusal:
            return [self._refuse(identity, command, refusal) for command in commands]
        commands = _until_a_repeat(commands)
        keys = [command.ref and ref_key(command.room, identity.user, command.ref) for command in commands]
        shed = self._reason_to_shed(identity, commands[0].room)
        return await self._take_turn(identity, address, commands, keys, shed, bucket)

    def check_sender(self, identity: Identity, room: str) -> None:
        check_access(identity, room)
        if identity.guest and not self._settings_for(room).guests_may_send:
            raise Refusal("forbidden", "guests may not send")

    async def judge(self, message: Message, bypass: Iterable[str]) -> Ruling:
        """Returns what the filters make of a line that is not from a viewer. Nothing is published."""
        self.check(message, dict(message.data) or None)
        ruling = await self._plugins.chain.judge(message, {*bypass, *self._switches.now.bypass})
        # A caller that knows nothing of shadows must not publish the text.
        return ruling._replace(stop=UNSEEN) if ruling.message.shadowed and not ruling.stop else ruling

    def _reason_to_shed(self, identity: Identity, room: str) -> Refusal | None:
        if self.under_way >= MAX_LINES_UNDER_WAY:
            return Refusal("overloaded", "too many lines are waiting", retry_after=1)
        return self.room_rate.refusal(room) if PRIVILEGED_ROLES.isdisjoint(identity.roles_in(room)) else None

    def _refuse(self, identity: Identity, command: Send, refusal: Refusal) -> Receipt:
        self.report(_refused(Message(command.text, command.room, identity.user), command, refusal))
        return rejection(command, refusal)

    def report(self, outcome: Outcome) -> None:
        """Tells of a line whose fate is settled. It is called once for each, and never for a repeat."""
        self._lines[outcome.status].inc()
        if outcome.status == "rejected":
            # A filter's own reasons could be endless, and are counted under its name instead.
            self._metrics.drops.labels(
                outcome.reason if outcome.reason in COUNTED_REASONS else "refused"
            ).inc()
        for name, verdict in outcome.steps:
            if isinstance(verdict, Flag) and not self._flags_logged.take(None):
                where = {"room": outcome.message.room, "user": outcome.message.user, "id": outcome.id}
                logger.info("flagged", plugin=name, reason=verdict.reason, **where)
        for observe in self._observers:
            observe(outcome)

    def check(self, message: Message, data: dict[str, Any] | None) -> None:
        """Makes the checks that come before any filter, and raises Refusal if one fails."""
        if self._switches.now.read_only and not message.privileged:
            raise Refusal("read_only", "chat is read-only for now", retry_after=10)
        check_text(message.text, self._settings_for(message.room).text_length)
        check_data(data, self._config.limits.data_bytes)

    async def audience_now(self, message: Message) -> Audience:
        """Chooses the audience of a line that was held, or raises PluginFailed."""
        sender = Message("", message.room, message.user, message.name, message.roles)
        if isinstance(await self._plugins.chain.bar(sender), Shadow):  # perhaps only since the line was held
            message = replace(message, shadowed=True)
        return await self._audience(message, _Seat(self._rooms.seating(message.room), message.user))

    async def _check_reply(self, message: Message, target: str) -> Reject | None:
        try:
            return (
                None
                if await self._past.find(message.room, target, message.user)
                else Reject("unknown_target")
            )
        except (Refusal, DatabaseError):  # the archive is busy or away
            return Reject("overloaded", retry_after=OPEN_SECONDS)

    async def reason_to_bar(self, room: str, user: str) -> str | None:
        stop = await self._plugins.chain.bar(Message("", room, user))
        return stop.reason if isinstance(stop, Reject) else None

    async def _audience(self, message: Message, seat: _Seat) -> Audience:
        bucket = await seat.bucket()
        if message.shadowed:
            return Audience(users=(message.user,))
        return choose_audience(self._plugins.delivery, message, bucket, seat.seating.buckets)

    async def _take_turn(
        self,
        identity: Identity,
        address: str,
        commands: Sequence[Send],
        keys: Sequence[str | None],
        shed: Refusal | None,
        bucket: int | None,
    ) -> list[Receipt]:
        """A repeat waits for the first attempt, or it would be judged, and rate limited, as a new line."""
        refs = self._refs_under_way
        mine = dict.fromkeys(filter(None, keys), done := trio.Event())
        self.under_way += len(keys)
        try:
            while busy := next((key for key in mine if key in refs), None):
                await refs[busy].wait()
            refs |= mine
            try:
                return await self._process(identity, address, commands, keys, shed, bucket)
            finally:
                for key in mine:
                    del refs[key]
                done.set()
        finally:
            self.under_way -= len(keys)

    async def _process(
        self,
        identity: Identity,
        address: str,
        commands: Sequence[Send],
        keys: Sequence[str | None],
        shed: Refusal | None,
        bucket: int | None,
    ) -> list[Receipt]:
        room = commands[0].room
        # Asked first so that filters never see a repeat, and again in the write, which settles races.
        try:
            remembered = iter(await self._logs.receipts([key for key in keys if key]))
        except StoreError as error:
            return [self._refuse(identity, command, shed or error.refusal()) for command in commands]
        seat = _Seat(self._rooms.seating(room), identity.user, bucket)
        roles = identity.roles_in(room)
        receipts: list[Receipt] = []
        writes: dict[int, tuple[Write, Outcome]] = {}
        stop_at = trio.current_time() + JUDGING_SECONDS
        for command, key in zip(commands, keys, strict=True):
            if key and (first := next(remembered)):
                receipts.append(_decode_receipt(first))
                continue
            if shed:
                receipts.append(self._refuse(identity, command, shed))
                continue
            message = Message(command.text, room, identity.user, identity.name, roles, address)
            if identity.profile:
                message = replace(message, profile=msgspec.to_builtins(identity.profile))
            try:
                receipt, outcome, record = await self._judge(command, message, seat, identity)
            except StoreError as error:
                receipts.append(self._refuse(identity, command, shed := error.refusal()))
                continue
            if record or (key and _worth_remembering(receipt)):
                writes[len(receipts)] = Write(record, key, encoded := msgspec.json.encode(receipt)), outcome
                current_meter().charge("stored", tariff.ENTRY_BYTES + len(encoded))
            else:
                self.report(outcome)
            receipts.append(receipt)
            if trio.current_time() > stop_at:
                break  # a slow filter must not hold back the lines that it has already passed
        await self._write(identity, commands, writes, receipts)
        return receipts

    async def _write(
        self,
        identity: Identity,
        commands: Sequence[Send],
        writes: dict[int, tuple[Write, Outcome]],
        receipts: list[Receipt],
    ) -> None:
        """Reports the outcomes that waited for the store, and mends their receipts if it disagrees."""
        try:
            firsts = await self._logs.write(commands[0].room, [write for write, _ in writes.values()])
        except StoreError as error:
            for index, (write, outcome) in writes.items():
                if write.record:
                    receipts[index] = self._refuse(identity, commands[index], error.refusal())
                else:
                    self.report(outcome)  # a rejection stands, though it is not remembered
            return
        for (index, (_, outcome)), first in zip(writes.items(), firsts, strict=True):
            if first:
                receipts[index] = _decode_receipt(first)
            else:
                self.report(outcome)

    async def _judge(
        self, command: Send, message: Message, seat: _Seat, identity: Identity
    ) -> tuple[Receipt, Outcome, Record | Held | None]:
        ref = command.ref
        try:
            self.check(message, command.data)
            if wait := current_meter().afford({"stored": 0}):
                raise Refusal("rate_limited", "too much text is being sent", retry_after=wait)
        except Refusal as refusal:
            return rejection(command, refusal), _refused(message, command, refusal), None
        if command.data:
            message = replace(message, data=copy.deepcopy(command.data))
        message, verdict, steps = await self._plugins.chain.judge(message, self._switches.now.bypass)
        # This can cost a walk through the log, so a line that the filters reject does not get that far.
        if command.reply_to and not isinstance(verdict, Reject):
            verdict = await self._check_reply(message, command.reply_to) or verdict
        if verdict is None:
            try:
                audience = await self._audience(message, seat)
            except PluginFailed:
                verdict = Reject("delivery_error", retry_after=OPEN_SECONDS)
        if isinstance(verdict, Reject):
            receipt = Receipt("rejected", ref, reason=verdict.reason, retry_after=verdict.retry_after)
            return (
                receipt,
                Outcome(message, "rejected", ref, None, verdict.reason, verdict.retry_after, steps),
                None,
            )
        rewritten = any(getattr(step.verdict, "data", None) is not None for step in steps)
        data = dict(message.data) or None if rewritten else command.data
        chat = Chat(message.user, message.text, message.name, reply_to=command.reply_to, data=data)
        if message.roles or identity.profile:
            chat.roles = tuple(sorted(message.roles & self._shown_roles))
            chat.profile = dict(identity.profile) or None
        event = finish_event(chat)
        current_meter().charge("stored", len(event))
        if isinstance(verdict, Hold):
            holder = next(step.filter for step in steps if step.verdict is verdict)
            held = Held(
                chat, verdict.reason, await seat.bucket(), ref, sorted(message.roles), holder, verdict.causes
            )
            held.shadowed = message.shadowed
            outcome = Outcome(message, "held", ref, chat.id, verdict.reason, steps=steps)
            return Receipt("held", ref, chat.id, reason=verdict.reason), outcome, held
        self.room_rate.use(message.room)
        record = Record.of(event, audience, "" if message.privileged else message.user)
        outcome = Outcome(message, "accepted", ref, chat.id, steps=steps, audience=audience)
        return Receipt("accepted", ref, chat.id, message.text), outcome, record


def _worth_remembering(receipt: Receipt) -> bool:
    """Says whether a rejection is stored for its repeats. A malformed line gets the same answer anyway."""
    return receipt.retry_after is None and receipt.message is None


def _until_a_repeat(commands: Sequence[Send]) -> Sequence[Send]:
    refs = set()
    for index, command in enumerate(commands):
        if command.ref and command.ref in refs:
            return commands[:index]
        refs.add(command.ref)
    return commands


def rejection(command: Send, refusal: Refusal) -> Receipt:
    retry_after = refusal.details.get("retry_after")
    return Receipt(
        "rejected", command.ref, reason=refusal.code, message=refusal.message, retry_after=retry_after
    )


def _refused(message: Message, command: Send, refusal: Refusal) -> Outcome:
    return Outcome(message, "rejected", command.ref, None, refusal.code, refusal.details.get("retry_after"))
