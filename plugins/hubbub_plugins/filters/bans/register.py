"""The bans in force."""

import math
import time
from collections.abc import Awaitable, Collection, Iterable
from typing import Any

import msgspec
import trio

from hubbub import Cause, LedgerEntry, Message, Node, Reject

from .entries import Details, Kind, describe, key_of
from .guests import GuestTrails

FOLLOW_SECONDS = 0.1


class Register:
    def __init__(self, node: Node, guest_seconds: float) -> None:
        self._node = node
        self.ledger = node.ledger("bans")
        self.trails = GuestTrails(node, self.ledger, guest_seconds)

    def check(self, message: Message) -> Awaitable[Reject | None] | None:
        user, address, room = f"\nuser\n{message.user}", f"\naddress\n{message.subscriber}", message.room
        keys = user, room + user, address, room + address
        trails = self.trails.keys_of(message.subscriber, None, room) if message.guest else ()
        return self._confirm(message, keys) if self.ledger.may_hold(*keys, *trails) else None

    async def _confirm(self, message: Message, keys: Iterable[str]) -> Reject | None:
        bans = [entry for key in keys if (entry := await self.ledger.get(key))]
        if message.guest and not bans:
            return _rejection(await self.trails.inherited(message), inherited=True)
        if message.guest:
            with trio.move_on_after(FOLLOW_SECONDS):
                for ban in bans:
                    if "user" in describe(ban):
                        await self.trails.follow_line(message, ban)
        return _rejection(bans)

    async def ban(
        self, kind: Kind, subjects: Collection[str], room: str | None, seconds: float | None, reason: str
    ) -> dict[str, Any]:
        """It replaces any earlier ban of the same scope."""
        now = time.time()
        details = Details(int(now * 1000), reason)
        until = seconds and int((now + seconds) * 1000)
        await self._node.record(room, *({"type": "ban", kind: each, "until": until} for each in subjects))
        keys = (key_of(kind, subject, room) for subject in subjects)
        await self.ledger.put(dict.fromkeys(keys, msgspec.json.encode(details)), seconds)
        return {
            "room": room,
            "reason": reason,
            "at": details.at,
            "until": until,
        }


def _rejection(bans: list[LedgerEntry], *, inherited: bool = False) -> Reject | None:
    if not bans:
        return None
    longest = max(bans, key=lambda ban: ban.until or math.inf)
    ban = describe(longest)
    scope = f"{'user' if 'user' in ban else 'address'} ban {'in this room' if ban['room'] else 'everywhere'}"
    if inherited:
        scope += f" of {ban['user']}, an earlier guest at this address"
    left = longest.until and max(0.001, round(longest.until - time.time(), 3))
    return Reject("banned", left, causes=[Cause(ban["reason"] or "no reason given", scope)])
