"""A guest can take a new id by reloading, so for a while its ban also holds for new guests at its address.

The ledger's key `ROOM\\nguests\\nALIAS` lists the banned guests who were seen there. It bans no one by
itself: it leads to their own bans, so that lifting one of those is all that it takes.
"""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import msgspec

from hubbub import GUEST_PREFIX, Ledger, LedgerEntry, Message, Node, StoreError, guest_since, subscriber_of
from hubbub.kit import aliases

from .entries import key_of, read_details

GUESTS_PER_ADDRESS = 16


class _Seen(msgspec.Struct):
    guests: list[str]
    format: Literal[1] = 1


class GuestTrails:
    def __init__(self, node: Node, ledger: Ledger, seconds: float) -> None:
        self._node = node
        self._ledger = ledger
        self._seconds = seconds

    def keys_of(self, subscriber: str, *rooms: str | None) -> list[str]:
        """A ledger remembers a key long after its end, so the address itself is not in it.

        While the secret is being replaced, an address has several aliases. The first is the one to write.
        """
        names = [aliases(secret)(subscriber) for secret in self._node.secrets("addresses")]
        return [f"{room or ''}\nguests\n{name}" for room in rooms for name in names]

    async def follow(self, users: Iterable[str], room: str | None) -> None:
        """Notes where the guests among these last spoke from. It is called just before they are banned."""
        if self._seconds and (guests := [user for user in users if user.startswith(GUEST_PREFIX)]):
            with suppress(StoreError):  # the ban itself matters more
                await self._note(await self._node.last_addresses(guests), room)

    async def follow_line(self, message: Message, ban: LedgerEntry) -> None:
        """A banned guest may speak from an address that was not known when it was banned."""
        room = ban.key.partition("\n")[0] or None
        if message.address and self._end_of(ban) > time.time():
            with suppress(StoreError):
                if message.user not in await self._guests_at(message.subscriber, room):
                    await self._note({message.user: message.address}, room)

    async def inherited(self, message: Message) -> list[LedgerEntry]:
        """The bans that hold for this guest because it is newer than they are, each with its end."""
        found, since = [], guest_since(message.user) or math.inf
        for room in (None, message.room):
            for guest in await self._guests_at(message.subscriber, room):
                ban = await self._ledger.get(key_of("user", guest, room), confirm=False)
                if ban and read_details(ban).at <= since and (end := self._end_of(ban)) > time.time():
                    found.append(replace(ban, until=end))
        return found

    def _end_of(self, ban: LedgerEntry) -> float:
        return min(ban.until or math.inf, read_details(ban).at / 1000 + self._seconds)

    async def _guests_at(self, subscriber: str, room: str | None) -> list[str]:
        guests = []
        for key in reversed(self.keys_of(subscriber, room)):
            if entry := await self._ledger.get(key):
                guests += msgspec.json.decode(entry.value, type=_Seen).guests
        return list(dict.fromkeys(guests))

    async def _note(self, addresses: Mapping[str, str], room: str | None) -> None:
        shared, at = await self._node.untrusted_proxies(), defaultdict(list)
        for guest, address in addresses.items():
            if (subscriber := subscriber_of(address)) not in shared:
                at[subscriber].append(guest)
        trails = {}
        for subscriber, guests in at.items():
            earlier = [guest for guest in await self._guests_at(subscriber, room) if guest not in guests]
            seen = _Seen((earlier + guests)[-GUESTS_PER_ADDRESS:])
            trails[self.keys_of(subscriber, room)[0]] = msgspec.json.encode(seen)
        if trails:
            await self._ledger.put(trails, self._seconds)
