"""Who did what: a capped stream for everything, and one for each room, which its moderators may read."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

import msgspec

from hubbub_protocols.errors import Refusal

from ..api.node import StoreError
from ..logs import log
from .client import StoreClient
from .keys import tagged

ACTOR: ContextVar[str | None] = ContextVar("actor", default=None)
"""The caller of the current route."""
SIZE = 100_000
ROOM_SIZE = 10_000
ROOM_SECONDS = 90 * 86_400

_ALL = tagged("audit", "all", "log")
_ADD = """
local id = redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[2], '*', 'r', ARGV[1])
if KEYS[2] then
  redis.pcall('XADD', KEYS[2], 'MAXLEN', '~', ARGV[3], id, 'r', ARGV[1])
  redis.call('EXPIRE', KEYS[2], ARGV[4])
end"""


def _key(room: str | None) -> str:
    return _ALL if room is None else tagged("audit", "all", f"room:{room}")


class AuditLog:
    def __init__(self, store: StoreClient) -> None:
        self._store = store

    async def add(
        self, action: str, room: str | None, details: Mapping[str, Any], otherwise: str = "node"
    ) -> None:
        """Never fails, since the deed is done; the node's own log has it in any case."""
        entry = {"actor": ACTOR.get() or otherwise, "action": action, "room": room, "details": details}
        log.info("audit", **entry)
        keys = [_ALL] if room is None else [_ALL, _key(room)]
        try:
            await self._store.script(_ADD, keys, [msgspec.json.encode(entry), SIZE, ROOM_SIZE, ROOM_SECONDS])
        except StoreError as error:
            log.warning("an audit entry did not reach the store", problem=str(error))

    async def page(self, room: str | None, before: str | None, limit: int) -> dict[str, Any]:
        """Newest first."""
        if before and not re.fullmatch(r"[1-9][0-9]{0,15}-[0-9]{1,15}", before):
            raise Refusal("bad_request", "`before` is the `next` of an earlier page")
        start = f"({before}" if before else "+"
        rows = await self._store.call("XREVRANGE", _key(room), start, "-", "COUNT", limit)
        entries = [
            {"id": id_.decode(), "at": int(id_.split(b"-")[0]), **msgspec.json.decode(fields[1])}
            for id_, fields in rows
        ]
        return {"entries": entries, "next": entries[-1]["id"] if len(entries) == limit else None}
