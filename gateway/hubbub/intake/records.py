"""What is on record about lines and users, for moderators."""

from dataclasses import dataclass
from typing import Any

import msgspec
import trio

from ..budget.meter import charge_work
from ..kit.rewriting import search_stream
from ..store.audit import ALL, Stored
from ..store.client import StoreClient
from ..store.deeds import Entry
from ..store.log import Logs
from ..store.tombstones import Subject
from ..store.traces import Traces

MAX_SEARCH_CHARGE = 0.25
_DELETIONS = ("line.delete", "report.uphold")


@dataclass(eq=False)
class Records:
    _store: StoreClient
    _traces: Traces
    _logs: Logs

    async def traces(self, **wanted: str) -> list[dict[str, Any]]:
        """Gives the traces with these fields, newest first, each with whether its line is `deleted`."""
        lines = await self._traces.find(**wanted)
        rooms = {line["room"] for line in lines if line["status"] == "accepted"}
        tombstones = {room: await self._logs.tombstones(room) for room in rooms}
        for line in lines:
            event, at = Subject("chat", line["id"], line["user"]), line["at"] * 1000
            line["deleted"] = line["status"] == "accepted" and tombstones[line["room"]].cover(event, at)
        return lines

    async def name_deleters(self, lines: list[dict[str, Any]]) -> None:
        """Gives one user's deleted lines their `deleted_by`, where the store's audit entries say who."""
        deleted = [line for line in lines if line["deleted"]]
        entries = await self.audit_entries(deleted[0]["user"]) if deleted else []
        for line in deleted:
            for entry in entries:  # the earliest comes last, and is the one that did it
                purged = entry["action"] == "user.purge" and entry["at"] >= line["at"]
                chosen = entry["action"] in _DELETIONS and entry["details"].get("id") == line["id"]
                if entry["room"] == line["room"] and (purged or chosen):
                    line["deleted_by"] = entry["actor"]

    async def audit_entries(self, user: str) -> list[dict[str, Any]]:
        """Gives the store's entries whose `user` is this one, newest first."""
        entries, began = [], trio.current_time()
        async for found in search_stream(self._store, ALL, b'"user":' + msgspec.json.encode(user)):
            entry = msgspec.json.decode(found[1], type=Entry)
            if entry.details.get("user") == user:
                fields = {name: getattr(entry, name) for name in ("actor", "action", "room", "details")}
                entries.append({"at": entry.at or Stored(*found).at, **fields})
        charge_work(min(trio.current_time() - began, MAX_SEARCH_CHARGE))  # it was the store's time
        return entries[::-1]
