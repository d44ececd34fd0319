"""Adds to the feed. Rows, places and viewers change in one step, and only for its last claimant."""

import secrets
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import trio

from ..items import Row, subject_of
from ..rooms import SECOND, Leaving, Place, Room
from ..settings import Settings
from .feed import KEY, Feed

CHUNK_ROWS = 200
CHUNK_BYTES = 32_768
CHUNK_OVERHEAD = 256
"""This is about what a chunk's fields, or a deletion's, take in the store besides their rows."""
Step = tuple[str, str, bytes | str | int]
_read_places = msgspec.json.Decoder(tuple[Place, Place]).decode


class Overtaken(Exception):
    """The feed is not as this writer left it: it has another writer, an erasure, or has lost a write."""


class Claim(NamedTuple):
    unwritten_for: int
    mark: str


class Writer:
    def __init__(self, feed: Feed, settings: Settings, logs_retention: int) -> None:
        self._feed = feed
        # The hash outlives the logs, or their lines would be read again; but not a plugin that is turned off.
        lifetime = int(settings.retention) + 2 * logs_retention
        self._limits = int(settings.retention * SECOND), int(settings.max_mb * 2**20), lifetime
        self._turn = ""
        self._clock_offset = 0.0

    def now(self) -> int:
        """Gives a time that the store's clock has reached, in microseconds."""
        return int(trio.current_time() * SECOND + self._clock_offset)

    def _set_clock(self, now: int) -> None:
        self._clock_offset = now - trio.current_time() * SECOND

    async def claim(self, mark_if_new: str) -> Claim:
        self._turn = secrets.token_hex(8)
        now, written_at, mark = await self._feed.run("claim", self._turn, mark_if_new)
        self._set_clock(now)
        return Claim(now - written_at, mark.decode())

    async def load(self) -> tuple[dict[str, Room], dict[str, str]]:
        """Returns the rooms, and each erased user's order."""
        rooms: dict[str, Room] = {}
        orders = {}
        async for name, value in self._fields():
            kind, _, subject = name.partition(" ")
            if kind == "e":
                orders[subject] = value
                continue
            room_name, _, user = subject.partition(" ")
            room = rooms.get(room_name) or rooms.setdefault(room_name, Room(room_name))
            if kind == "r":
                room.log, room.journal = _read_places(value)
                continue
            room.viewers.add(user)
            if value:
                room.begin_leaving(user, Leaving(*map(int, value.split())))
        return rooms, orders

    async def _fields(self) -> AsyncIterator[tuple[str, str]]:
        cursor = None
        while cursor != b"0":
            cursor, flat = await self._feed.store.call(
                "HSCAN", KEY, cursor or 0, "MATCH", "[erp] *", "COUNT", 2000
            )
            for name, value in zip(flat[::2], flat[1::2], strict=True):
                yield name.decode(), value.decode()

    async def write(
        self, rows: Sequence[Row], rooms: Iterable[Room], fields: Mapping[str, str | None]
    ) -> None:
        """Also trims the feed. After any failure, the writer must claim and load it again."""
        steps = [*_chunk_steps(rows), *(step for room in rooms for step in _room_steps(room))]
        steps += (_put(name, value) for name, value in fields.items())
        turn, self._turn = self._turn, secrets.token_hex(8)
        parts = (part for step in steps for part in step)
        if not (now := await self._feed.run("write", turn, self._turn, *self._limits, *parts)):
            raise Overtaken
        self._set_clock(now)


def _put(name: str, value: bytes | str | None) -> Step:
    return ("unset", name, "") if value is None else ("set", name, value)


def _room_steps(room: Room) -> Iterator[Step]:
    is_read = room.log.position or room.journal.position
    yield _put(f"r {room.name}", msgspec.json.encode((room.log, room.journal)) if is_read else None)
    for user in room.changed:
        leaving = " ".join(map(str, room.leaving.get(user, ())))
        yield _put(f"p {room.name} {user}", leaving if user in room.viewers else None)
    room.changed.clear()


def _chunk_steps(rows: Sequence[Row]) -> Iterator[Step]:
    stored: list[bytes] = []
    deletions: list[Step] = []
    size = CHUNK_OVERHEAD
    for number, row in enumerate(rows, 1):
        stored.append(row.stored())
        size += len(stored[-1]) + 1
        if row.type in ("delete", "clear"):
            deletions.append(("deletion", subject_of(row), row.stamp))
            size += CHUNK_OVERHEAD
        if size >= CHUNK_BYTES or len(stored) == CHUNK_ROWS or number == len(rows):
            yield "chunk", f"{size} {len(stored)}", b"\n".join(stored)
            yield from deletions
            stored, deletions, size = [], [], CHUNK_OVERHEAD
