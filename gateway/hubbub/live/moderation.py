"""What moderators do to lines: delete them, and decide on those that are held."""

import time
from typing import Any

import msgspec

from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import Decision, Delete
from hubbub_protocols.names import PRIVATE_PREFIX

from ..api.filters import Message
from ..api.outcomes import Outcome
from ..host.guard import OPEN_SECONDS, PluginFailed
from ..store.audit import ACTOR, AuditLog
from ..store.held import HoldQueues
from ..store.log import Held, Record
from ..store.traces import Traces
from .ingress import Ingress
from .publisher import Publisher, stamp


class Moderation:
    def __init__(
        self, publisher: Publisher, ingress: Ingress, queues: HoldQueues, traces: Traces, audit_log: AuditLog
    ) -> None:
        self._publisher = publisher
        self._ingress = ingress
        self._queues = queues
        self._traces = traces
        self._audit_log = audit_log

    async def delete(self, room: str, line_id: str) -> str:
        """The id of the `delete` event. The line need not be in the log, since viewers may still show it."""
        [event_id] = await self._publisher.publish(room, [Delete(target=line_id)])
        if held := await self._queues.get(room, line_id):
            await self._settle(room, held, "deleted")
        await self._audit_log.add("line.delete", room, {"id": line_id})
        return event_id

    async def purge(self, user: str, room: str | None = None) -> list[str]:
        """Delete the user's lines, held ones too, in one room or wherever they have spoken lately."""
        if room is None:
            await self._traces.note_purge(user)
            rooms = [
                each for each in await self._traces.rooms_of(user) if not each.startswith(PRIVATE_PREFIX)
            ]
        else:
            rooms = [room]
        for each in rooms:
            await self._publisher.publish(each, [Delete(user=user)])
            for held in await self._queues.of_user(each, user):
                await self._settle(each, held, "deleted")
            await self._audit_log.add("user.purge", each, {"user": user})
        return rooms

    async def decide(self, room: str, line_id: str, *, approve: bool, label: str) -> dict[str, Any]:
        held = await self._queues.get(room, line_id)
        if not (held and await self._settle(room, held, None if approve else "refused")):
            raise Refusal("not_waiting", "no such line waits; another moderator may have decided", status=409)
        details = {"id": line_id, "user": held.event.user, "text": held.event.text, "label": label}
        await self._audit_log.add("held.approve" if approve else "held.refuse", room, details)
        return {"id": line_id, "status": "accepted" if approve else "rejected"}

    async def _settle(self, room: str, held: Held, refusal: str | None) -> bool:
        """With no `refusal` it is approved. It leaves the queue in the step that appends what follows."""
        chat, approve = held.event, refusal is None
        message = Message(chat.text, room, chat.user, chat.name, frozenset(held.roles), data=chat.data or {})
        outcome = Outcome(message, "accepted" if approve else "rejected", held.ref, chat.id, refusal)
        outcome.decided_by = ACTOR.get() or "node"
        word = Decision(chat.id, "accepted" if approve else "rejected", held.ref)
        records = [Record(stamp(word), buckets=(), users=(chat.user,))]
        if approve:
            chat.at = time.time_ns() // 1_000_000
            try:
                outcome.audience = await self._ingress.audience_now(message)
            except PluginFailed:
                raise Refusal(
                    "delivery_error", "the delivery rule is failing", status=503, retry_after=OPEN_SECONDS
                ) from None
            records.insert(0, Record.of(msgspec.Raw(msgspec.json.encode(chat)), outcome.audience))
        if decided := await self._queues.decide(room, chat.id, records):
            self._ingress.report(outcome)
        return decided
