"""Rooms' state.

A change is logged in the script that stores the new state beside the log, so the log orders it. A ledger then
gets a copy under the same stamp, which outlives the log and an emptied store. The later of the two is true.
"""

import os
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Container, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Literal
from weakref import WeakValueDictionary

import msgspec
import trio

from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import StateChange, check_state
from hubbub_protocols.names import check_room_name

from ..api.node import StoreError
from ..tasks import Coalescer, Tasks
from .client import StoreClient
from .keys import room_key
from .ledger import REMEMBER_SECONDS, KeptLedger
from .log import PUSHED, PUSHED_SIZE, Logs, Record
from .looking_back import LookBack
from .mirror import BATCH, Row
from .tombstones import Subject, Tombstones, read_subject

LEDGER = "room-state"
MAX_KEYS = 32
MAX_BYTES = 32 << 10
ATTEMPTS = 30


class Tie(msgspec.Struct, frozen=True, omit_defaults=True):
    """A value shows this line, or the words of this user, as of `stamp`."""

    target: str | None = None
    user: str | None = None
    stamp: int = 0


class State(msgspec.Struct, frozen=True):
    """As it is stored, it and its newest tie have no stamp, since the script chooses that."""

    values: Mapping[str, Any] = {}
    ties: Mapping[str, Tie] = {}
    stamp: int = 0
    format: Literal[1] = 1

    def changed(self, key: str, value: Any, tie: Tie | None, stamp: int = 0) -> "State":
        values, ties = dict(self.values), dict(self.ties)
        ties.pop(key, None)
        if value is None:
            values.pop(key, None)
        else:
            values[key] = value
            ties |= {key: tie} if tie else {}
        return State(values, ties, stamp)

    def stamped(self, stamp: int) -> "State":
        ties = {key: Tie(tie.target, tie.user, tie.stamp or stamp) for key, tie in self.ties.items()}
        return State(self.values, ties, stamp)

    def deleted(self, tombstones: Tombstones) -> list[str]:
        """Lists the keys that show what has been deleted."""
        return [
            key
            for key, tie in self.ties.items()
            if tombstones.cover(Subject("state", user=tie.user, target=tie.target), tie.stamp)
        ]


EMPTY = State()
Change = Callable[[State], Awaitable[tuple[Any, Tie | None]]]


def parse_state(stored: bytes | None) -> State:
    stamp, _, document = (stored or b"").partition(b" ")
    return msgspec.json.decode(document, type=State).stamped(int(stamp)) if stored else EMPTY


def _state_in(row: Row | None) -> State:
    return msgspec.json.decode(row.value, type=State).stamped(row.stamp) if row else EMPTY


def later(first: State, second: State) -> State:
    return second if second.stamp > first.stamp else first


class States:
    def __init__(
        self, store: StoreClient, logs: Logs, ledger: KeptLedger, tasks: Tasks, reserved: Container[str]
    ) -> None:
        self._store = store
        self._logs = logs
        self._ledger = ledger
        self.watch = ledger.watch
        self._reserved = reserved
        """These keys are plugins' own, and are not counted against a room's bounds."""
        self._turns = WeakValueDictionary[str, trio.Lock]()
        self._mendings = Coalescer[str, None, None](tasks, self._mend, 1 << 30)

    def copy_of(self, room: str) -> State:
        """Gives what this node's ledger has, which may be a moment behind."""
        return _state_in(self._ledger.own_row(room))

    async def kept(self, room: str) -> State:
        """Gives the ledger's copy, and asks the store only while this node is catching up."""
        return _state_in(await self._ledger.row(room, confirm=False))

    async def read(self, room: str) -> State:
        return later(await self._stored(check_room_name(room)), await self.kept(room))

    async def _stored(self, room: str) -> State:
        return parse_state(await self._store.call("GET", room_key(room, "state")))

    async def set(self, room: str, key: str, value: Any, line: str | None, user: str | None) -> None:
        check_state(key, value)
        tie = await self._tie(check_room_name(room), line, user) if value is not None else None

        async def replace(_: State) -> tuple[Any, Tie | None]:
            return value, tie

        await self.change(room, key, replace)
        if tie:
            await self.drop_deleted(room)  # a deletion that came meanwhile found nothing to remove

    async def _tie(self, room: str, line: str | None, user: str | None) -> Tie | None:
        if line is None:
            return Tie(user=user) if user else None
        walk = LookBack(self._logs.read_back, room)
        entry = await walk.find(line)
        if walk.is_deleted(entry) if entry else walk.tombstones.cover(Subject(id=line), 0):
            raise Refusal("conflict", "that line has been deleted", status=409)
        if entry:
            return Tie(line, read_subject(entry.record.event).user or user, entry.position.stamp)
        return Tie(line, user)

    async def change(self, room: str, key: str, change: Change) -> None:
        """Asks `change` again whenever another node has come first."""
        check_room_name(room)
        async with self._turns.setdefault(room, trio.Lock()):
            for attempt in range(ATTEMPTS):
                if await self._try_change(room, key, change):
                    return
                await trio.sleep(random.uniform(0, 0.002 * attempt))
        raise Refusal("overloaded", "the room's state is being changed too fast", retry_after=1)

    async def _try_change(self, room: str, key: str, change: Change) -> bool:
        stored, kept = await self._stored(room), await self.kept(room)
        before = later(stored, kept)
        value, tie = await change(before)
        check_state(key, value)
        if _same(value, before.values.get(key)) and _same_line(tie, before.ties.get(key)):
            if before.stamp > kept.stamp:
                await self.keep(room, before)  # its writer may have died before doing so
            return True
        after = before.changed(key, value, tie)
        if value is not None and key not in self._reserved:
            _check_bounds(after, self._reserved)
        event = StateChange(key, value, tie.target, tie.user) if tie else StateChange(key, value)
        event.id, event.at = f"00{os.urandom(8).hex()}", time.time_ns() // 1_000_000
        record, encode = Record(msgspec.Raw(msgspec.json.encode(event))), msgspec.json.encode
        arguments = stored.stamp, before.stamp, encode(record), encode(after), PUSHED_SIZE
        keys = [room_key(room, "state"), room_key(room, PUSHED)]
        if stamp := await self._logs.run_writing("state", room, keys, arguments, urgent=value is None):
            await self.keep(room, after.stamped(stamp))
        return bool(stamp)

    async def keep(self, room: str, state: State) -> None:
        """Gives the ledger its copy of a state that is stored beside the log."""
        seconds = None if state.values else REMEMBER_SECONDS
        await self._ledger.put_stamped(room, msgspec.json.encode(state), state.stamp, seconds)

    async def drop_deleted(self, room: str) -> None:
        if (await self.read(room)).ties:
            await self.drop(room, partial(State.deleted, tombstones=await self._logs.tombstones(room)))

    async def drop(self, room: str, chosen: Callable[[State], list[str]]) -> int:
        """Removes the keys that are `chosen`, but not one that is given another value meanwhile."""

        async def remove(key: str, state: State) -> tuple[Any, Tie | None]:
            return (None, None) if key in chosen(state) else (state.values.get(key), state.ties.get(key))

        for key in (keys := chosen(await self.read(room))):
            await self.change(room, key, partial(remove, key))
        return len(keys)

    def mend(self, room: str) -> None:
        """Finishes, in the background, what a node that died or one of release 0.1 has left undone."""
        self._mendings.submit(room, [None])

    async def _mend(self, room: str, requests: list[None]) -> list[None]:
        with suppress(StoreError, Refusal):
            if (stored := await self._stored(room)).stamp > self.copy_of(room).stamp:
                await self.keep(room, stored)
            await self.drop_deleted(room)
        return requests

    async def rooms_showing(self, user: str) -> list[str]:
        return [
            room async for room, state in self.walk() if any(tie.user == user for tie in state.ties.values())
        ]

    async def walk(self) -> AsyncIterator[tuple[str, State]]:
        """Yields each room that has state in the ledger."""
        await self._ledger.catch_up()
        after = ""
        while entries := self._ledger.page("", after, BATCH):
            after = entries[-1].key
            for entry in entries:
                yield entry.key, self.copy_of(entry.key)
            await trio.lowlevel.checkpoint()


def _same(first: Any, second: Any) -> bool:
    """Python takes `True` for 1, and JSON does not."""
    return msgspec.json.encode(first) == msgspec.json.encode(second)


def _same_line(first: Tie | None, second: Tie | None) -> bool:
    return (first and (first.target, first.user)) == (second and (second.target, second.user))


def _check_bounds(state: State, uncounted: Container[str]) -> None:
    counted = {key: value for key, value in state.values.items() if key not in uncounted}
    if len(counted) > MAX_KEYS or len(msgspec.json.encode(counted)) > MAX_BYTES:
        bounds = f"{MAX_KEYS} keys and {MAX_BYTES} bytes"
        raise Refusal("too_large", f"a room's state has at most {bounds}, so remove a key first")
