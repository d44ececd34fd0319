"""What lasts from show to show: a room's key, options and any stop. A ledger outlives the store's loss."""

import hashlib
import hmac
import secrets
from collections.abc import AsyncIterator
from typing import TypeVar

import msgspec

from hubbub import Node, Refusal

from ..origin.stream import stopped
from ..wire import Text


class Key(msgspec.Struct):
    digest: str
    user: str | None
    """The host whom it was made for."""
    format: int = 1


class Options(msgspec.Struct):
    title: Text | None = None
    keep: bool | None = None
    relay: str | None = None
    format: int = 1


class Stop(msgspec.Struct):
    reason: str
    format: int = 1


Record = TypeVar("Record", Key, Options, Stop)


class Rooms:
    def __init__(self, node: Node) -> None:
        self._ledger = node.ledger("video")

    async def get(self, room: str, kind: type[Record]) -> Record | None:
        entry = await self._ledger.get(_name(room, kind))
        return None if entry is None else msgspec.json.decode(entry.value, type=kind)

    async def put(self, room: str, record: Record) -> None:
        await self._ledger.put({_name(room, type(record)): msgspec.json.encode(record)})

    async def remove(self, room: str, kind: type[Record]) -> None:
        await self._ledger.remove(_name(room, kind))

    async def options(self, room: str) -> Options:
        return await self.get(room, Options) or Options()

    async def require_open(self, room: str) -> None:
        if await self.get(room, Stop):
            raise stopped()

    async def issue_key(self, room: str, user: str | None) -> str:
        key = secrets.token_hex(16)
        await self.put(room, Key(_digest(key), user))
        return key

    async def keyed_for(self, user: str) -> AsyncIterator[str]:
        """Yields the rooms whose key was made for this host."""
        async for entry in self._ledger.search(ending := _name("", Key)):
            if msgspec.json.decode(entry.value, type=Key).user == user:
                yield entry.key.removesuffix(ending)

    async def check_key(self, room: str, key: str) -> Key:
        known = await self.get(room, Key)
        if not known or not hmac.compare_digest(known.digest, _digest(key)):
            raise Refusal("bad_stream_key", "the stream key is wrong, or has been revoked", status=403)
        return known


def _name(room: str, kind: type[Record]) -> str:
    return f"{room}\n{ {Key: 'key', Options: 'options', Stop: 'stop'}[kind] }"


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()
