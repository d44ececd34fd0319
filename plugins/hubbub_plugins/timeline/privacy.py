"""A user's posts, follows, devices and inbox."""

from collections import Counter
from collections.abc import AsyncIterator, Mapping
from typing import Any

import msgspec

from hubbub import Erasure

from .sql import devices, graph, outboxes, personal
from .store.offers import unexpired
from .timelines import Timelines

PAGE = 200


class TimelineData:
    def __init__(self, timelines: Timelines) -> None:
        self._timelines = timelines
        self._database = timelines.database

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        read, after, more = self._database.read, 0, True
        while more:
            bodies, more = await read(outboxes.page, user, after, None, PAGE)
            for after in bodies:
                yield {"kind": "post", "post": msgspec.Raw(bodies[after])}
        for waiting in await read(personal.waiting_posts, user):
            yield {"kind": "held", **waiting}
        for side, kind in (("following", "follow"), ("followers", "follower")):
            last = None
            while others := (await read(graph.neighbours, user, side, last, PAGE))[0]:
                for other in others:
                    yield {"kind": kind, **other}
                last = others[-1]["user"]
        for device, cursor in (await read(devices.cursors, user)).items():
            yield {"kind": "device", "device": device, "cursor": cursor}
        for offer in unexpired((await self._timelines.inboxes.load(user)).offers):
            yield {"kind": "offer", **offer._asdict()}

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        timelines, user, erased = self._timelines, erasure.user, Counter[str]()
        # The store's loss takes nothing from the database, so all that is there by then is new.
        if erasure.until is None:
            erased["post"] = await timelines.posting.purge(user)
            while (change := await self._database.write(personal.unfollow_some, user)).pairs:
                await timelines.recent.announce(change.seq)
                erased["follow"] += change.pairs
            erased["device"] = await self._database.write(personal.forget_names, user)
        await timelines.inboxes.remove(user)
        return erased
