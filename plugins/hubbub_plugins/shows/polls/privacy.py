"""A user's votes, which are known only while their polls are open."""

from collections.abc import AsyncIterator, Mapping
from typing import Any

from hubbub import Erasure, Store

from .ballots import Ballots, key_of


class VoteData:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def export(self, user: str) -> AsyncIterator[dict[str, Any]]:
        before, after = key_of("*", "voters").split("*")
        for key in sorted({key.decode() async for key in self._store.scan(key_of("*", "voters"))}):
            poll_id = key.removeprefix(before).removesuffix(after)
            vote = await self._store.call("HGET", key, user)
            if vote and (room := await self._store.call("HGET", key_of(poll_id, "tally"), "room")):
                option, at = map(int, vote.removeprefix(b"~").split(b" ")[:2])
                yield {"kind": "vote", "room": room.decode(), "poll": poll_id, "option": option, "at": at}

    async def erase(self, erasure: Erasure) -> Mapping[str, int]:
        """A vote leaves the tally too, or its user could be counted twice."""
        erased = 0
        async for vote in self.export(erasure.user):
            if erasure.covers(vote["at"]):
                erased += await Ballots(self._store, vote["room"], vote["poll"]).withdraw(erasure.user)
        return {"vote": erased}
