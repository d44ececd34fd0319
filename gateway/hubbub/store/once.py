"""Appends that happen once, however often they are asked for. `lua/once.lua` keeps the claims."""

from collections.abc import Sequence
from hashlib import blake2b

import msgspec

from hubbub_protocols.errors import Refusal

from ..api.node import Argument
from .keys import room_key
from .log import MAX_URGENT, Logs, Record, Write, is_deletion

LIFETIME = 86_400
MAX_CLAIMS = 1_000_000
_DIGEST_BYTES = 12


class Claim:
    """One sender's use of an idempotency key in one room. Only digests of it are stored."""

    def __init__(self, logs: Logs, room: str, sender: str, key: str, body: object) -> None:
        self._logs = logs
        self._room = room
        # The key is never stored, so it also salts the body's digest against a guess at a short text.
        parts = (room, sender, key), (room, sender, key, body)
        encoded = (msgspec.json.encode(part, order="sorted") for part in parts)
        self._digests = "".join(blake2b(each, digest_size=_DIGEST_BYTES).hexdigest() for each in encoded)

    def seed(self, index: int) -> bytes:
        """An id follows from the claim, so a repeat gets the first answer even if the store has lost it."""
        return blake2b(f"{self._digests}{index}".encode(), digest_size=8).digest()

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
        return [self._digests, LIFETIME, MAX_CLAIMS]
