"""Takes lines out of the archive on request, and gives out a user's."""

import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
import trio

from hubbub import Database, Erasure, Node, Refusal, StoreError

from .lines import SHADOWED
from .sql import changes, queries
from .store.due import is_archived

CATCH_UP_SECONDS = 20


class Eraser:
    def __init__(self, node: Node, database: Database) -> None:
        self._node = node
        self._database = database

    async def export_user(self, user: str) -> AsyncIterator[dict[str, Any]]:
        after = "", 0
        while rows := await self._database.read(queries.of_user, user, after):
            for room, _, event, bilibili in rows:
                more = {"bilibili": msgspec.Raw(bilibili)} if bilibili else {}
                yield {
                    "kind": "line",
                    "room": room.removeprefix(SHADOWED),
                    "event": msgspec.Raw(event),
                    **more,
                }
            after = rows[-1].room, rows[-1].seq

    async def erase_user(self, erasure: Erasure) -> Mapping[str, int]:
        which: dict[str, object] = {"user": erasure.user}
        if erasure.until:
            which |= changes.purge_of(erasure.user, erasure.until * 1000, 0)
        await self.wait_for_logs(*erasure.rooms)
        deleted, _ = await changes.delete_all(self._database, which)
        return {"line": deleted}

    async def wait_for_logs(self, *rooms: str) -> None:
        """Until what has been said so far is in the database. With the store away, there is no telling."""
        now, behind = time.time_ns() // 1000, list(filter(is_archived, rooms))
        with trio.move_on_after(CATCH_UP_SECONDS) as patience, suppress(StoreError):
            while behind:
                reached = await self._database.read(changes.positions, behind)
                pages = await self._node.logs.read_many(
                    {room: at.position for room, at in reached.items()}, 10
                )
                behind = [room for room, page in pages.items() if page.events and page.events[0].stamp <= now]
                await trio.sleep(0.1 if behind else 0)
        if patience.cancelled_caught:
            raise Refusal("overloaded", "the archive is behind live chat; try again", retry_after=5)
