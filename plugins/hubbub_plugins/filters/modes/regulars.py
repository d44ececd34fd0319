"""Who has had a line accepted in a room, and since when."""

import time
from collections import defaultdict
from contextlib import suppress
from typing import NoReturn

import trio

from hubbub import Message, Node, Outcome, RateLimit, StoreError

MAX_REGULARS = 1_000_000
MAX_PENDING = 5000
RENOTE_SECONDS = 30
_RECORD = """
for index = 4, #ARGV do
  redis.call('ZADD', KEYS[1], 'NX', ARGV[1], ARGV[index])
end
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -ARGV[2] - 1)
redis.call('EXPIRE', KEYS[1], ARGV[3])"""


class Regulars:
    def __init__(self, node: Node, memory: int) -> None:
        self._node = node
        self._memory = memory
        self._noted = RateLimit(1 / min(RENOTE_SECONDS, memory / 2), burst=1)
        self._sender, self._speakers = trio.open_memory_channel[tuple[str, str]](MAX_PENDING)

    async def include(self, message: Message, for_seconds: float) -> bool:
        """With no store to ask, no one is taken for new."""
        try:
            since = await self._node.store.call("ZSCORE", _key(message.room), message.user)
        except StoreError:
            return True
        return since is not None and (not for_seconds or float(since) + for_seconds <= time.time())

    def observe(self, outcome: Outcome) -> None:
        speaker = outcome.message.room, outcome.message.user
        if outcome.status == "accepted" and not self._noted.wait_for(speaker):
            with suppress(trio.WouldBlock):
                self._sender.send_nowait(speaker)
                self._noted.use(speaker)

    async def record(self) -> NoReturn:
        while True:
            speakers = [await self._speakers.receive()]
            speakers += (
                self._speakers.receive_nowait()
                for _ in range(self._speakers.statistics().current_buffer_used)
            )
            by_room = defaultdict(list)
            for room, user in speakers:
                by_room[room].append(user)
            async with trio.open_nursery() as nursery:
                for room, users in by_room.items():
                    nursery.start_soon(self._store, room, users)

    async def _store(self, room: str, users: list[str]) -> None:
        with suppress(StoreError):
            await self._node.store.script(
                _RECORD, [_key(room)], [time.time(), MAX_REGULARS, self._memory, *users]
            )


def _key(room: str) -> str:
    return f"hb1:{{regulars:{room}}}:since"
