"""The one small list that each room's own hosts keep, in the ledger `room-words`.

A rulebook builds all of its lists on every node as it starts. These may be thousands, so each stays on disk
until its room speaks. The key `list\\nROOM` has the list, and `by\\nMAKER\\nROOM` says who made it.
"""

from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Literal

import msgspec
import trio

from hubbub import Edition, Node, Refusal, Service, StoreError
from hubbub.kit import Lease, aliases, store_key

from . import lexicon
from .lists import Document, WordList, compile_list

NAME = "(room)"
"""Traces and metrics call each such list this, which none of the site's can be called."""
MAX_WORDS = 500
MAX_WORD = 60
MAX_CHARACTERS = 8000
MAX_BUILT_BYTES = 4 << 20
"""This counts lists as they are stored. Built, they are some twenty times as large."""
BYTES_PER_LIST = 200
BUILD_SECONDS = 60
TURN_SECONDS = 20
TURN_PATIENCE = 5
TURN_POLL = 0.05

RoomAction = Literal["mask", "reject", "hold", "flag"]
_Word = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_WORD)]
_Words = Annotated[list[_Word], msgspec.Meta(max_length=MAX_WORDS)]


class RoomWords(msgspec.Struct, forbid_unknown_fields=True):
    """It applies besides the site's lists, and can allow nothing."""

    words: _Words
    action: RoomAction = "mask"


class RoomWordChanges(msgspec.Struct, forbid_unknown_fields=True):
    """`first_action` is the action only if the room has no list yet."""

    add: _Words = []
    remove: _Words = []
    action: RoomAction | None = None
    first_action: RoomAction = "mask"


class _Stored(msgspec.Struct):
    words: list[str]
    action: RoomAction
    maker: str
    version: int
    format: Literal[1] = 1


_decode = msgspec.json.Decoder(_Stored).decode


class RoomLists:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._ledger = node.ledger("room-words")
        self._built = OrderedDict[bytes, Edition[WordList]]()
        self._built_bytes = 0
        self._building = trio.Lock()
        self._changing = trio.Lock()

    def may_have(self, room: str) -> bool:
        return self._ledger.may_hold(f"list\n{room}")

    async def in_force(self, room: str) -> Edition[WordList] | None:
        if not (entry := await self._ledger.get(f"list\n{room}", confirm=False)):
            return None
        if edition := self._built.get(entry.value):
            self._built.move_to_end(entry.value)
            return edition
        # A filter's deadline would throw the work away, and the room's next line would begin it again.
        with trio.fail_after(BUILD_SECONDS, shield=True):
            async with self._building:
                return self._built.get(entry.value) or await self._build(room, entry.value)

    async def _build(self, room: str, value: bytes) -> Edition[WordList]:
        stored = _decode(value)
        rules = await _compile(stored.words, stored.action)
        self._built[value] = edition = Edition(NAME, stored.version, room, False, rules)
        self._built_bytes += BYTES_PER_LIST + len(value)
        while self._built_bytes > MAX_BUILT_BYTES:
            self._built_bytes -= BYTES_PER_LIST + len(self._built.popitem(last=False)[0])
        return edition

    async def read(self, room: str) -> RoomWords:
        stored = await self._stored(room)
        return RoomWords(stored.words, stored.action) if stored else RoomWords([])

    async def _stored(self, room: str) -> _Stored | None:
        entry = await self._ledger.get(f"list\n{room}")
        return _decode(entry.value) if entry else None

    async def replace(self, room: str, wanted: RoomWords, user: str | None, limits: tuple[int, int]) -> None:
        """`limits` are how many lists there may be in all, and how many of them one `user` may have made."""
        await _check(wanted.words)
        async with self._turn(room) as before:
            await self._write(room, before, wanted, user, limits)

    async def amend(
        self, room: str, changes: RoomWordChanges, user: str | None, limits: tuple[int, int]
    ) -> RoomWords:
        await _check(changes.add)
        async with self._turn(room) as before:
            kept = [word for word in before.words if word not in changes.remove] if before else []
            action = changes.action or (before.action if before else changes.first_action)
            wanted = RoomWords(list(dict.fromkeys(kept + changes.add)), action)
            _check_size(wanted.words)
            await self._write(room, before, wanted, user, limits)
        return wanted if wanted.words else RoomWords([])

    @asynccontextmanager
    async def _turn(self, room: str) -> AsyncIterator[_Stored | None]:
        """Gives the room's list as the store has it, and keeps other nodes from changing it meanwhile."""
        lease = Lease(self._node.store, store_key(f"room-words:{room}", "turn"), TURN_SECONDS)
        deadline = trio.current_time() + TURN_PATIENCE
        while not await lease.take():
            if trio.current_time() > deadline:
                raise Refusal("conflict", "someone else is changing this list; try again", status=409)
            await trio.sleep(TURN_POLL)
        try:
            await self._ledger.catch_up()
            yield await self._stored(room)
        finally:
            with suppress(StoreError):
                await lease.release()

    async def _write(
        self, room: str, before: _Stored | None, wanted: RoomWords, user: str | None, limits: tuple[int, int]
    ) -> None:
        if not wanted.words:
            await self._erase(room, before)
            return
        async with self._changing:  # or requests that come together would all find the last place free
            maker = before.maker if before else self._admit(user, *limits)
            stored = _Stored(wanted.words, wanted.action, maker, before.version + 1 if before else 1)
            details = {"words": len(stored.words), "on_match": stored.action, "version": stored.version}
            async with self._node.audited("room_words.set", room=room, **details):
                await self._ledger.put(
                    {f"list\n{room}": msgspec.json.encode(stored), f"by\n{maker}\n{room}": b"1"}
                )

    def _admit(self, user: str | None, in_all: int, of_one_user: int) -> str:
        maker = aliases(self._node.secret("makers"))(user) if user else ""
        if user and self._ledger.count(f"by\n{maker}\n") >= of_one_user:
            raise Refusal("too_many_lists", f"one user can make lists in {of_one_user:,} rooms", status=409)
        if self._ledger.count("by\n") >= in_all:
            raise Refusal("too_many_lists", f"at most {in_all:,} rooms can have a list", status=409)
        return maker

    async def remove(self, room: str) -> None:
        async with self._turn(room) as before:
            await self._erase(room, before)

    async def _erase(self, room: str, stored: _Stored | None) -> None:
        if stored:
            async with self._node.audited("room_words.remove", room=room, version=stored.version):
                await self._ledger.put({f"list\n{room}": None, f"by\n{stored.maker}\n{room}": None})

    def preparer(self) -> Service:
        """Makes a service that loads the lexicon once any room has a list, so that no line waits for it."""
        needed = trio.Event()
        self._ledger.watch(lambda _: needed.set())

        async def prepare() -> None:
            if not self._ledger.page("by\n", limit=1):
                await needed.wait()
            await trio.to_thread.run_sync(lexicon.load, abandon_on_cancel=True)

        return prepare


async def _compile(words: list[str], action: RoomAction) -> WordList:
    return await compile_list(msgspec.json.encode(Document(words, action)), small=True)


def _check_size(words: list[str]) -> None:
    if len(words) > MAX_WORDS or sum(map(len, words)) > MAX_CHARACTERS:
        most = f"{MAX_WORDS} words, and {MAX_CHARACTERS:,} characters in all"
        raise Refusal("bad_rules", f"a room's list has at most {most}")


async def _check(words: list[str]) -> None:
    _check_size(words)
    try:
        objections = (await _compile(words, "mask")).objections if words else ()
    except ValueError as error:
        objections = [str(error)]
    if objections:
        raise Refusal("bad_rules", "; ".join(objections)[:500])
