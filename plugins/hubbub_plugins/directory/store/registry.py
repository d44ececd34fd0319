"""The layout: kept in the store, and put back from a node's own copy if the store loses it."""

import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from hubbub import BackgroundNode

from ..model.layout import Layout
from .signals import Bell, key

Result = TypeVar("Result")
CHANGED = "layout"
_KEY = key("layout")
_FETCH = """
local revision = redis.call('HGET', KEYS[1], 'revision') or '0'
return {revision, revision ~= ARGV[1] and redis.call('HGET', KEYS[1], 'json')}
"""
_REPLACE = """
if (redis.call('HGET', KEYS[1], 'revision') or '0') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'revision', ARGV[2], 'json', ARGV[3])
return 1
"""


class Registry:
    def __init__(self, node: BackgroundNode, bell: Bell) -> None:
        self._node = node
        self._bell = bell
        self._held = Layout()
        with suppress(FileNotFoundError):
            self._held = msgspec.json.decode(self._copy.read_bytes(), type=Layout)

    @property
    def _copy(self) -> Path:
        return self._node.data_dir / "layout-v1.json"

    async def current(self) -> Layout:
        """Not to be changed. The store is asked every time, so a change holds on all nodes at once."""
        revision, encoded = await self._node.store.script(_FETCH, [_KEY], [self._held.revision])
        if int(revision) > self._held.revision:
            self._held = msgspec.json.decode(encoded, type=Layout)
        elif int(revision) < self._held.revision and await self._replace(int(revision), self._held):
            self._node.log.warning("the store has lost the layout, and so any updates that were queued")
        return self._held

    async def change(self, edit: Callable[[Layout], Result]) -> Result:
        """`edit` is given a copy to change, and is run again if another change came first."""
        while True:
            before = await self.current()
            layout = msgspec.json.decode(msgspec.json.encode(before), type=Layout)
            result = edit(layout)
            if layout == before:
                return result
            layout.revision = max(before.revision + 1, time.time_ns() // 1_000_000)
            if await self._replace(before.revision, layout):
                await self._bell.ring(CHANGED)
                return result

    def save(self, layout: Layout) -> None:
        write_whole(self._copy, msgspec.json.encode(layout))

    async def _replace(self, over: int, layout: Layout) -> bool:
        arguments = (over, layout.revision, msgspec.json.encode(layout))
        return bool(await self._node.store.script(_REPLACE, [_KEY], arguments))


def write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (draft := path.with_suffix(".draft")).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file)
    draft.replace(path)


def folder_id(node: BackgroundNode) -> str:
    """It outlives restarts, and moves with the data folder."""
    path = node.data_dir / "folder-id"
    if not path.exists():
        write_whole(path, f"{socket.gethostname()}-{secrets.token_hex(4)}".encode())
    return path.read_text()
