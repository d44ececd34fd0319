"""What the traces hold about a user: recent lines with their addresses, and the rooms they were in."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..api.users import Erasure
from ..store.traces import Traces


@dataclass(eq=False)
class TraceData:
    _traces: Traces

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        for line in await self._traces.find(user=user):
            yield {"kind": "trace", **line}
        for room in await self._traces.rooms_of(user):
            yield {"kind": "room", "room": room}

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        if erasure.until is None:
            await self._traces.note_purge(erasure.user)  # for an archive that is switched off for now
        return {"trace": await self._traces.erase(erasure.user, erasure.until)}
