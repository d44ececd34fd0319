"""Makes sure that all nodes of a store see the same storage, since any may be asked for any segment.

The first to come leaves a random mark in its storage, and holds a lease in that mark's name. Any other may
join in holding it if it finds the mark in its own storage.
"""

import secrets
from contextlib import suppress

import trio

from hubbub import BackgroundNode, Refusal, StoreError
from hubbub.kit import Lease, store_key

from .storage import Storage

LEASE_SECONDS = 10
RENEW_SECONDS = 1
MARK_SECONDS = 5
PATIENCE = 2 * LEASE_SECONDS
_KEY = store_key("video", "storage")
_MARKS = "v1/marks/"
_APART = (
    "another node of this store keeps its video where this one cannot see it; give all nodes the same "
    "plugins.settings.video.s3, or a plugins.settings.video.folder that they share"
)


class Sharing:
    def __init__(self, node: BackgroundNode, storage: Storage) -> None:
        self._node = node
        self._storage = storage
        self._mark = ""
        self._is_apart = False

    def require(self) -> None:
        if self._is_apart:
            raise Refusal("storage_not_shared", _APART, status=503)

    async def check_start(self) -> None:
        """A lease that is not renewed is a stopped node's, such as this one's before its settings changed."""
        with trio.move_on_after(PATIENCE), suppress(StoreError, Refusal):
            left = float("inf")
            while not await self._join():
                before, left = left, await self._node.store.call("PTTL", _KEY)
                if left > before:
                    self._is_apart = True
                    break
                await trio.sleep(RENEW_SECONDS / 4)
        self.require()

    async def renew(self) -> float:
        """This also finds out a node that started while the store or the storage was away."""
        was_apart, self._is_apart = self._is_apart, not await self._join()
        if self._is_apart and not was_apart:
            self._node.log.error("this node serves no video", problem=_APART)
        return RENEW_SECONDS

    async def keep_mark(self) -> float:
        """A bucket's expiry rule may delete it, and no other node could then start."""
        if self._mark and not self._is_apart and await self._storage.read(key := _MARKS + self._mark) is None:
            await self._storage.write({key: b"1"})
        return MARK_SECONDS

    async def _join(self) -> bool:
        """Says whether this node's storage is the one in use."""
        if held := (await self._node.store.call("GET", _KEY) or b"").decode():
            if held != self._mark and await self._storage.read(_MARKS + held) is None:
                return False
            self._mark = held
            await self._hold(held)
            return True
        earlier, mark = await self._storage.walk(_MARKS), secrets.token_hex(16)
        await self._storage.write({_MARKS + mark: b"1"})
        if not await self._hold(mark):
            return await self._join()
        self._mark = mark
        with suppress(Refusal):  # the next to leave a mark tries again
            await self._storage.remove(earlier)
        return True

    async def _hold(self, mark: str) -> bool:
        return await Lease(self._node.store, _KEY, LEASE_SECONDS, holder=mark).take()
