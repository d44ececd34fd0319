"""The bans in force, in the ledger `bans`. A key is `ROOM\\nKIND\\nSUBJECT`, with no room for all rooms."""

import math
import time
from collections.abc import Awaitable, Iterable
from typing import Any, Literal

import msgspec

from hubbub import Cause, LedgerEntry, Message, Node, Reject

Kind = Literal["user", "address"]


class Details(msgspec.Struct):
    at: int
    reason: str = ""
    format: Literal[1] = 1


def key_of(kind: Kind, subject: str, room: str | None) -> str:
    return f"{room or ''}\n{kind}\n{subject}"


def describe(entry: LedgerEntry) -> dict[str, Any]:
    room, kind, subject = entry.key.split("\n")
    details = msgspec.json.decode(entry.value, type=Details)
    until = entry.until and math.ceil(entry.until * 1000)
    return {kind: subject, "room": room or None, "reason": details.reason, "at": details.at, "until": until}


class Register:
    def __init__(self, node: Node) -> None:
        self.ledger = node.ledger("bans")

    def check(self, message: Message) -> Awaitable[Reject | None] | None:
        user, address, room = f"\nuser\n{message.user}", f"\naddress\n{message.subscriber}", message.room
        keys = user, room + user, address, room + address
        return self._confirm(keys) if self.ledger.may_hold(*keys) else None

    async def _confirm(self, keys: Iterable[str]) -> Reject | None:
        bans = [entry for key in keys if (entry := await self.ledger.get(key))]
        if not bans:
            return None
        longest = max(bans, key=lambda ban: ban.until or math.inf)
        ban = describe(longest)
        scope = (
            f"{'user' if 'user' in ban else 'address'} ban {'in this room' if ban['room'] else 'everywhere'}"
        )
        left = longest.until and max(0.001, round(longest.until - time.time(), 3))
        return Reject("banned", left, causes=[Cause(ban["reason"] or "no reason given", scope)])

    async def ban(
        self, kind: Kind, subjects: Iterable[str], room: str | None, seconds: float | None, reason: str
    ) -> dict[str, Any]:
        """It replaces any earlier ban of the same scope."""
        now = time.time()
        details = Details(int(now * 1000), reason)
        keys = (key_of(kind, subject, room) for subject in subjects)
        await self.ledger.put(dict.fromkeys(keys, msgspec.json.encode(details)), seconds)
        return {
            "room": room,
            "reason": reason,
            "at": details.at,
            "until": seconds and int((now + seconds) * 1000),
        }
