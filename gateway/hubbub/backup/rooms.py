"""Puts back a room's own keys, all at one place in its log, without what has been deleted or erased since."""

from collections.abc import Mapping

import msgspec

from hubbub_protocols.names import PRIVATE_PREFIX

from ..api.users import Erasure
from ..kit.naming import named_users
from ..privacy.rooms import Share, blank
from ..store.keys import room_key, room_keys, room_of
from ..store.log import PUSHED, RESTORED, Record
from ..store.states import EMPTY, State
from ..store.tombstones import Tombstones, read_subject
from .catalogue import split_key
from .file import KeyType, Piece
from .keys import REMOVE, merge, swapping
from .site import Site

TYPES: Mapping[str, KeyType] = {
    "log": "stream",
    PUSHED: "stream",
    "deletions": "zset",
    "claims": "zset",
    "held": "zset",
    "held-lines": "hash",
    "totals": "hash",
    "state": "string",
}
_MARKS = {"deletions": b'{"e":{}}', "claims": b"", "totals": b"stamp"}
"""These members are the scripts' notes to themselves."""
_START = room_key("", "").partition("}")[0]
decode_record = msgspec.json.Decoder(Record).decode


def is_room(key: str) -> bool:
    return key.startswith(_START)


def without_marks(piece: Piece) -> Piece:
    name = split_key(piece.key)[1]
    if name in _MARKS:
        piece.items = [item for item in piece.items if item[0] != _MARKS[name]]
    elif name == "log":  # which server wrote an entry means nothing in another
        piece.items = [[*item[:3], b"w", b""] for item in piece.items]
    return piece


class RoomRestorer:
    def __init__(self, site: Site, start: str, erased: Mapping[str, Erasure]) -> None:
        self._site = site
        self._room = room_of(start)
        self._erased = erased
        self._state: State | None = None
        self._tombstones: Tombstones | None = None
        self._last_deletion = b"0"

    async def _deleted(self) -> Tombstones:
        if self._tombstones is None:
            last = await self._site.store.call(
                "ZRANGE", room_key(self._room, "deletions"), -1, -1, "WITHSCORES"
            )
            self._last_deletion = last[1] if last else b"0"
            self._tombstones = await self._site.logs.tombstones(self._room)
        return self._tombstones

    async def take(self, piece: Piece) -> Piece | None:
        """Gives what is to be staged of the piece, if anything."""
        name, deleted = split_key(piece.key)[1], await self._deleted()
        if name == "deletions":
            await merge(self._site.store, piece, self._site.facilities.logs.retention * 1000)
            self._tombstones = None
            return None
        if name == "state":
            state = msgspec.json.decode(piece.items[0][0], type=State)
            erased = [key for key, tie in state.ties.items() if self._is_erased(tie.user, tie.stamp)]
            for key in (*state.deleted(deleted), *erased):
                state = state.changed(key, None, None)
            self._state = state
            return None
        if name == "log":
            for item in piece.items:
                item[3:] = b"w", RESTORED
        if piece.type == "stream" and (deleted or self._erased):
            for item in piece.items:
                item[2] = self._censored(item[2], int(item[0].partition(b"-")[2]), deleted)
        return piece

    def _is_erased(self, user: str | None, stamp: int) -> bool:
        return bool(user and (erasure := self._erased.get(user)) and erasure.covers(stamp / 1000))

    def _censored(self, stored: bytes, stamp: int, deleted: Tombstones) -> bytes:
        if not (record := decode_record(stored)).event:
            return stored
        if deleted.cover(read_subject(record.event), stamp):
            return blank(stored)
        if self._erased:
            named = named_users(msgspec.json.decode(record.event))
            for user in self._erased.keys() & {
                *named,
                *record.users,
                self._room.removeprefix(PRIVATE_PREFIX),
            }:
                stored = Share(self._erased[user], self._room, ()).blanked("", stored)
        return stored

    async def finish(self, lifetimes: dict[str, int], *, is_final: bool) -> None:
        """Takes the keys that are staged or are to go. `is_final` says that no lines followed the backup."""
        site, room = self._site, self._room
        log, state_key, totals = room_keys(room, ("log", "state", "totals"))
        state = EMPTY if lifetimes.pop(state_key, None) == REMOVE else self._state
        if not (lifetimes or state):
            return
        await self._deleted()
        keys, arguments = swapping(lifetimes)
        changes = (
            int(log in lifetimes),
            int(totals in lifetimes),
            msgspec.json.encode(state) if state else b"",
        )
        after = (await site.states.read(room)).stamp if state else 0
        stamp = await site.logs.run(
            "swap restore_room",
            room,
            [state_key, totals, *keys],
            [*changes, after, self._last_deletion, int(is_final), *arguments],
        )
        if log in lifetimes:
            site.logs.doubt(room)  # this node's disk may have deletions that an emptied store has lost
        if state:
            await site.states.keep(room, state.stamped(stamp))
