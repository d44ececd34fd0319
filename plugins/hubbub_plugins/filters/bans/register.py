"""The bans in force."""

import math
import time
from collections.abc import Awaitable, Collection, Iterable
from typing import Any

import msgspec
import trio

from hubbub import Cause, LedgerEntry, Message, Node, Reject, Shadow

from .entries import Details, Kind, describe, key_of, read_details, terms_of
from .guests import GuestTrails

FOLLOW_SECONDS = 0.1


class Register:
    def __init__(self, node: Node, guest_seconds: float) -> None:
        self._node = node
        self.ledger = node.ledger("bans")
        self.trails = GuestTrails(node, self.ledger, guest_seconds)

    def may_ban(self, message: Message) -> bool:
        """Answers from memory alone, and False is certain."""
        trails = self.trails.keys_of(message.subscriber, None, message.room) if message.guest else ()
        return self.ledger.may_hold(*_keys(message), *trails)

    def check(self, message: Message) -> Awaitable[Reject | Shadow | None] | None:
        return self._confirm(message) if self.may_ban(message) else None

    async def _confirm(self, message: Message) -> Reject | Shadow | None:
        bans = [entry for key in _keys(message) if (entry := await self.ledger.get(key))]
        if message.guest:
            with trio.move_on_after(FOLLOW_SECONDS):
                for ban in bans:
                    if "user" in describe(ban):
                        await self.trails.follow_line(message, ban)
        inherited = await self.trails.inherited(message) if message.guest and not _visible(bans) else []
        for candidates in (_visible(bans), _visible(inherited), bans, inherited):
            if candidates:
                return _verdict(ban := longest(candidates), inherited=ban in inherited)
        return None

    def reaches_addresses(self, room: str | None) -> bool:
        """Says whether any ban in force there goes by address, so that addresses are worth looking up."""
        starts = {f"{scope or ''}\n{kind}\n" for scope in (None, room) for kind in ("address", "guests")}
        return any(self.ledger.page(start, limit=1) for start in starts)

    async def all_bans(self, sender: Message) -> list[LedgerEntry]:
        """Gives the sender's own bans, their address's, and those that they inherit as a guest."""
        bans = [ban for key in _keys(sender) if (ban := await self.ledger.get(key, confirm=False))]
        return bans + await self.trails.inherited(sender) if sender.guest and sender.address else bans

    async def visible_bans(self, viewer: Message) -> tuple[list[LedgerEntry], bool]:
        """Gives the bans that a viewer may know of, and whether they are an earlier guest's."""
        own = _visible([ban for key in _keys(viewer) if (ban := await self.ledger.get(key, confirm=False))])
        if own or not viewer.guest:
            return own, False
        return _visible(await self.trails.inherited(viewer)), True

    async def ban(
        self,
        kind: Kind,
        subjects: Collection[str],
        room: str | None,
        seconds: float | None,
        reason: str,
        message: str = "",
        shadow: bool = False,
    ) -> dict[str, Any]:
        """It replaces any earlier ban of the same scope."""
        now = time.time()
        details = Details(int(now * 1000), reason, message=message, shadow=shadow)
        until = seconds and int((now + seconds) * 1000)
        item = {"type": "ban", "until": until} | ({"shadow": True} if shadow else {})
        await self._node.record(room, *(item | {kind: each} for each in subjects))
        keys = [key_of(kind, subject, room) for subject in subjects]
        await self.ledger.put(dict.fromkeys(keys, msgspec.json.encode(details)), seconds)
        if seconds and (stored := await self.ledger.get(keys[0], confirm=False)):
            until = describe(stored)["until"]  # to the millisecond, as its user is told it
        return {"room": room, **terms_of(details), "until": until}


def longest(bans: Iterable[LedgerEntry]) -> LedgerEntry:
    return max(bans, key=lambda ban: ban.until or math.inf)


def _keys(message: Message) -> tuple[str, ...]:
    user, address, room = f"\nuser\n{message.user}", f"\naddress\n{message.subscriber}", message.room
    return user, room + user, address, room + address


def _visible(bans: Iterable[LedgerEntry]) -> list[LedgerEntry]:
    return [ban for ban in bans if not read_details(ban).shadow]


def _verdict(entry: LedgerEntry, *, inherited: bool) -> Reject | Shadow:
    ban = describe(entry)
    scope = f"{'user' if 'user' in ban else 'address'} ban {'in this room' if ban['room'] else 'everywhere'}"
    if inherited:
        scope += f" of {ban['user']}, an earlier guest at this address"
    causes = [Cause(ban["reason"] or "no reason given", scope, local=bool(ban["room"]) or msgspec.UNSET)]
    if ban["shadow"]:
        return Shadow("shadow_banned", causes=causes)
    return Reject("banned", entry.until and max(0.001, round(entry.until - time.time(), 3)), causes=causes)
