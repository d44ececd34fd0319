"""The parts that a node's video routes share, and the work that no request drives."""

import time
from contextlib import suppress
from functools import partial
from typing import NoReturn

import trio

from hubbub import BackgroundNode, Node, Refusal, Service, StoreError
from hubbub.kit import repeat

from ..extras import needing_extra
from ..settings import Settings
from ..store.flags import Flags
from ..store.rooms import Rooms, Stop
from ..store.streams import Streams
from .cache import SegmentCache
from .herald import Herald
from .meters import Meters
from .replays import Replays
from .sharing import Sharing
from .show import Show
from .storage import Folder, Storage, segment_key
from .sweeper import Sweeper

LOOK_SECONDS = 1
SURVEY_SECONDS = 5


class Origin:
    def __init__(self, node: Node, settings: Settings) -> None:
        self.node = node
        self.settings = settings
        self.meters = Meters(node.metrics)
        self.herald = Herald(node, settings.webhook, self.meters)
        self.streams = Streams(node, settings, self.herald.tell_state)
        self.rooms = Rooms(node)
        self.flags = Flags(node)
        self.storage = open_storage(node, settings)
        self.sharing = Sharing(node, self.storage)
        self._sweeper = Sweeper(node, settings, self.storage, self.meters)
        self.cache = SegmentCache(self.storage)
        self.replays = Replays(node, settings, self.storage)

    def services(self) -> list[Service]:
        chores = self.sharing.renew, self.sharing.keep_mark, self._survey, self._sweeper.sweep
        in_turn = partial(repeat, self.node.log, "video", outages=(StoreError, Refusal))
        return [self._watch, self.herald.deliver, *(partial(in_turn, chore) for chore in chores)]

    async def stop(self, room: str, reason: str) -> None:
        """Takes the stream off the air and closes the room, until a moderator allows it again."""
        async with self.node.audited("video.stop", room=room, reason=reason):
            await self.rooms.put(room, Stop(reason))
        _, withdrawn = await self.streams.change(room, lambda stream, _: stream.stop(self.settings.window))
        await self.herald.set_chat_closed(room, True)
        await self.discard(room, withdrawn)
        await self.attend(room)

    async def discard(self, room: str, names: list[str]) -> str | None:
        """Returns why the segments could not be deleted yet."""
        keys = [segment_key(room, name) for name in names]
        for key in keys:
            self.cache.forget(key)
        return await self._sweeper.remove(keys)

    async def attend(self, room: str) -> None:
        """Stores what time has done to the stream, and turns its finished shows into replays."""
        stream = await self.streams.get(room)
        saved = []
        for show in stream.finished if stream else ():
            if await self.save_replay(room, show):
                await self.replays.announce(room, show)
                saved.append(show.id)
        await self.streams.change(room, lambda stream, now: stream.mark_saved(saved, now))

    async def save_replay(self, room: str, show: Show) -> bool:
        try:
            await self.replays.save(room, show)
        except Refusal as refusal:
            self.node.log.warning("a replay could not be saved yet", room=room, cause=refusal.message)
            return False
        return True

    async def _watch(self) -> NoReturn:
        async def attend(room: str) -> None:
            with suppress(StoreError, Refusal):  # its lease runs out, and it is due again
                await self.attend(room)

        async with trio.open_nursery() as nursery:
            while True:
                rooms, wait = list[str](), float(LOOK_SECONDS)
                with suppress(StoreError):
                    rooms, wait = await self.streams.take_due()
                for room in rooms:
                    nursery.start_soon(attend, room)
                await trio.sleep(min(max(wait, 0.02), LOOK_SECONDS))

    async def _survey(self) -> float:
        self.cache.trim()
        self.meters.survey(await self.streams.recent(), time.time())
        return SURVEY_SECONDS


def open_storage(node: BackgroundNode, settings: Settings) -> Storage:
    if settings.s3 is None:
        return Storage(Folder(settings.folder or node.data_dir, settings.min_free_mb))
    with needing_extra():
        from .bucket import S3
    return Storage(S3(settings.s3))
