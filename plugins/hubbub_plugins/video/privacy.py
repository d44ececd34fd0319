"""A host's stream keys, shows and replays. Viewers' reports are only sums, and name no one."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping
from functools import partial
from typing import Any

import msgspec

from hubbub import Erasure
from hubbub.kit import DurableStream

from .origin.origin import Origin
from .origin.replays import ANNOUNCEMENTS_KEPT
from .origin.show import Show
from .origin.storage import room_folder
from .origin.stream import Stream
from .store.rooms import Key

REPLAYS = "v1/replays/"


class VideoData:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._announcements = DurableStream(origin.node.store, "replays")

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        origin, rooms = self._origin, set[str]()
        async for room in origin.rooms.keyed_for(user):
            rooms.add(room)
            yield {"kind": "key", "room": room, "title": (await origin.rooms.options(room)).title}
        async for stream in origin.streams.all():
            rooms.add(stream.room)
            if (show := stream.show) and show.user == user:
                yield {"kind": "show", "show": _describe(stream.room, show)}
        rooms |= {item["room"] async for item in self._announced(user)}
        by_folder = {room_folder("replays", room): room for room in rooms}
        async for key, show in self._replays(user):
            yield {"kind": "replay", "replay": _describe(by_folder.get(_folder_of(key)), show)}

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        origin, erased = self._origin, Counter[str]()
        # Nodes put a key's removal back by themselves, so after the first time any key is a new one.
        if erasure.until is None:
            async for room in origin.rooms.keyed_for(erasure.user):
                async with origin.node.audited("video.revoke", room=room):
                    if (options := await origin.rooms.options(room)).title:
                        await origin.rooms.put(room, msgspec.structs.replace(options, title=None))
                    await origin.rooms.remove(room, Key)
                erased["key"] += 1
        async for stream in origin.streams.all():
            if any(_is_covered(erasure, show) for show in (stream.show, *stream.finished)):
                await origin.flags.clear(stream.room)
                _, shows = await origin.streams.change(stream.room, partial(_withdraw, erasure))
                await origin.discard(stream.room, [name for show in shows for name in _names(show)])
                erased["show"] += len({show.id for show in shows})
        async for key, show in self._replays(erasure.user):
            if _is_covered(erasure, show):
                folder = _folder_of(key).replace(REPLAYS, "v1/kept/")
                await origin.storage.remove(folder + name for name in _names(show))
                await origin.storage.remove([key])
                erased["replay"] += 1
        await self._take_back_announcements(erasure)
        return erased

    async def _take_back_announcements(self, erasure: Erasure) -> None:
        def change(_: str, stored: bytes) -> bytes:
            item = msgspec.json.decode(stored)
            covered = item["user"] == erasure.user and erasure.covers(item["started_at"])
            return msgspec.json.encode(_as_deleted(item)) if covered else stored

        items = [item async for item in self._announced(erasure.user) if erasure.covers(item["started_at"])]
        for item in items:
            await self._announcements.add(_as_deleted(item), kept=ANNOUNCEMENTS_KEPT)
        if items:
            await self._announcements.rewrite(msgspec.json.encode(erasure.user), change)

    async def _announced(self, user: str) -> AsyncIterator[dict[str, Any]]:
        async for _, stored in self._announcements.search(msgspec.json.encode(user)):
            if (item := msgspec.json.decode(stored))["user"] == user:
                yield item

    async def _replays(self, user: str) -> AsyncIterator[tuple[str, Show]]:
        """A replay's record does not name its room, and its folder is only a hash of that."""
        for key in await self._origin.storage.walk(REPLAYS):
            stored = key.endswith(".json") and await self._origin.storage.read(key)
            if stored and (show := msgspec.json.decode(stored, type=Show)).user == user:
                yield key, show


def _withdraw(erasure: Erasure, stream: Stream, _: float) -> list[Show]:
    """Ends the user's show if it is on air, and takes all of theirs out of the stream."""
    if _is_covered(erasure, stream.airing):
        stream.end()
    shows = [show for show in (stream.show, *stream.finished) if show and _is_covered(erasure, show)]
    stream.finished = [show for show in stream.finished if show not in shows]
    for show in shows:
        stream.forget(show.id)
    return shows


def _is_covered(erasure: Erasure, show: Show | None) -> bool:
    return bool(show and show.user == erasure.user and erasure.covers(show.started_at * 1000))


def _names(show: Show) -> list[str]:
    return [name for segment in show.segments() for name in segment.names()]


def _folder_of(key: str) -> str:
    return key[: key.rindex("/") + 1]


def _as_deleted(item: dict[str, Any]) -> dict[str, Any]:
    return item | {"title": "", "user": None, "deleted": True}


def _describe(room: str | None, show: Show) -> dict[str, Any]:
    started_at, seconds = int(show.started_at * 1000), round(show.seconds, 3)
    return {"room": room, "id": show.id, "title": show.title, "started_at": started_at, "seconds": seconds}
