"""Rooms' totals. A node sums what it is given, and adds that to the store's a few times a second."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import count as numbers
from typing import NamedTuple, NoReturn

import msgspec
import trio

from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import check_frame_type
from hubbub_protocols.names import check_room_name, is_user_id

from ..api.node import Argument, StoreError
from ..tasks import Nudge
from .client import StoreClient
from .deeds import act
from .keys import lua, room_key, room_keys

TOTALS = b"totals "
"""This comes on a room's channel, before the fields and values of its totals as JSON."""
FLUSH_SECONDS = 0.25
MAX_ROOMS = 20_000
MAX_NAMES = 64
MAX_COUNT = 1 << 32
ROOMS_AT_ONCE = 200


class Sums(NamedTuple):
    stamp: int
    by_type: dict[str, dict[str, int]]


def parse_totals(fields: Sequence[bytes] | Sequence[str]) -> Sums:
    texts = [each.decode() if isinstance(each, bytes) else each for each in fields]
    counts = dict(zip(texts[::2], map(int, texts[1::2]), strict=True))
    sums = Sums(counts.pop("stamp", 0), {})
    for field, count in counts.items():
        frame_type, _, name = field.partition(" ")
        sums.by_type.setdefault(frame_type, {})[name] = count
    return sums


def parse_totals_message(message: bytes) -> Sums:
    return parse_totals(msgspec.json.decode(message[len(TOTALS) :], type=list[str]))


class Adder:
    def __init__(self, store: StoreClient, node_id: str, lifetime: int) -> None:
        self._store = store
        self._node_id = node_id
        self._lifetime = lifetime
        self._gathered: dict[str, Counter[str]] = {}
        self._unconfirmed: dict[str, list[Argument]] = {}
        self._numbers = numbers(1)
        self._nudge = Nudge()

    def add(self, room: str, field: str, count: int) -> None:
        if (counts := self._gathered.get(room)) is None:
            if len(self._gathered) >= MAX_ROOMS:
                raise Refusal("overloaded", "too many rooms' totals wait for the store", retry_after=1)
            counts = self._gathered[check_room_name(room)] = Counter()
            self._nudge()
        counts[field] += count

    async def read(self, room: str) -> Sums:
        return parse_totals(await self._store.call("HGETALL", room_key(check_room_name(room), "totals")))

    async def reset(self, room: str, frame_type: str) -> None:
        for field in list(counts := self._gathered.get(check_room_name(room), Counter())):
            if field.startswith(f"{frame_type} "):
                del counts[field]
        await act(self._store, lua("totals"), _keys(room), [self._lifetime, "reset", frame_type])

    async def run(self) -> NoReturn:
        while True:
            if not (self._gathered or self._unconfirmed):
                await self._nudge.wait()
            await self.flush()
            await trio.sleep(FLUSH_SECONDS)

    async def flush(self) -> None:
        """A room's addition is repeated until the store confirms it, and the next waits for that."""
        for room in list(self._gathered.keys() - self._unconfirmed.keys())[
            : MAX_ROOMS - len(self._unconfirmed)
        ]:
            fields = (part for pair in self._gathered.pop(room).items() for part in pair)
            self._unconfirmed[room] = [self._lifetime, "add", self._node_id, next(self._numbers), *fields]
        additions = list(self._unconfirmed.items())
        for first in range(0, len(additions), ROOMS_AT_ONCE):
            async with trio.open_nursery() as nursery:
                for addition in additions[first : first + ROOMS_AT_ONCE]:
                    nursery.start_soon(self._send, *addition)

    async def _send(self, room: str, arguments: list[Argument]) -> None:
        with suppress(StoreError):
            await self._store.script(lua("totals"), _keys(room), arguments)
            if self._unconfirmed.get(room) is arguments:
                del self._unconfirmed[room]


def _keys(room: str) -> list[str]:
    return room_keys(room, ("totals", "totals-taken", "log"))


class KeptTotals:
    """One plugin's totals, which viewers get in frames of one type."""

    def __init__(self, adder: Adder, frame_type: str, names: Collection[str]) -> None:
        if len(names) > MAX_NAMES or not all(map(is_user_id, names)):
            raise ValueError(f"totals have at most {MAX_NAMES} names, of 1-128 printable characters")
        self._adder = adder
        self._type = check_frame_type(frame_type)
        self._fields = {name: f"{frame_type} {name}" for name in names}

    def add(self, room: str, name: str, count: int = 1) -> None:
        if type(count) is not int or not 0 < count <= MAX_COUNT:
            raise ValueError(f"a count is a whole number from 1 to {MAX_COUNT}")
        self._adder.add(room, self._fields[name], count)

    async def read(self, room: str) -> dict[str, int]:
        return (await self._adder.read(room)).by_type.get(self._type, {})

    async def reset(self, room: str) -> None:
        await self._adder.reset(room, self._type)
