"""What moderators do to lines: delete them, and decide on those that are held."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NoReturn

import msgspec
import trio

from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import Decision, Delete
from hubbub_protocols.names import PRIVATE_PREFIX

from ..api.database import DatabaseError
from ..api.filters import Message
from ..api.node import StoreError, StoreRefused
from ..api.outcomes import Outcome
from ..host.guard import OPEN_SECONDS, PluginFailed
from ..logger import log_fault
from ..rooms.past import Past
from ..store.audit import AuditLog
from ..store.deeds import ACTOR
from ..store.held import LAPSE_BATCH, HoldQueues
from ..store.log import Held, Record
from ..store.old_lines import OldLines
from ..store.states import States
from ..store.traces import MAX_ROOMS_OF_A_USER, Traces
from ..tasks import Coalescer, Tasks
from .ingress import Ingress
from .publisher import Publisher, finish_event

SURVEY_SECONDS = 300
CLAIM_SECONDS = 5


class Moderation:
    def __init__(
        self,
        publisher: Publisher,
        ingress: Ingress,
        queues: HoldQueues,
        traces: Traces,
        past: Past,
        old_lines: OldLines,
        states: States,
        audit_log: AuditLog,
        tasks: Tasks,
    ) -> None:
        self._publisher = publisher
        self._ingress = ingress
        self._queues = queues
        self._traces = traces
        self._past = past
        self._old_lines = old_lines
        self._states = states
        self._audit_log = audit_log
        self._grown = Coalescer[str, None, None](tasks, self._tend_queue, 1 << 20)

    async def delete(self, room: str, line_id: str, label: str | None) -> str:
        """Returns the `delete` event's id. The line need not be in the log, as viewers may still show it."""
        details = {"id": line_id}
        if label and not room.startswith(PRIVATE_PREFIX):
            with suppress(StoreRefused, DatabaseError, Refusal):  # the deletion matters more
                details |= await self._example(room, line_id, label)
        async with self._audit_log.audited("line.delete", room, details):
            [event_id] = await self._publisher.publish(room, [Delete(target=line_id)])
        if held := await self._queues.get(room, line_id):
            await self._settle(room, [_outcome(room, held, "deleted")])
        return event_id

    async def _example(self, room: str, line_id: str, label: str) -> dict[str, str]:
        """Describes a line for training, unless it is gone already, or its own sender takes it back."""
        if held := await self._queues.get(room, line_id):
            event = msgspec.to_builtins(held.event)
        else:
            event = await self._past.find(room, line_id) or {}
        if event.get("kind") != "chat" or ACTOR.get() == f"user:{event['user']}":
            return {}
        # An erasure finds the text by the `user` beside it.
        return {"user": event["user"], "text": event["text"], "label": label}

    async def purge(self, user: str, room: str | None = None) -> list[str]:
        """Delete the user's lines, held ones too, in one room or in all but the private ones."""
        if room is not None:
            return await self._purge_in(user, [room])
        async with self._audit_log.audited("user.purge_all", None, {"user": user}):
            await self._queues.journal.record(None, {"type": "delete", "user": user})
            await self._traces.note_purge(user)
        noted = await self._traces.rooms_of(user)
        # The search of all logs comes second, since someone is waiting for the latest lines to go.
        rooms = await self._purge_in(user, _public(noted))
        older = await self._old_lines.rooms_of(user, set(noted), any_age=len(noted) >= MAX_ROOMS_OF_A_USER)
        # A pin outlives both the note and the log.
        older += [room for room in await self._states.rooms_showing(user) if room not in (*noted, *older)]
        return rooms + await self._purge_in(user, _public(older))

    async def _purge_in(self, user: str, rooms: list[str]) -> list[str]:
        for room in rooms:
            async with self._audit_log.audited("user.purge", room, {"user": user}):
                await self._publisher.publish(room, [Delete(user=user)])
            await self.drop_held(room, await self._queues.of_user(room, user))
        return rooms

    async def drop_held(self, room: str, lines: Sequence[Held]) -> None:
        for first in range(0, len(lines), LAPSE_BATCH):
            batch = lines[first : first + LAPSE_BATCH]
            await self._settle(room, [_outcome(room, held, "deleted") for held in batch])

    async def describe_held(self, room: str, lines: Sequence[Held]) -> list[dict[str, Any]]:
        """Says of each line whether its sender has since been barred."""
        users = {held.event.user for held in lines}
        bars = {user: await self._ingress.reason_to_bar(room, user) for user in users}
        return [
            msgspec.to_builtins(held) | ({"barred": bar} if (bar := bars[held.event.user]) else {})
            for held in lines
        ]

    async def decide(self, room: str, line_id: str, *, approve: bool, label: str) -> dict[str, Any]:
        if held := await self._queues.get(room, line_id):
            outcome = _outcome(room, held, None if approve else "refused")
            shown = [await self._address(held, outcome)] if approve else []
            details = {"id": line_id, "user": held.event.user, "text": held.event.text, "label": label}
            async with self._audit_log.audited("held.approve" if approve else "held.refuse", room, details):
                if await self._settle(room, [outcome], shown):
                    return {"id": line_id, "status": outcome.status}
        raise Refusal("not_waiting", "no such line waits; another moderator may have decided", status=409)

    async def _address(self, held: Held, outcome: Outcome) -> Record:
        held.event.at = time.time_ns() // 1_000_000
        try:
            outcome.audience = await self._ingress.audience_now(outcome.message)
        except PluginFailed:
            raise Refusal(
                "delivery_error", "the delivery rule is failing", status=503, retry_after=OPEN_SECONDS
            ) from None
        return Record.of(msgspec.Raw(msgspec.json.encode(held.event)), outcome.audience)

    async def _settle(self, room: str, outcomes: Sequence[Outcome], shown: Sequence[Record] = ()) -> bool:
        """Lines leave the queue in the step that tells their senders, so each is told once."""
        by_id = {str(outcome.id): outcome for outcome in outcomes}
        taken = await self._queues.decide(
            room, {id_: [*shown, _decision(each)] for id_, each in by_id.items()}
        )
        for id_ in filter(taken.__contains__, by_id):
            self._ingress.report(by_id[id_])
        return bool(taken)

    def note_held(self, room: str) -> None:
        self._grown.submit(room, [None])

    async def _tend_queue(self, room: str, notes: list[None]) -> list[None]:
        await self._queues.note_room(room)
        await self._lapse(room)
        return notes

    async def _lapse(self, room: str) -> None:
        """Refuses the lines that have waited too long, or that newer ones have pushed out."""
        try:
            while overdue := await self._queues.overdue(room):
                await self._settle(room, [_outcome(room, held, reason) for held, reason in overdue])
        except StoreError:
            pass  # the next survey finds them
        except Exception as error:
            log_fault("held lines cannot be let go", error, room=room)

    async def run(self) -> NoReturn:
        interval = min(SURVEY_SECONDS, self._queues.retention / 4)
        while True:
            with suppress(StoreError):
                for room in await self._queues.survey(interval):
                    await self._lapse(room)
            await trio.sleep(min(CLAIM_SECONDS, interval))


def _public(rooms: list[str]) -> list[str]:
    return [room for room in rooms if not room.startswith(PRIVATE_PREFIX)]


def _outcome(room: str, held: Held, refusal: str | None) -> Outcome:
    """Describes a decision on a held line. With no `refusal`, the line is approved."""
    chat = held.event
    message = Message(
        chat.text,
        room,
        chat.user,
        chat.name,
        frozenset(held.roles),
        data=chat.data or {},
        profile=chat.profile or {},
        shadowed=held.shadowed,
    )
    status: Literal["accepted", "rejected"] = "rejected" if refusal else "accepted"
    return Outcome(message, status, held.ref, chat.id, refusal, decided_by=ACTOR.get() or "node")


def _decision(outcome: Outcome) -> Record:
    word = Decision(str(outcome.id), "rejected" if outcome.reason else "accepted", outcome.ref)
    if outcome.reason in ("held_too_long", "queue_full"):
        word.data = {"reason": outcome.reason}
    return Record(finish_event(word), buckets=(), users=(outcome.message.user,))
