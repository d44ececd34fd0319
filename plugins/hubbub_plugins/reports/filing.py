"""The two ways into a queue: a viewer's `report`, and the stream `flagged`."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from hubbub import DatabaseError, Message, Node, RateLimit, Refusal, RoomCommand, check_room_name
from hubbub.kit import DurableStream

from .queue import ReportQueues

MAX_REASON = 500
LOOK_SECONDS = 1
PATIENCE = 5
_ID = re.compile(r"[\w-]{1,128}")


class Report(RoomCommand, tag="report", frozen=True):
    target: str
    reason: str | None = None


class Filed(msgspec.Struct):
    room: str
    target: str
    source: Annotated[str, Meta(min_length=1, max_length=128)]
    reason: str = ""


class Desk:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._queues = ReportQueues(node.store)
        self._stream = DurableStream(node.store, "flagged")
        self._guests = RateLimit(0.5, burst=30)
        """It is by address, since a guest can take a new id at will."""

    async def take_command(self, report: Report, sender: Message) -> None:
        if len(reason := report.reason or "") > MAX_REASON:
            raise Refusal("too_long", f"`reason` is longer than {MAX_REASON} characters")
        reason = reason.encode(errors="replace").decode()  # a lone surrogate could not be stored
        if sender.guest and (wait := self._guests.take(sender.subscriber)):
            raise Refusal("rate_limited", "guests at this address report too fast", retry_after=wait)
        if not (event := await self._line(report.room, report.target, sender.user)):
            raise Refusal("unknown_target", "no such line is in the room; it may have been deleted")
        if not sender.shadowed:
            await self._file(report.room, event, reason, user=sender.user)

    async def take_filed(self) -> float:
        log = self._node.log
        async with self._stream.take("reports", Filed, log, patience=PATIENCE, remove=True) as batch:
            for _, filed in batch.items:
                try:
                    if event := await self._line(check_room_name(filed.room), filed.target):
                        await self._file(filed.room, event, filed.reason[:MAX_REASON], source=filed.source)
                except Refusal as refusal:
                    log.warning("a report was not filed", source=filed.source, cause=refusal.message)
        return 0 if batch.items else LOOK_SECONDS

    async def _line(self, room: str, target: str, viewer: str | None = None) -> dict[str, Any] | None:
        try:
            event = await self._node.find_line(room, target, viewer) if _ID.fullmatch(target) else None
        except DatabaseError:
            raise Refusal("overloaded", "the archive does not answer", retry_after=5) from None
        return event if event and event["kind"] == "chat" else None

    async def _file(
        self,
        room: str,
        event: dict[str, Any],
        reason: str,
        user: str | None = None,
        source: str | None = None,
    ) -> None:
        if count := await self._queues.add(room, event, reason, user=user, source=source):
            by = {"user": user} if user else {"source": source}
            line = {"target": event["id"], "user": event["user"], "count": count}
            await self._node.record(room, {"type": "report", **line, "by": by, "reason": reason})
