"""Shows that are kept. Each is a record beside its segments, so a replay needs neither store nor database."""

import re
from itertools import accumulate
from typing import Any
from urllib.parse import urlencode

import msgspec

from hubbub import Node, Refusal
from hubbub.kit import DurableStream

from ..settings import Settings
from ..wire import room_path
from .show import Show
from .storage import Storage, room_folder, segment_key

ANNOUNCEMENTS_KEPT = 10_000
_ID = re.compile(r"[0-9]{1,15}-[0-9a-f]{6}")


class Replays:
    def __init__(self, node: Node, settings: Settings, storage: Storage) -> None:
        self._announcements = DurableStream(node.store, "replays")
        self._storage = storage
        self._site = str(settings.public_url or "").rstrip("/")

    async def save(self, room: str, show: Show) -> None:
        await self._storage.write({_key(room, show.id): msgspec.json.encode(show)})

    async def announce(self, room: str, show: Show, **more: bool) -> None:
        await self._announcements.add(self.describe(room, show) | more, kept=ANNOUNCEMENTS_KEPT)

    async def ids(self, room: str) -> list[str]:
        names = (key.rpartition("/")[2] for key in await self._storage.walk(room_folder("replays", room)))
        return list(filter(_ID.fullmatch, (name.removesuffix(".json") for name in names)))

    async def get(self, room: str, id: str) -> Show:
        if not (stored := _ID.fullmatch(id) and await self._storage.read(_key(room, id))):
            raise Refusal("not_found", "the room has no such replay")
        return msgspec.json.decode(stored, type=Show)

    async def remove(self, room: str, show: Show) -> None:
        await self._storage.remove(
            segment_key(room, name) for each in show.segments() for name in each.names()
        )
        await self.announce(room, show, deleted=True)  # first, so that a failure can be tried again
        await self._storage.remove([_key(room, show.id)])

    def describe_with_dates(self, room: str, show: Show) -> dict[str, Any]:
        """Adds what a page needs to keep the chat in step, which not every player can tell it."""
        positions = accumulate((run.seconds for run in show.runs), initial=0.0)
        parts = [
            {"position": round(position, 3), "at": int(run.at * 1000)}
            for run, position in zip(show.runs, positions, strict=False)
        ]
        closed_at = int(max(show.ends_at, show.closed_at) * 1000)
        return self.describe(room, show) | {"parts": parts, "closed_at": closed_at}

    def describe(self, room: str, show: Show) -> dict[str, Any]:
        return {
            "room": room,
            "id": show.id,
            "title": show.title,
            "user": show.user,
            "started_at": int(show.started_at * 1000),
            "ended_at": int(show.ends_at * 1000),
            "seconds": round(show.seconds, 3),
            "url": f"{self._site}/?{urlencode({'room': room, 'replay': show.id})}",
            "playlist": f"{self._site}{room_path(room)}/replays/{show.id}/master.m3u8",
        }


def _key(room: str, id: str) -> str:
    return f"{room_folder('replays', room)}{id}.json"
