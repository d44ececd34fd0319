"""Inboxes, and each shard's place in the fan-out.

An inbox is one string. Its numbers are little-endian:

    8 bytes  the shard's epoch     8  `built`     4  where the posts start     8  `follows`     8  `cut`
    whom the user follows, in MessagePack
    8 bytes for each post, in order: every one up to `built`, and then those that were pushed
"""

import os
import struct
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import trio

from hubbub import Store, StoreError
from hubbub.kit import Lease

from ..settings import Settings
from ..sql.changes import Position
from ..sql.clock import Tick
from ..sql.merging import Inbox
from . import script
from .shards import SHARDS, key_of, shard_of

LEASE_SECONDS = 3
_EPOCH_SIZE = 8
_HEADER = struct.Struct("<QIQQ")
_FOLLOWING_AT = _EPOCH_SIZE + _HEADER.size
_OPEN, _KEEP = script("shard", "open"), script("shard", "keep")
_DELIVER, _REPLACE = script("shard", "deliver"), script("shard", "replace")
_LOAD = script("load")


@dataclass
class Progress:
    shard: int
    epoch: bytes
    posts: Position
    follows: Position

    def is_of(self, origin: bytes) -> bool:
        return self.epoch.startswith(origin)


class Loaded(NamedTuple):
    progress: Progress | None
    inbox: Inbox | None
    offers: list[bytes]


class Overtaken(Exception):
    """The shard is not where this worker left it, and nothing was written."""


class Inboxes:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._leases = [Lease(store, key_of(shard, "lease"), LEASE_SECONDS) for shard in range(SHARDS)]
        self._settings = settings

    async def load(self, user: str) -> Loaded:
        shard = shard_of(user)
        keys = [key_of(shard, name) for name in ("state", f"inbox:{user}", f"ranked:{user}")]
        state, packed, offers = await self._store.script(_LOAD, keys, [])
        progress = _progress(shard, *state)
        is_current = progress and packed and packed.startswith(progress.epoch)
        return Loaded(progress, _unpack(packed) if is_current else None, offers)

    async def keep(self, user: str, inbox: Inbox, now: Tick) -> None:
        """Unless the fan-out has passed it meanwhile."""
        if packed := _pack(inbox):
            keys = [key_of(shard_of(user), name) for name in ("state", f"inbox:{user}")]
            await self._store.script(_KEEP, keys, [_new_epoch(now), now.seq, self._settings.lifetime, packed])

    async def remove(self, user: str) -> None:
        """Drops the user's inbox, which a read would build again, and what is on offer to them."""
        for name in (f"inbox:{user}", f"ranked:{user}"):
            await self._store.call("DEL", key_of(shard_of(user), name))

    async def survey(self) -> dict[int, Progress | None]:
        """Of each shard that the store can speak for; None for one that is new."""
        found = {}

        async def ask(shard: int) -> None:
            with suppress(StoreError):
                state = await self._store.call("HMGET", key_of(shard, "state"), "epoch", "posts", "follows")
                found[shard] = _progress(shard, *state)

        async with trio.open_nursery() as nursery:
            for shard in range(SHARDS):
                nursery.start_soon(ask, shard)
        return found

    async def claim(self, shard: int, now: Tick) -> Progress | None:
        """Returns None if another worker has the shard."""
        if not await self._leases[shard].take():
            return None
        state = await self._store.script(_OPEN, [key_of(shard, "state")], [_new_epoch(now), now.seq])
        return _progress(shard, *state)

    async def release(self, shard: int) -> None:
        await self._leases[shard].release()

    async def disown(self, shard: int) -> None:
        await self._store.call("DEL", key_of(shard, "state"))

    async def deliver(
        self, progress: Progress, followers: Mapping[int, Sequence[str]], end: Position
    ) -> None:
        """Appends each post to its followers' inboxes, and moves `progress` to `end`."""
        users = [user for audience in followers.values() for user in audience]
        counts = [number for post, audience in followers.items() for number in (post, len(audience))]
        await self._advance(_DELIVER, progress, progress.posts, end, users, [self._settings.cap, *counts])
        progress.posts = end

    async def replace(
        self, progress: Progress, inboxes: Mapping[str, Inbox], built: int, end: Position
    ) -> None:
        arguments: list[int | bytes] = [built, self._settings.lifetime, *map(_pack, inboxes.values())]
        await self._advance(_REPLACE, progress, progress.follows, end, list(inboxes), arguments)
        progress.follows = end

    async def _advance(
        self,
        source: str,
        progress: Progress,
        start: Position,
        end: Position,
        users: list[str],
        arguments: Sequence[int | bytes],
    ) -> None:
        move = progress.epoch, f"{start.done} {start.user}", f"{end.done} {end.user}", LEASE_SECONDS * 1000
        if not await self._store.script(source, _keys(progress.shard, users), [*move, *arguments]):
            raise Overtaken


def _keys(shard: int, users: list[str]) -> list[str]:
    inbox = key_of(shard, "inbox:")
    return [key_of(shard, "state"), key_of(shard, "lease"), *[inbox + user for user in users]]


def _new_epoch(now: Tick) -> bytes:
    return now.origin + os.urandom(_EPOCH_SIZE - len(now.origin))


def _progress(shard: int, epoch: bytes | None, posts: bytes, follows: bytes) -> Progress | None:
    return Progress(shard, epoch, _position(posts), _position(follows)) if epoch else None


def _position(text: bytes) -> Position:
    done, _, user = text.partition(b" ")
    return Position(int(done), user.decode())


def _pack(inbox: Inbox) -> bytes:
    """Without the epoch, which the script puts first."""
    if inbox.following is None:
        return b""
    following = msgspec.msgpack.encode(inbox.following)
    header = _HEADER.pack(inbox.built, _FOLLOWING_AT + len(following), inbox.follows, inbox.cut)
    return header + following + struct.pack(f"<{len(inbox.posts)}Q", *inbox.posts)


def _unpack(packed: bytes) -> Inbox:
    built, start, follows, cut = _HEADER.unpack_from(packed, _EPOCH_SIZE)
    posts = struct.unpack_from(f"<{(len(packed) - start) // 8}Q", packed, start)
    return Inbox(built, follows, cut, posts, msgspec.msgpack.decode(packed[_FOLLOWING_AT:start]))
