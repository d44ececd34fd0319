"""Which of a viewer's lines are held, for a join that must not ask the store about everyone.

A user in a room has a **mark**, a short hash that names no one. The ledger `standing` has the marks under
which lines were lately held, and for each the store has a list of those lines' ids.
"""

import zlib
from contextlib import suppress
from typing import Any

import msgspec
import trio

from hubbub import Message, Node, Outcome
from hubbub.kit import store_key

TOPIC = "standing.held"
MARKS = 1 << 22
MAX_LINES = 100
MAX_BYTES = 48 << 10
MAX_PENDING = 10_000
AT_ONCE = 200
GRACE_SECONDS = 600
"""A line can outstay `rooms.retention` by five minutes."""
_ADD = """
redis.call('LPUSH', KEYS[1], unpack(ARGV, 3))
redis.call('LTRIM', KEYS[1], 0, ARGV[1] - 1)
redis.call('EXPIRE', KEYS[1], ARGV[2])"""

Place = tuple[str, str]
"""A room and a user."""


class HeldLines:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._ledger = node.ledger("standing")
        self._pending: dict[Place, list[str]] = {}
        self._noted = trio.Event()
        self._announced: dict[str, None] = {}
        """These marks may not have reached this node's copy of the ledger yet."""
        node.observe(self._observe)

    def may_have(self, viewer: Message) -> bool:
        mark = _mark(viewer.room, viewer.user)
        return mark in self._announced or self._ledger.may_hold(mark)

    async def of(self, viewer: Message) -> list[dict[str, Any]]:
        """Gives the latest that fit in a frame, oldest first."""
        mark = _mark(viewer.room, viewer.user)
        if not (mark in self._announced or await self._ledger.get(mark, confirm=False)):
            return []
        ids = dict.fromkeys(map(bytes.decode, await self._node.store.call("LRANGE", _key(mark), 0, -1)))
        lines, size = [], 0
        for event in await self._node.held_lines(viewer.room, list(ids)):
            line = {"id": event["id"], "text": event["text"]}
            if event["user"] == viewer.user and (size := size + len(msgspec.json.encode(line))) <= MAX_BYTES:
                lines.append(line)
        return lines[::-1]

    def _observe(self, outcome: Outcome) -> None:
        if (outcome.status == "held" or outcome.decided_by) and len(self._pending) < MAX_PENDING:
            ids = self._pending.setdefault((outcome.message.room, outcome.message.user), [])
            if outcome.status == "held":
                ids[:] = *ids[1 - MAX_LINES :], str(outcome.id)
            self._noted.set()

    async def record(self) -> float:
        """Stores some of this node's changes, and then tells every node of them."""
        if not self._pending:
            self._noted = trio.Event()
            await self._noted.wait()
        batch = {place: self._pending.pop(place) for place in list(self._pending)[:AT_ONCE]}
        try:
            await self._store({_mark(*place): ids for place, ids in batch.items() if ids})
            await self._node.announce(TOPIC, msgspec.json.encode(list(batch)))
        except Exception:
            for place, ids in batch.items():
                self._pending[place] = (ids + self._pending.get(place, []))[-MAX_LINES:]
            raise
        return 0

    async def _store(self, ids_by_mark: dict[str, list[str]]) -> None:
        seconds = self._node.logs.retention + GRACE_SECONDS
        async with trio.open_nursery() as nursery:
            for mark, ids in ids_by_mark.items():
                arguments: list[str | int] = [MAX_LINES, seconds, *ids]
                nursery.start_soon(self._node.store.script, _ADD, [_key(mark)], arguments)
        if ids_by_mark:
            await self._ledger.put(dict.fromkeys(ids_by_mark, b"1"), seconds)

    async def follow(self) -> None:
        with self._node.listen(TOPIC) as messages:
            async for message in messages:
                with suppress(msgspec.DecodeError):  # it comes from a newer release
                    for room, user in msgspec.json.decode(message, type=list[Place]):
                        self._announced[_mark(room, user)] = None
                        if len(self._announced) > MAX_PENDING:
                            del self._announced[next(iter(self._announced))]
                        await self._node.greet_again(user, room, everywhere=False)


def _mark(room: str, user: str) -> str:
    return str(zlib.crc32(f"{room}\n{user}".encode()) % MARKS)


def _key(mark: str) -> str:
    return store_key(f"standing:{mark}", "held.v1")
