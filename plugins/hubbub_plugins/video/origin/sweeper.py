"""Deletes segments, and says so when that fails."""

import time
from collections.abc import Iterable

from hubbub import Node, Refusal
from hubbub.kit import DurableStream, Lease, store_key

from ..settings import Settings
from .meters import Meters
from .storage import Storage
from .stream import stored_segments

SWEEP_SECONDS = 60
LIVE = "v1/live/"


class Sweeper:
    def __init__(self, node: Node, settings: Settings, storage: Storage, meters: Meters) -> None:
        self._log = node.log
        self._storage = storage
        self._meters = meters
        self._interval = min(SWEEP_SECONDS, settings.linger_seconds)
        self._turn = Lease(node.store, store_key("video", "sweep"), 2 * self._interval)
        self._owed = DurableStream(node.store, "video-undeleted")
        listed = (stored_segments(settings.window) + 3) * settings.segment_seconds
        self._lifetime = listed + settings.reconnect_seconds + settings.linger_seconds

    async def remove(self, keys: list[str]) -> str | None:
        """Returns why it could not. A later sweep then deletes them."""
        try:
            await self._storage.remove(keys)
        except Refusal as refusal:
            self._report(refusal)
            await self._owe(key for key in keys if not key.startswith(LIVE))
            return refusal.message
        return None

    async def sweep(self) -> float:
        """Deletes what shows have left behind. While one is on air, each segment displaces an old one."""
        try:
            if await self._turn.take():
                written, expired = await self._storage.walk(LIVE), time.time() - self._lifetime
                await self._storage.remove(key for key, at in written.items() if at < expired)
                async with self._owed.take("video", list[str], self._log, remove=True) as batch:
                    await self._storage.remove(key for _, keys in batch.items for key in keys)
        except Refusal as refusal:
            self._report(refusal)
        return self._interval

    async def _owe(self, keys: Iterable[str]) -> None:
        """A kept show's segments cannot be told by their age."""
        if owed := list(keys):
            await self._owed.add(owed)

    def _report(self, refusal: Refusal) -> None:
        self._meters.failed_deletions.inc()
        self._log.warning("segments could not be deleted", cause=refusal.message)
