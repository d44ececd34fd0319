"""A user's reported lines, and the reports that the user has made."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import Any

from hubbub import Erasure

from .queue import ReportQueues


class ReportData:
    def __init__(self, queues: ReportQueues) -> None:
        self._queues = queues

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        """Who reported the user's lines, and in what words, is those people's own."""
        async for room, (event, complaints) in self._queues.everything():
            if event["user"] == user:
                yield {"kind": "reported", "room": room, "event": event, "count": len(complaints)}
            for own in (each for each in complaints if each.user == user):
                yield {
                    "kind": "report",
                    "room": room,
                    "target": event["id"],
                    "reason": own.reason,
                    "at": own.at,
                }

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        erased = Counter[str]()
        async for room, (event, complaints) in self._queues.everything():
            if event["user"] == erasure.user and erasure.covers(event["at"]):
                erased["reported"] += await self._queues.remove(room, event["id"])
            for own in (each for each in complaints if each.user == erasure.user and erasure.covers(each.at)):
                erased["report"] += await self._queues.withdraw(room, event["id"], own)
        return erased
