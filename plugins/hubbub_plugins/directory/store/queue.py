"""One source's queue for one index, with its dead letters. `queue.lua` says how it is kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from hubbub import Refusal, Store
from hubbub.kit import store_key

from ..model.layout import Index
from ..model.updates import Queued
from .signals import Bell

ENTRY_SIZE = 1000
_SCRIPT = Path(__file__).with_suffix(".lua").read_text()
_decode = msgspec.json.Decoder(list[Queued]).decode
Letter = tuple[Queued, str]
"""An update that cannot be written, and why."""


class Batch(NamedTuple):
    """The updates whose stamps are behind `done`. Each has a version: its stamp, if it came with none."""

    done: int
    stamps: list[int]
    updates: list[Queued]


class Status(NamedTuple):
    pending: int
    written: int
    dead: int
    bytes: int
    newest: int
    oldest: int
    """The stamp of the update that has waited longest, or 0."""
    lag: float
    problem: str | None


class Queue:
    def __init__(self, store: Store, bell: Bell, index: Index, source: str, max_bytes: int) -> None:
        self._store = store
        self._bell = bell
        self._max_bytes = max_bytes
        self.source = source
        self.name = f"{index.uid}:{source}"
        self._keys = [store_key(f"directory:{self.name}", part) for part in ("entries", "state", "dead")]

    async def push(self, updates: Sequence[Queued | msgspec.Raw]) -> int:
        """All or none. Returns a ticket: the stamp of the last."""
        arguments: list[int | bytes] = []
        for start in range(0, len(updates), ENTRY_SIZE):
            entry = updates[start : start + ENTRY_SIZE]
            arguments += len(entry), msgspec.json.encode(entry)
        ticket: int | None = await self._run("push", self._max_bytes, *arguments)
        if ticket is None:
            problem = f"the queue of {self.source} is full, counting its dead letters"
            raise Refusal("queue_full", problem, status=429, retry_after=1)
        await self._bell.ring(f"queued {self.name}")
        return ticket

    async def peek(self, wanted: int) -> Batch | None:
        """Whole entries, so there may be more than `wanted`. They stay until they are settled."""
        done, entries = await self._run("peek", wanted)
        batch = Batch(done, [], [])
        for first, encoded in entries:
            for stamp, update in enumerate(_decode(encoded), first):
                if stamp > done:
                    update.version = stamp if update.version is None else update.version
                    batch.stamps.append(stamp)
                    batch.updates.append(update)
        return batch if entries else None

    async def settle(self, batch: Batch, failures: Sequence[Letter]) -> None:
        letters = [part for update, reason in failures for part in (msgspec.json.encode(update), reason)]
        await self._run("settle", batch.done, batch.stamps[-1], len(batch.stamps), *letters)
        await self._bell.ring(f"settled {self.name}")

    async def wait_until_settled(self, ticket: int) -> None:
        async def is_settled() -> bool:
            return not 0 < (await self.status()).oldest <= ticket

        await self._bell.until(f"settled {self.name}", is_settled, every=0.5)

    async def status(self) -> Status:
        *counts, lag, problem = await self._run("status")
        return Status._make([*counts, round(lag / 1e6, 3), problem and problem.decode()])

    async def note_problem(self, problem: str) -> None:
        await self._store.call("HSET", self._keys[1], "problem", problem)

    async def dead_letters(self, after: str | None, limit: int) -> list[dict[str, Any]]:
        start = f"({after}" if after else "-"
        letters = await self._store.call("XRANGE", self._keys[2], start, "+", "COUNT", limit)
        return [
            {
                "id": id_.decode(),
                "at": int(id_.split(b"-")[0]),
                "reason": reason.decode(),
                "update": msgspec.Raw(update),
            }
            for id_, (_, update, _, reason) in letters
        ]

    async def clear_dead(self, *, replay: bool) -> int:
        """Only those that are there now, since one that is replayed may die again."""
        total = 0
        for newest, _ in await self._store.call("XREVRANGE", self._keys[2], "+", "-", "COUNT", 1):
            while count := await self._run("exhume", newest, int(replay)):
                total += count
        await self._bell.ring(f"queued {self.name}")
        return total

    async def destroy(self) -> None:
        await self._run("destroy")

    async def _run(self, *arguments: bytes | str | int) -> Any:
        return await self._store.script(_SCRIPT, self._keys, arguments)
