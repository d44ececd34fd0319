"""A room's viewers all want the same segment at the same moment. It is read once for them."""

from dataclasses import dataclass, field

import trio

from .storage import Storage

MAX_BYTES = 64 << 20
MAX_AGE = 5
"""Short, because another node may delete the segment."""


@dataclass
class _Entry:
    expires_at: float
    content: bytes | None = None
    reading: trio.Lock = field(default_factory=trio.Lock)


class SegmentCache:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._entries: dict[str, _Entry] = {}
        self._bytes = 0

    async def read(self, key: str) -> bytes | None:
        self.trim()
        entry = self._entries.setdefault(key, _Entry(trio.current_time() + MAX_AGE))
        async with entry.reading:
            if entry.content is None:
                entry.content = await self._storage.read(key)
                if entry.content and self._entries.get(key) is entry:
                    self._bytes += len(entry.content)
        return entry.content

    def forget(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self._bytes -= len(entry.content or b"")

    def trim(self) -> None:
        while self._entries:
            key, oldest = next(iter(self._entries.items()))
            if self._bytes <= MAX_BYTES and oldest.expires_at > trio.current_time():
                break
            self.forget(key)
