"""What rooms hold about a user: events in their logs, held lines, receipts and seats."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from hubbub_protocols.events import Chat, Delete
from hubbub_protocols.frames import Receipt
from hubbub_protocols.names import PRIVATE_PREFIX

from ..api.users import Erasure
from ..intake.moderation import Moderation
from ..intake.publisher import Publisher
from ..kit.naming import named_users, needle_of
from ..kit.rewriting import rewrite_stream, search_stream
from ..store.client import StoreClient
from ..store.held import HoldQueues
from ..store.keys import room_key, room_of, urgent
from ..store.log import MAX_URGENT, PUSHED, Record, ref_key
from .audit import AuditData

RECEIPTS_AT_ONCE = 200
_STREAMS = (PUSHED, "log")
_REPLACE = urgent("return redis.call('SET', KEYS[1], ARGV[1], 'XX', 'KEEPTTL')")
# A seat that a node holds is counted, and so is left for that node to give up.
_FORGET_SEAT = """
if not string.match(redis.call('HGET', KEYS[1], ARGV[1]) or '', '^%d+t?$') then return 0 end
redis.call('ZREM', KEYS[2], ARGV[1])
return redis.call('HDEL', KEYS[1], ARGV[1])"""
_decode_record = msgspec.json.Decoder(Record).decode
_decode_receipt = msgspec.json.Decoder(Receipt).decode


@dataclass(frozen=True)
class Share:
    """Says which events of one room's log are a user's."""

    erasure: Erasure
    room: str
    notices: Collection[str]
    """The ids of those that the user published as staff, which name no one."""

    @property
    def is_private(self) -> bool:
        return self.room == PRIVATE_PREFIX + self.erasure.user

    @property
    def needle(self) -> bytes:
        return b'"kind"' if self.is_private or self.notices else needle_of(self.erasure.user)

    def event_in(self, stored: bytes) -> dict[str, Any] | None:
        record, user = _decode_record(stored), self.erasure.user
        event: dict[str, Any] = msgspec.json.decode(record.event or b"{}")
        match event.get("kind"):
            case None | "delete":
                return None
            case "chat":
                theirs = event["user"] == user
            case "decision":
                theirs = user in record.users
            case kind:
                shown = event.get("value") if kind == "state" else event  # a pin holds a copy of its notice
                is_notice = isinstance(shown, dict) and str(shown.get("id")) in self.notices
                theirs = is_notice or user in named_users(event)
        return event if (theirs or self.is_private) and self.erasure.covers(event["at"]) else None

    def blanked(self, _: str, stored: bytes) -> bytes:
        return blank(stored) if self.event_in(stored) else stored


def blank(stored: bytes) -> bytes:
    """The entry keeps its place, so that every cursor stays good, and any idempotency key's claim."""
    claim = msgspec.json.decode(stored).get("o")
    return msgspec.json.encode({"g": False, "o": claim} if claim else {})


@dataclass(eq=False)
class RoomData:
    _store: StoreClient
    _queues: HoldQueues
    _moderation: Moderation
    _publisher: Publisher
    _audit: AuditData

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        rooms = set()
        async for share in self._shares(Erasure(user)):
            async for event in self._events(share):
                rooms.add(share.room)
                yield {"kind": "event", "room": share.room, "event": event}
        for room in await self._rooms_with("held-lines"):
            for held in await self._queues.of_user(room, user):
                rooms.add(room)
                yield {"kind": "held", "room": room, **msgspec.to_builtins(held)}
        async for key, receipt in self._receipts(user, rooms):
            yield {"kind": "receipt", "room": room_of(key), "receipt": receipt}
        for room in await self._rooms_with("seats"):
            if seat := await self._store.call("HGET", room_key(room, "seats"), user):
                yield {"kind": "seat", "room": room, "bucket": int(seat.split()[0].rstrip(b"t"))}
        for room in await self._rooms_with("talkers"):
            if at := await self._store.call("ZSCORE", room_key(room, "talkers"), user):
                yield {"kind": "talkative", "room": room, "at": int(float(at))}

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        user, erased = erasure.user, Counter[str]()
        # These go first, since the decisions on them are added to the logs.
        for room in await self._rooms_with("held-lines"):
            waiting = [
                each for each in await self._queues.of_user(room, user) if erasure.covers(each.event.at)
            ]
            for held in waiting:  # or its outcome would be traced and observed with the text
                held.event = Chat(user, "", id=held.event.id)
            await self._moderation.drop_held(room, waiting)
            erased["held"] += len(waiting)
        rooms = set(erasure.rooms)
        async for share in self._shares(erasure):
            kinds = {event["id"]: event["kind"] async for event in self._events(share)}
            # A line that a log has dropped can still be in the server's memory, and on viewers' screens.
            if kinds or share.room in rooms:
                rooms.add(share.room)
                await self._withdraw(share, kinds)
                # The log comes first, since a change of state copies from it.
                for key in (room_key(share.room, part) for part in reversed(_STREAMS)):
                    await rewrite_stream(self._store, key, share.needle, share.blanked)
                erased["event"] += sum(kind != "decision" for kind in kinds.values())
        # A receipt stays without its text, or a client's retry would publish the line again.
        async for key, receipt in self._receipts(user, rooms):
            if receipt.text is not None:
                receipt.text = None
                await self._store.script(_REPLACE, [key], [msgspec.json.encode(receipt)])
                erased["receipt"] += 1
        for room in await self._rooms_with("seats"):
            keys = [room_key(room, "seats"), room_key(room, "leases")]
            erased["seat"] += await self._store.script(_FORGET_SEAT, keys, [user])
        for room in await self._rooms_with("talkers"):
            erased["talkative"] += await self._store.call("ZREM", room_key(room, "talkers"), user)
        return erased

    async def _withdraw(self, share: Share, kinds: Mapping[str, str]) -> None:
        """Tells viewers, and the nodes that have the events in memory."""
        if share.is_private:
            return
        covered = {"decision"}
        # A second purge would also take what the user has said since the first.
        if share.erasure.until is None and ("chat" in kinds.values() or share.room in share.erasure.rooms):
            await self._moderation.purge(share.erasure.user, share.room)
            covered.add("chat")
        targets = [target for target, kind in kinds.items() if kind not in covered]
        for first in range(0, len(targets), MAX_URGENT):
            batch = targets[first : first + MAX_URGENT]
            await self._publisher.publish(share.room, [Delete(target=target) for target in batch])

    async def _shares(self, erasure: Erasure) -> AsyncIterator[Share]:
        notices = await self._audit.notices_of(erasure.user)
        for room in sorted({room for part in _STREAMS for room in await self._rooms_with(part)}):
            yield Share(erasure, room, notices.get(room, ()))

    async def _events(self, share: Share) -> AsyncIterator[dict[str, Any]]:
        seen = set()
        for part in _STREAMS:
            async for _, stored in search_stream(self._store, room_key(share.room, part), share.needle):
                if (event := share.event_in(stored)) and event["id"] not in seen:
                    seen.add(event["id"])
                    yield event

    async def _rooms_with(self, part: str) -> list[str]:
        return sorted({room_of(key.decode()) async for key in self._store.scan(room_key("*", part))})

    async def _receipts(self, user: str, rooms: Collection[str]) -> AsyncIterator[tuple[str, Receipt]]:
        """A receipt names no user, but its key is a hash of the user and its ref."""
        async for room, keys in self._receipt_keys(rooms):
            for key, stored in zip(keys, await self._store.get_all(keys), strict=True):
                if stored and ref_key(room, user, (receipt := _decode_receipt(stored)).ref or "") == key:
                    yield key, receipt

    async def _receipt_keys(self, rooms: Collection[str]) -> AsyncIterator[tuple[str, list[str]]]:
        batches = defaultdict[str, list[str]](list)
        async for key in self._store.scan(room_key("*", "ref:*")):
            if (room := room_of(key.decode())) in rooms:
                batches[room].append(key.decode())
                if len(batches[room]) == RECEIPTS_AT_ONCE:
                    yield room, batches.pop(room)
        for batch in batches.items():
            yield batch
