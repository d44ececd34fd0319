"""Appends that happen once, however often they are asked for. `lua/once.lua` keeps the claims."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from hashlib import blake2b

import msgspec
import trio

from hubbub_protocols.errors import Refusal

from ..api.node import Argument, StoreError
from .keys import room_key
from .log import MAX_URGENT, Logs, Record, Write, is_deletion

LIFETIME = 86_400
MAX_CLAIMS = 1_000_000
TURN_SECONDS = 10
_TURN_POLL = 0.1
_DIGEST_BYTES = 12


class Claim:
    """One sender's use of an idempotency key in one room. Only digests of it are stored."""

    def __init__(self, logs: Logs, room: str, sender: str, key: str, body: object) -> None:
        self._logs = logs
        self._room = room
        # A service may move to a key of another name between two attempts, and is still repeating itself.
        party = "backend" if sender.startswith("key:") else sender
        # The key is never stored, so it also salts the body's digest against a guess at a short text.
        parts = (room, sender, key), (room, party, key, body)
        encoded = (msgspec.json.encode(part, order="sorted") for part in parts)
        self._key, self._body = (blake2b(each, digest_size=_DIGEST_BYTES).hexdigest() for each in encoded)

    def seed(self, index: int) -> bytes:
        """An id follows from the claim, so a repeat gets the first answer even if the store has lost it."""
        return blake2b(f"{self._body}{index}".encode(), digest_size=8).digest()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Waits for another attempt, on any node, or slow mode would hold one against the other."""
        lease = self._logs.lease(self._room, f"screening:{self._body}", TURN_SECONDS)
        while not await lease.take():
            await trio.sleep(_TURN_POLL)
        try:
            yield
        finally:
            with suppress(StoreError):
                await lease.release()

    async def is_met(self) -> bool:
        """Says whether the events have been published, and raises Refusal if they cannot be."""
        match await self._logs.run("once", self._room, self._keys, self._arguments, split=True):
            case b"conflict":
                raise Refusal("conflict", "this idempotency key was used with another body", status=409)
            case b"full":
                full = f"a room takes {MAX_CLAIMS:,} idempotency keys a day"
                raise Refusal("rate_limited", full, status=429, retry_after=60)
            case b"moving":
                raise Refusal("store_unavailable", "the room is being moved to another shard", retry_after=1)
            case answer:
                return bool(answer == b"repeat")

    async def append(self, records: Sequence[Record]) -> None:
        arguments = [*self._arguments, *map(msgspec.json.encode, records)]
        urgent = len(records) <= MAX_URGENT and all(map(is_deletion, records))
        stamp = await self._logs.run_writing(
            "once", self._room, self._keys, arguments, urgent=urgent, split=True
        )
        if stamp:
            self._logs.note_appended(self._room, stamp, list(map(Write, records)))
        elif not await self.is_met():
            raise Refusal("store_unavailable", "the store has just changed", retry_after=1)

    @property
    def _keys(self) -> list[str]:
        return [room_key(self._room, "claims")]

    @property
    def _arguments(self) -> list[Argument]:
        return [self._key + self._body, LIFETIME, MAX_CLAIMS]
